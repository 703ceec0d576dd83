"""Scores admitted rows: their windows, both errors and the score that decides."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float32, Float64
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.windows import Windows, build_windows, window_layout
from stream_detector.engine.streams import Streams
from stream_detector.model.file.sensors import CLIP
from stream_detector.model.model import Model
from stream_detector.model.network.network import Network
from stream_detector.model.score.decision import FLAGS, Decided
from stream_detector.parallel import map_ahead

_CHUNK_VALUES = 2**16  # a chunk's arrays stay in the processor's cache from one stage to the next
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


class Scorer:
    """One model's way from rows to scores. Its state lies in `Streams`, in the arrays that `layout` names."""

    def __init__(self, model: Model) -> None:
        sensors, self._model = len(model.schema.sensors), model
        self._chunk = max(_CHUNK_VALUES // sensors, 480) // 48 * 48
        levels = np.dtype((np.float32, (model.decision.state_width,)))
        self.layout = {"levels": levels} | window_layout(sensors, model.manifest.lookback)

    def score(
        self, rows: Table, values: Float64, streams: Streams, threads: int
    ) -> Iterator[tuple[Table, Reconstructed, Decided]]:
        """Takes rows from `Intake`, and yields them a chunk at a time with what was found.

        The network holds no state, so only it may run on other threads.
        """
        model = self._model
        chunks = [rows[start : start + self._chunk] for start in range(0, len(rows), self._chunk)]
        built = (
            build_windows(chunk, values, model.sensors, model.manifest.lookback, streams) for chunk in chunks
        )
        run = partial(reconstruct, model.network)
        reconstructed = map_ahead(run, built, threads) if min(threads, len(chunks)) > 1 else map(run, built)
        for chunk, found in zip(chunks, reconstructed, strict=True):
            scored, errors = found.windows.scored, (found.lstm_error, found.residuals)
            slots, flags = chunk["slot"][scored], chunk["flags"][scored] & FLAGS
            state = streams["levels"]
            yield (
                chunk,
                found,
                model.decision.decide(found.rows, found.windows.faulty, *errors, slots, flags, state),
            )

    def carry(self, old: Model, before: Streams, after: Streams) -> None:
        """Give `after`, which has the same streams in the same slots, what `old` knew of the sensors they share."""
        model, used = self._model, slice(len(before.names))
        if old.schema.sensors != model.schema.sensors:
            return
        kept = min(before["buffer"].shape[1], after["buffer"].shape[1])
        for age in range(1, kept + 1):
            values = old.sensors.unscale(before["buffer"][used, -age])
            after["buffer"][used, -age] = ((values - model.sensors.centre) / model.sensors.scale).clip(
                -CLIP, CLIP
            )
        after["filled"][used] = np.minimum(before["filled"][used], kept)
        after["levels"][used] = model.decision.carry(
            before["levels"][used], old.decision, old.sensors, model.sensors
        )
