"""The alert topic as episodes, what people note about them, and notifications."""
