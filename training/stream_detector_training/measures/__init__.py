"""Measures of how well a score warns, shared by validation and evaluation."""
