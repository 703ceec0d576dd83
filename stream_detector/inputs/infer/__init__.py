"""Working out, at training, what each column of a history is for."""
