"""The engine's middle stage: from admitted rows to their scores."""
