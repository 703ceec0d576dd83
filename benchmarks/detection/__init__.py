"""How well the default settings detect, on public data. docs/detection.md has the results."""
