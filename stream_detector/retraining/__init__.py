"""The edges of `retrain`: where its rows and verdicts come from, and the live model's file."""
