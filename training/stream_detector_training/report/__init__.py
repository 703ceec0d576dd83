"""The HTML report of `evaluate`: one file that opens offline."""
