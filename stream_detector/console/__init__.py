"""The web application for the person on shift."""
