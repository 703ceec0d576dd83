"""Warns before machines fail."""
