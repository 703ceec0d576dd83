"""Fitting the scaler, the autoencoder, PCA and the score."""
