"""The shape of the last rows: a machine may go wrong with every reading in its usual range."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Float32, Int32, Int64, UInt8
from stream_detector.model.jit import compiled
from stream_detector.model.score.reference import GAP, RESUMED, START
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Rows, Signal, flushed


class Shape(Signal):
    """For each of some channels, three running means over `rows`, of the departure x:

        x,   |x - its mean|,   |x - the x before|

    They are NaN until that many rows have come since the start or a stop.
    """

    kind: Literal["shape"] = "shape"
    rows: Rows
    channels: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1)

    def state_width(self, channels: int) -> int:
        return 4 * len(self.channels) + 1

    def outputs(self, channels: int) -> dict[str, Int64]:
        return {self.name: np.tile(self.channels, 3)}

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        found, rows = inputs.departures, np.float32(self.rows)
        _compute(
            found.bounded,
            found.slots,
            found.flags,
            np.array(self.channels),
            rows,
            state,
            own,
            signals,
            out,
        )


@compiled
def _compute(
    rows: Float32, slots: Int32, flags: UInt8, channels: Int64, length: np.float32,
    state: Float32, own: int, signals: Float32, out: int,
) -> None:  # fmt: skip
    m = len(channels)
    for i in range(len(rows)):
        line = state[slots[i], own : own + 4 * m + 1]
        mean, deviation, change, previous = line, line[m:], line[2 * m :], line[3 * m :]
        if flags[i] & (START | RESUMED):
            line[:] = ZERO
        line[-1] = min(line[-1] + ONE, length)
        rate = ONE / line[-1]
        change_rate = ZERO if flags[i] & GAP or line[-1] == ONE else rate
        for j in range(m):
            x = rows[i, channels[j]]
            mean[j] = flushed(mean[j] + rate * (x - mean[j]))
            deviation[j] = flushed(deviation[j] + rate * (abs(x - mean[j]) - deviation[j]))
            change[j] = flushed(change[j] + change_rate * (abs(x - previous[j]) - change[j]))
            previous[j] = x
        for j in range(3 * m):
            signals[i, out + j] = line[j] if line[-1] == length else np.nan
