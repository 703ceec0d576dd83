"""The worker, and the other commands for sensor topics."""
