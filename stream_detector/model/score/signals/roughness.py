"""Shaking, hunting, and going quiet."""

from typing import Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, UInt8
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.reference import GAP, NONE, RESUMED, START
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Rows, Signal, add, flushed


class Roughness(Signal):
    """roughness += (|departure - the departure before| - roughness) / rows.

    A change counts as at most `reach` times the history's usual one, so that one leap of the load is no shaking.
    It is the history's usual change at the start, after a stop, and while an expectation stands in for the
    channel: that has no noise, and must not pass for a sensor gone quiet. A change across a gap does not count.
    """

    kind: Literal["roughness"] = "roughness"
    rows: Rows
    reach: float | None = Field(None, gt=0)

    blocks = ("level", "size")

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        found, rate = inputs.departures, ONE / np.float32(self.rows)
        rows = found.bounded, found.replaced, found.slots, found.flags, found.correction, found.corrections
        usual = inputs.reference.step
        limit = usual * np.float32(self.reach) if self.reach else np.full_like(usual, np.inf)
        _compute(*rows, rate, usual, limit, state, own, signals, out)


@inlined
def _advance(
    row: Float32, replaced: Bool, rate: np.float32, usual: Float32, limit: Float32,
    previous: Float32, roughness: Float32, out: Float32,
) -> None:  # fmt: skip
    for s in range(len(row)):
        change, standing_in = min(abs(row[s] - previous[s]), limit[s]), usual[s]
        measured = roughness[s] + rate * (change - roughness[s])
        roughness[s] = out[s] = standing_in if replaced[s] else flushed(measured)
        previous[s] = row[s]


@compiled
def _compute(
    rows: Float32, replaced: Bool, slots: Int32, flags: UInt8, correction: Int32, corrections: Float32,
    rate: np.float32, usual: Float32, limit: Float32, state: Float32, own: int, signals: Float32, out: int,
) -> None:  # fmt: skip
    n, k = rows.shape
    for i in range(n):
        previous, roughness = state[slots[i], own:], state[slots[i], own + k :]
        for s in range(k if flags[i] & (START | RESUMED) else 0):
            roughness[s] = usual[s]
        if correction[i] != NONE:
            add(previous, corrections[correction[i]])
        own_rate = ZERO if flags[i] & GAP else rate
        _advance(
            rows[i],
            replaced[i],
            own_rate,
            usual,
            limit,
            previous,
            roughness,
            signals[i, out:],
        )
