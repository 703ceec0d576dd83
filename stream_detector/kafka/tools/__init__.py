"""The commands that read or write a topic without being a worker."""
