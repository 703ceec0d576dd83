"""Reading files and frames into batches."""
