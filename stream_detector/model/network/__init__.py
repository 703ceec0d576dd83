"""The autoencoder as serving runs it: one compiled kernel, with no TensorFlow."""
