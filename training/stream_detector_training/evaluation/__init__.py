"""Judges a model on a history: the backtest, its summary, and how a terminal shows them."""
