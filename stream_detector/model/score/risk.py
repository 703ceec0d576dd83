"""The label-trained score: a linear model and boosted trees over a row's signals, as plain arrays.

    odds  = bias + weights . clip(signals, low, high) + the leaves that the signals reach
    odds  = max(odds, backstop(log(distance)))
    score = 1 / (1 + exp(-odds)), with odds over `soft` squeezed so that near-certain rows keep their order in 32 bits

These are log odds. Labels teach only the faults that they hold, so the backstop makes a far distance a high risk.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from stream_detector.arrays import Float32, Float64, Int32, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.jit import compiled, inlined, summing
from stream_detector.model.score.reference import RESUMED, START
from stream_detector.model.score.trees import LEAVES, Trees


class Lasting(Part):
    """lasting = min(lasting + (distance - lasting) / rows, hold * distance), which forgets a brief stray at once.

    Healthy machines may stray further for a moment than a fault does that stays. So past `limit`, this counts as
    the backstop's farthest point, and falls only when the distance has fallen far.
    """

    rows: float = Field(ge=1)
    limit: float = Field(gt=0)


class Backstop(Part):
    """A line through the points (log distance, log odds), which goes on at `slope` beyond both ends.

    It reads the distance as held = max(distance, min(held before, hold * distance)): that rises at once and falls
    only when the distance has fallen far, so a fault that hovers at the threshold stays one episode.
    """

    log_distance: tuple[float, ...] = Field(min_length=1, max_length=256)
    odds: tuple[float, ...]
    slope: float = Field(gt=0)
    hold: float = Field(1, ge=1, le=100)
    lasting: Lasting | None = None

    @model_validator(mode="after")
    def _is_a_line(self) -> Self:
        if len(self.odds) != len(self.log_distance) or (np.diff(self.log_distance) <= 0).any():
            raise ValueError("its points are not in order")
        return self


class RiskSpec(Part):
    trees: int = Field(ge=0, le=10_000)
    backstop: Backstop
    soft: float = Field(gt=0)


class Risk:
    """The chance that a row is a positive, from 0 to 1."""

    def __init__(self, spec: RiskSpec, arrays: Arrays, signals: int) -> None:
        weights, low, high = stored(arrays, "risk/linear", (3, signals))
        used = np.flatnonzero(weights)
        span = slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0, 0)
        self._linear = int(span.start), weights[span], low[span], high[span]
        (self._bias,) = stored(arrays, "risk/bias", (1,))
        column = stored(arrays, "risk/column", (spec.trees, LEAVES), np.uint16)
        cut, leaf = (stored(arrays, f"risk/{name}", (spec.trees, LEAVES)) for name in ("cut", "leaf"))
        if (column >= signals).any():
            raise ValueError("a tree reads a signal that does not exist")
        self._trees = Trees(column, cut, leaf) if spec.trees else None

    def odds(self, signals: Float32) -> Float64:
        """What the learners alone make of each row."""
        odds = np.full(len(signals), self._bias, np.float64)
        _add_linear(signals, *self._linear, odds)
        if self._trees:
            odds += self._trees(signals)
        return odds


def held(backstop: Backstop, distance: Float32, slots: Int32, flags: UInt8, before: Float32) -> Float32:
    """The distance as the backstop reads it. `before` (streams, 2) has each one's last held and lasting distance."""
    out = _held(distance, slots, flags, np.float32(backstop.hold), before[:, 0])
    if not (spec := backstop.lasting):
        return out
    share = lasting(distance, slots, flags, spec.rows, spec.limit, backstop.hold, before[:, 1]) / spec.limit
    return np.maximum(out, share * (share > 1) * np.float32(np.exp(backstop.log_distance[-1])))


@compiled
def lasting(
    distance: Float32, slots: Int32, flags: UInt8, rows: float, limit: float, hold: float, before: Float32
) -> Float32:
    """As `Lasting` defines it. `before` has each stream's last, and is updated."""
    out = np.empty_like(distance)
    for i in range(len(out)):
        last = np.float32(0) if flags[i] & (START | RESUMED) else before[slots[i]]
        mean = last + (distance[i] - last) / rows
        before[slots[i]] = out[i] = min(max(mean, last) if last > limit else mean, hold * distance[i])
    return out


@compiled
def _held(distance: Float32, slots: Int32, flags: UInt8, hold: np.float32, before: Float32) -> Float32:
    out = distance.copy()
    for i in range(len(out)):
        if not flags[i] & (START | RESUMED):
            out[i] = max(out[i], min(before[slots[i]], hold * out[i]))
        before[slots[i]] = out[i]
    return out


def chance(spec: RiskSpec, odds: Float64, distance: Float32) -> Float32:
    line = spec.backstop
    return _chance(odds, distance, np.array(line.log_distance), np.array(line.odds), line.slope, spec.soft)


@summing
def _linear(signals: Float32, weights: Float32, low: Float32, high: Float32) -> np.float32:
    """A signal that is NaN counts as its lowest."""
    total = np.float32(0)
    for at in range(len(weights)):
        value, lowest, highest = signals[at], low[at], high[at]
        value = value if value > lowest else lowest
        total += weights[at] * (value if value < highest else highest)
    return total


@compiled
def _add_linear(
    signals: Float32, first: int, weights: Float32, low: Float32, high: Float32, odds: Float64
) -> None:
    for i in range(len(signals)):
        odds[i] += _linear(signals[i, first:], weights, low, high)


@inlined
def _on_line(x: float, xs: Float64, ys: Float64, slope: float) -> float:
    at = 0
    while at < len(xs) and xs[at] < x:
        at += 1
    if 0 < at < len(xs):
        slope = (ys[at] - ys[at - 1]) / (xs[at] - xs[at - 1])
    at = max(at - 1, 0)
    return float(ys[at] + slope * (x - xs[at]))


@compiled
def _chance(odds: Float64, distance: Float32, xs: Float64, ys: Float64, slope: float, soft: float) -> Float32:
    out = np.empty(len(odds), np.float32)
    for i in range(len(odds)):
        value = max(odds[i], _on_line(np.log(np.float64(distance[i])), xs, ys, slope))
        if value > soft:
            value = soft + np.log1p(value - soft)
        out[i] = 1 / (1 + np.exp(-value))
    return out
