"""Slow, faint drift."""

from typing import Literal

import numpy as np

from stream_detector.arrays import Float32, Int32, Int64, UInt8
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.reference import RESUMED, START
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Rows, Signal, flushed


class Wear(Signal):
    """wear += (departure - wear) / rows, and level = wear + reference.

    After a stop it starts from zero, since the last rows may be those of a fault that has been repaired.
    """

    kind: Literal["wear"] = "wear"
    rows: Rows

    blocks = ("level",)

    def outputs(self, channels: int) -> dict[str, Int64]:
        return dict.fromkeys((self.name, f"{self.name} level"), np.arange(channels))

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        found, rate = inputs.departures, ONE / np.float32(self.rows)
        _compute(found.bounded, found.reference, found.slots, found.flags, rate, state, own, signals, out)


@inlined
def _advance(row: Float32, reference: Float32, rate: np.float32, wear: Float32, out: Float32) -> None:
    level = out[len(row) :]
    for s in range(len(row)):
        worn = wear[s] + (row[s] - wear[s]) * rate
        wear[s], out[s], level[s] = flushed(worn), worn, worn + reference[s]


@compiled
def _compute(
    rows: Float32, reference: Float32, slots: Int32, flags: UInt8, rate: np.float32,
    state: Float32, own: int, signals: Float32, out: int,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        wear = state[slots[i], own : own + rows.shape[1]]
        if flags[i] & (START | RESUMED):
            wear[:] = ZERO
        _advance(rows[i], reference[i], rate, wear, signals[i, out:])
