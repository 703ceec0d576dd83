"""From scaled rows to the one score that decides. docs/score.md explains it."""
