"""Scores a CSV with pandas and ONNX Runtime, which may use every core."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from bundle import Bundle

folder, data, out = sys.argv[1:]
model = Bundle(folder)
frame = pd.read_csv(data)
rows, errors = model.scaled(frame[model.sensors].to_numpy()), np.full(len(frame), np.nan, np.float32)


def score(own):
    if len(own) >= model.lookback:
        windows = np.lib.stride_tricks.sliding_window_view(rows[own], model.lookback, axis=0)
        errors[own[model.lookback - 1 :]] = model.errors(windows.transpose(0, 2, 1))


with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(score, frame.groupby("machine").indices.values()))
frame[["machine", "time"]].assign(lstm_error=errors, above=errors > model.threshold).to_csv(out, index=False)
