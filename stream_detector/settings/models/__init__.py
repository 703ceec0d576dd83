"""The options of the commands that make and judge a model."""
