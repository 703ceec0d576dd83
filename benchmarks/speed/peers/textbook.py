"""Trains the usual tutorial's LSTM autoencoder on papermill, and prints its seconds and its ROC AUC on later rows.

It stops early, much as the product does: after three epochs in which the error on held-out windows fell by under 0.01.
"""

import sys
import time

import keras
import numpy as np
import pandas as pd
import psutil
from keras.layers import LSTM, Dense, RepeatVector, TimeDistributed


def windows_of(path, scaler=None):
    """Those that end on no break; whether a break follows within two rows; and the scaler."""
    frame = pd.read_csv(path)
    coming, usable = (frame["y"].shift(-1) == 1) | (frame["y"].shift(-2) == 1), frame["y"] == 0
    rows = frame[usable].drop(columns=["time", "y", "x28", "x61"]).to_numpy(np.float32)
    centre, scale = scaler or (rows.mean(0), rows.std(0))
    windows = np.lib.stride_tricks.sliding_window_view((rows - centre) / scale, 5, axis=0).transpose(0, 2, 1)
    return windows, coming[usable].to_numpy()[4:], (centre, scale)


keras.utils.set_random_seed(0)
windows, coming, scaler = windows_of(sys.argv[1])
network = keras.Sequential(
    [
        LSTM(32, "relu", return_sequences=True),
        LSTM(16, "relu"),
        RepeatVector(5),
        LSTM(16, "relu", return_sequences=True),
        LSTM(32, "relu", return_sequences=True),
        TimeDistributed(Dense(windows.shape[2])),
    ]
)
network.compile(keras.optimizers.Adam(), "mse")
normal = np.random.default_rng(0).permutation(windows[~coming])
stop = keras.callbacks.EarlyStopping(patience=3, min_delta=0.01, restore_best_weights=True)
network.fit(normal, normal, batch_size=64, epochs=200, validation_split=0.2, callbacks=[stop], verbose=0)
seconds = time.time() - psutil.Process().create_time()

windows, coming, _ = windows_of(sys.argv[2], scaler)
ranks = pd.Series(((network.predict(windows, 1024, verbose=0) - windows) ** 2).mean(axis=(1, 2))).rank()
print(seconds, (ranks[coming].mean() - (coming.sum() + 1) / 2) / (~coming).sum())
