"""A machine's age, as models of format 1 take it. Any dropout makes it zero, so training does not use it."""

from typing import Literal

import numpy as np

from stream_detector.arrays import Float32, Int32, Int64, UInt8
from stream_detector.model.jit import compiled
from stream_detector.model.score.reference import GAP
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Signal


class RowsSinceGap(Signal):
    kind: Literal["rows since gap"] = "rows since gap"

    counters = 1

    def outputs(self, channels: int) -> dict[str, Int64]:
        return {self.name: np.zeros(1, np.int64)}

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        _compute(inputs.departures.slots, inputs.departures.flags, state, own, signals, out)


@compiled
def _compute(slots: Int32, flags: UInt8, state: Float32, own: int, signals: Float32, out: int) -> None:
    for i in range(len(slots)):
        state[slots[i], own] = signals[i, out] = ZERO if flags[i] & GAP else state[slots[i], own] + ONE
