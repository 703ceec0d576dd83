"""What no straight line shows: a broken curve, or a cycle that runs backwards."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, Int64, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.curves import Curves
from stream_detector.model.score.reference import LONG_GAP, NONE, RESUMED, START
from stream_detector.model.score.signals.base import ONE, ZERO, Inputs, Rows, Signal, flushed


class Residual(Signal):
    """With r = clip(residual - bias):   mean += (r - mean) / rows;   size += (|r| - its usual size - size) / rows

    The residual is the row less the network's reconstruction of it. With `knots`, it is the row less what curves
    through the other channels give, and through their running means over each of `lags`, as heat follows load.
    On a stream that settles, `bias` is the mean of its first residuals. A known machine keeps the one that it had
    in the history, since its first rows under this model may be those of a fault.

    Neither the network nor a curve can extrapolate, so a row outside `range` counts as zero; the other signals see
    such a row. So does a row with a faulty sensor, whose stale value they were fed.
    """

    kind: Literal["residual"] = "residual"
    rows: Rows
    knots: int = Field(0, ge=0, le=100_000)
    lags: tuple[Rows, ...] = Field((), max_length=16)

    def state_width(self, channels: int) -> int:
        """The mean, the size, the bias and its count of rows; then each lag's running mean and their count."""
        return (3 + len(self.lags)) * channels + 2

    def settling(self, channels: int) -> range:
        return range(2 * channels, 3 * channels + 1)

    def outputs(self, channels: int) -> dict[str, Int64]:
        return dict.fromkeys((self.name, f"{self.name} size"), np.arange(channels))

    def load(self, arrays: Arrays, channels: int) -> tuple[Float32, Float32, Curves | None]:
        """The range of rows that count; each residual's usual size, and where it is clipped; and the curves."""
        inputs = (1 + len(self.lags)) * channels
        curves = Curves(arrays, self.name, self.knots, inputs, channels) if self.knots else None
        familiar, sizes = (
            stored(arrays, name, (2, channels)) for name in ("residual/range", f"{self.name}/sizes")
        )
        return familiar, sizes, curves

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        found, (familiar, sizes, curves), k = inputs.departures, inputs.own, inputs.rows.shape[1]
        residuals, known = inputs.residuals, inputs.reconstructed
        if curves:
            lagged, known = with_lags(
                inputs.rows, found.slots, found.flags, self.lags, state, own + 3 * k + 1
            )
            residuals = inputs.rows - curves(lagged)
        rows = inputs.rows, residuals, known, found.replaced, found.settles, found.slots, found.flags
        scales = ONE / np.float32(self.rows), np.float32(inputs.reference.spec.rows)
        _compute(*rows, found.recalled, inputs.known, *scales, familiar, sizes, state, own, signals, out)


def with_lags(
    rows: Float32, slots: Int32, flags: UInt8, lags: Sequence[float], state: Float32, own: int
) -> tuple[Float32, Bool]:
    """Each row and then its running means, and whether these have had rows enough to forget how they started.

    They start again after a long gap, in which the machine may have run at any load.
    """
    return _with_lags(
        rows, slots, flags, np.array(lags, np.float32), np.float32(2 * max(lags, default=0)), state, own
    )


@compiled
def _with_lags(
    rows: Float32, slots: Int32, flags: UInt8, lags: Float32, enough: np.float32, state: Float32, own: int
) -> tuple[Float32, Bool]:
    n, k = rows.shape
    out, ready = np.empty((n, (1 + len(lags)) * k), np.float32), np.empty(n, np.bool_)
    for i in range(n):
        line = state[slots[i], own : own + len(lags) * k + 1]
        line[-1] = ONE if flags[i] & (START | LONG_GAP) else min(line[-1] + ONE, enough + ONE)
        ready[i] = line[-1] > enough
        for s in range(k):
            out[i, s] = rows[i, s]
        for at in range(len(lags)):
            mean, lagged, rate = line[at * k :], out[i, (at + 1) * k :], ONE / min(line[-1], lags[at])
            for s in range(k):
                mean[s] = lagged[s] = flushed(mean[s] + rate * (rows[i, s] - mean[s]))
    return out, ready


@inlined
def _is_familiar(row: Float32, replaced: Bool, low: Float32, high: Float32) -> bool:
    count = 0
    for s in range(len(row)):
        count += (row[s] < low[s]) | (row[s] > high[s]) | replaced[s]
    return count == 0


@inlined
def _advance(
    residual: Float32, usual: Float32, limit: Float32, weight: np.float32, rate: np.float32,
    line: Float32, out: Float32,
) -> None:  # fmt: skip
    k = len(residual)
    mean, size, bias, size_out = line, line[k:], line[2 * k :], out[k:]
    for s in range(k):
        value = min(max(residual[s] - bias[s], -limit[s]), limit[s])
        mean[s] = out[s] = flushed(mean[s] + rate * (weight * value - mean[s]))
        size[s] = size_out[s] = flushed(size[s] + rate * (weight * (abs(value) - usual[s]) - size[s]))


@compiled
def _compute(
    rows: Float32, residuals: Float32, known: Bool, replaced: Bool, settles: Bool, slots: Int32, flags: UInt8,
    recalled: Int32, biases: Float32, rate: np.float32, settling: np.float32, familiar: Float32, sizes: Float32,
    state: Float32, own: int, signals: Float32, out: int,
) -> None:  # fmt: skip
    n, k = rows.shape
    for i in range(n):
        line = state[slots[i], own : own + 3 * k + 1]
        if flags[i] & (START | RESUMED):
            line[: len(line) if flags[i] & START else 2 * k] = ZERO
            for s in range(k + 1 if recalled[i] != NONE else 0):
                line[2 * k + s] = biases[recalled[i], s]
        counts = known[i] and _is_familiar(rows[i], replaced[i], familiar[0], familiar[1])
        if counts and settles[i] and line[-1] < settling:
            line[-1] += ONE
            for s in range(k):
                line[2 * k + s] += (residuals[i, s] - line[2 * k + s]) / line[-1]
        weight = ONE if counts else ZERO
        _advance(residuals[i], sizes[0], sizes[1], weight, rate if known[i] else ZERO, line, signals[i, out:])
