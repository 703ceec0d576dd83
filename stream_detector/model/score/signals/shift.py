"""A change, in a machine whose levels wander."""

from typing import Literal

import numpy as np

from stream_detector.arrays import Float32, Int32, Int64, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.reference import NONE, RESUMED, START
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Rows, Signal, add, flushed


class Shift(Signal):
    """Two running means of the departure, each a plain mean until it has seen that many rows:

        jump  = departure - fast;  fast += jump / fast_rows
        shift = fast - slow;       slow += shift / slow_rows

    `slow` stands still while the shift is over the channel's tolerance, so that a step is not absorbed. It
    follows all the same while the stream settles, and while the channel is on its way back to the reference.
    """

    kind: Literal["shift"] = "shift"
    fast_rows: Rows
    slow_rows: Rows

    blocks = ("level", "level")

    def load(self, arrays: Arrays, channels: int) -> Float32:
        return stored(arrays, f"{self.name}/tolerance", (channels,))

    def outputs(self, channels: int) -> dict[str, Int64]:
        return dict.fromkeys((self.name, f"{self.name} jump", f"{self.name} slow"), np.arange(channels))

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        found, reference = inputs.departures, inputs.reference
        rows = found.bounded, found.slots, found.flags, found.seen, found.correction, found.corrections
        scales = np.float32(self.fast_rows), np.float32(self.slow_rows), np.float32(reference.spec.rows)
        limits = inputs.own, np.float32(reference.spec.agreement) * reference.spread
        _compute(*rows, *scales, *limits, state, own, signals, out)


@inlined
def _advance_fast(row: Float32, rate: np.float32, fast: Float32, jump: Float32) -> None:
    for s in range(len(row)):
        jump[s] = row[s] - fast[s]
        fast[s] = flushed(fast[s] + rate * jump[s])


@inlined
def _advance_slow(
    fast: Float32, rate: np.float32, settling: bool, tolerance: Float32, agrees: Float32, slow: Float32,
    shift: Float32, out: Float32,
) -> None:  # fmt: skip
    for s in range(len(tolerance)):
        shift[s] = fast[s] - slow[s]
        starting = settling & (abs(fast[s]) < agrees[s])
        follows = starting | (abs(shift[s]) < tolerance[s]) | (abs(fast[s]) < abs(slow[s]))
        slow[s] = out[s] = flushed(slow[s] + (rate if follows else ZERO) * shift[s])


@compiled
def _compute(
    rows: Float32, slots: Int32, flags: UInt8, seen: Float32, correction: Int32, corrections: Float32,
    fast_rows: np.float32, slow_rows: np.float32, settling_rows: np.float32, tolerance: Float32, agrees: Float32,
    state: Float32, own: int, signals: Float32, out: int,
) -> None:  # fmt: skip
    n, k = rows.shape
    for i in range(n):
        fast, slow, found = state[slots[i], own:], state[slots[i], own + k :], signals[i, out:]
        if flags[i] & START:
            slow[:k] = ZERO
        for s in range(k if flags[i] & (START | RESUMED) else 0):
            fast[s] = slow[s]
        if correction[i] != NONE:
            add(fast, corrections[correction[i]])
            add(slow, corrections[correction[i]])
        _advance_fast(rows[i], ONE / min(seen[i], fast_rows), fast, found[k:])
        rate, settling = ONE / min(seen[i], slow_rows), seen[i] <= settling_rows
        _advance_slow(fast, rate, settling, tolerance, agrees, slow, found, found[2 * k :])
