"""Tells people of episodes, through Apprise."""
