"""How one cell becomes a number, a time or a name."""
