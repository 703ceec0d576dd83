"""What a trained model is and computes. Arrays in, arrays out."""
