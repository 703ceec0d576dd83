"""Each kind of file or frame, opened as a table of named cells. What the cells mean is settled elsewhere."""
