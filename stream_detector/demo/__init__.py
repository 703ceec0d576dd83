"""A simulated plant and the small model trained on it."""
