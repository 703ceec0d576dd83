"""Reads whole batches of like messages in compiled code. What is unusual is left to `tree` and the codecs."""
