"""Which field of a message is which column."""
