"""Each setting, declared once. Flags, variables, file keys and the reference page derive from these."""
