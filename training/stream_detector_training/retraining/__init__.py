"""A new model from the live one, new rows and what people said of its alerts. Start at `retrain.py`."""
