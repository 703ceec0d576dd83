"""Trains the usual tutorial's LSTM autoencoder on papermill, for its time alone."""

import sys

import keras
import numpy as np
import pandas as pd
from keras.layers import LSTM, Dense, RepeatVector, TimeDistributed

frame = pd.read_csv(sys.argv[1])
coming = (frame["y"].shift(-1) == 1) | (frame["y"].shift(-2) == 1)
usable = frame["y"] == 0
rows = frame[usable].drop(columns=["time", "y", "x28", "x61"]).to_numpy(np.float32)
windows = np.lib.stride_tricks.sliding_window_view((rows - rows.mean(0)) / rows.std(0), 5, axis=0).transpose(
    0, 2, 1
)
normal = np.random.default_rng(0).permutation(windows[~coming[usable].to_numpy()[4:]])
fitted, held_out, _ = np.split(normal, [int(0.64 * len(normal)), int(0.8 * len(normal))])
network = keras.Sequential(
    [
        LSTM(32, "relu", return_sequences=True),
        LSTM(16, "relu"),
        RepeatVector(5),
        LSTM(16, "relu", return_sequences=True),
        LSTM(32, "relu", return_sequences=True),
        TimeDistributed(Dense(rows.shape[1])),
    ]
)
network.compile(keras.optimizers.Adam(1e-4), "mse")
network.fit(fitted, fitted, batch_size=64, epochs=200, validation_data=(held_out, held_out), verbose=0)
