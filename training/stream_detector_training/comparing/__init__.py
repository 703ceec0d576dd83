"""Two models on the same rows: `compare.py` scores them, and `comparison.py` says which is better."""
