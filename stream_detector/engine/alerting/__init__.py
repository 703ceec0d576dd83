"""From scores to alerts: when an episode opens and ends, and what its alerts say."""
