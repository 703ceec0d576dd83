"""Per-stream state and the alert policy. No I/O and no clock."""
