"""Training the autoencoder with Keras. Only this package needs TensorFlow."""
