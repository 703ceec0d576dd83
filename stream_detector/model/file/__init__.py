"""What a model file holds beside its score, and the envelope that it is stored in."""
