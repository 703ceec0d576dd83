"""The worker and the tools that talk to a broker."""
