"""The commands that make, describe and judge a model."""
