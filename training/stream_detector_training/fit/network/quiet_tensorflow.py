"""TensorFlow and Keras, imported without their start-up chatter.

The networks are small, so one thread on the processor is quickest, and it gives the same bits every time.
"""

import os

for name, value in {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "KERAS_BACKEND": "tensorflow",
}.items():
    os.environ.setdefault(name, value)

import tensorflow as tf  # noqa: E402, I001
import keras  # noqa: E402

__all__ = ["keras", "tf"]
