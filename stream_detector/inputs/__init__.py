"""Files, frames and messages, read into one columnar batch type."""
