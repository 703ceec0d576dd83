"""Publishing alerts, scores and dead letters."""
