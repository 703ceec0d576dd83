"""The engine's third stage: both errors and the score of each window."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.engine.rows import Table
from stream_detector.engine.windows import Windows
from stream_detector.model.model import Model
from stream_detector.model.network.network import Network
from stream_detector.model.score.decision import FLAGS, Decided

_WORST = 1e12


class Reconstructed(NamedTuple):
    """A line for each row that gets a score."""

    windows: Windows
    rows: Float32  # (k, sensors), scaled
    lstm_error: Float32  # (k,) NaN without a full window
    residuals: Float32  # (k, sensors) 0 without a full window


def reconstruct(network: Network | None, windows: Windows) -> Reconstructed:
    rows, full = windows.table.take(windows.ends, axis=0), windows.full
    if network and full.all():
        errors, residuals = network.run(windows.table, windows.ends)
    else:
        errors, residuals = np.full(len(rows), np.nan, np.float32), np.zeros_like(rows)
        if not network:
            return Reconstructed(windows, rows, errors, residuals)
        errors[full], residuals[full] = network.run(windows.table, windows.ends[full])
    overflowed = full & ~(errors < _WORST)  # a ReLU network can, on a huge value
    if overflowed.any():
        errors[overflowed], residuals[overflowed] = _WORST, rows[overflowed]
    return Reconstructed(windows, rows, errors, residuals)


def decide(model: Model, rows: Table, found: Reconstructed, levels: Float32) -> Decided:
    scored = found.windows.scored
    slots, flags = rows["slot"][scored], rows["flags"][scored] & FLAGS
    errors = found.lstm_error, found.residuals
    return model.decision.decide(found.rows, found.windows.faulty, *errors, slots, flags, levels)
