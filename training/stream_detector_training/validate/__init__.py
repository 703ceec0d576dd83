"""Scoring held-out rows, and the threshold and verdict that follow from them."""
