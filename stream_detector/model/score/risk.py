"""The label-trained score: a linear model and boosted trees over a row's signals, as plain arrays."""

import numpy as np

from stream_detector.arrays import Float32, Float64
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import compiled
from stream_detector.model.score.distance import total
from stream_detector.model.score.trees import LEAVES, Trees

_SOFT = 4.0
_STEEPNESS = 16.0


class Risk:
    """The chance that a row is a positive, from 0 to 1.

    Labels teach only the faults that they hold, so a distance of `far` is a risk of a half, and more is more.
    """

    def __init__(self, arrays: Arrays, signals: int, trees: int) -> None:
        self._weights, self._low, self._high = stored(arrays, "risk/linear", (3, signals))
        self._bias, self._far = stored(arrays, "risk/bias_and_far", (2,))
        column = stored(arrays, "risk/column", (trees, LEAVES), np.uint16)
        cut, leaf = (stored(arrays, f"risk/{name}", (trees, LEAVES)) for name in ("cut", "leaf"))
        if (column >= signals).any():
            raise ValueError("a tree reads a signal that does not exist")
        self._trees = Trees(column, cut, leaf) if trees else None

    def __call__(self, signals: Float32, distance: Float32) -> Float32:
        odds = np.full(len(signals), self._bias, np.float64)
        if self._weights.any():
            _add_linear(signals, self._weights, self._low, self._high, odds)
        if self._trees:
            odds += self._trees(signals)
        return _chance(odds, distance, self._far)


@compiled
def _add_linear(signals: Float32, weights: Float32, low: Float32, high: Float32, odds: Float64) -> None:
    terms = np.empty(len(weights), np.float32)
    for i in range(len(signals)):
        for at in range(len(weights)):
            terms[at] = weights[at] * min(max(signals[i, at], low[at]), high[at])
        odds[i] += total(terms)


@compiled
def _chance(odds: Float64, distance: Float32, far: np.float32) -> Float32:
    """From log odds. They are squeezed above _SOFT, so that near-certain rows keep their order in 32 bits."""
    out = np.empty(len(odds), np.float32)
    for i in range(len(odds)):
        value = max(odds[i], _STEEPNESS * np.log(distance[i] / far))
        if value > _SOFT:
            value = _SOFT + np.log1p(value - _SOFT)
        out[i] = 1 / (1 + np.exp(-value))
    return out
