"""The message formats."""
