"""The commands that bring alerts to people, and take their answers."""
