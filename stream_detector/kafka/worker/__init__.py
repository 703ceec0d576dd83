"""The worker: its poll loop, its place in the group, and its start and end."""
