"""The label-trained score: a linear model and boosted trees over a row's signals, as plain arrays."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Float32, Float64
from stream_detector.model.container import Arrays, stored
from stream_detector.model.distance import total
from stream_detector.model.jit import compiled, inlined

DEPTH: Final = 5
LEAVES: Final = 2**DEPTH
"""Every tree is stored complete. Node 1 is its root, and node i has the children 2i and 2i + 1."""

_SOFT = 4.0
_ROWS_AT_ONCE = 16


class Risk:
    """The chance that a row is a positive, from 0 to 1.

    Labels teach only the faults that they hold, so a distance beyond `far` is a risk of nearly 1 as well.
    """

    def __init__(self, arrays: Arrays, signals: int, trees: int) -> None:
        self._weights, self._low, self._high = stored(arrays, "risk/linear", (3, signals))
        self._bias, self._far = stored(arrays, "risk/bias_and_far", (2,))
        self._column = stored(arrays, "risk/column", (trees, LEAVES), np.uint16)
        self._cut, self._leaf = (stored(arrays, f"risk/{name}", (trees, LEAVES)) for name in ("cut", "leaf"))
        if (self._column >= signals).any():
            raise ValueError("a tree reads a signal that does not exist")

    def __call__(self, signals: Float32, distance: Float32) -> Float32:
        odds = np.full(len(signals), self._bias, np.float64)
        if self._weights.any():
            _add_linear(signals, self._weights, self._low, self._high, odds)
        _add_trees(signals, self._column, self._cut, self._leaf, odds)
        return _chance(odds, distance, self._far)


@compiled
def _add_linear(signals: Float32, weights: Float32, low: Float32, high: Float32, odds: Float64) -> None:
    terms = np.empty(len(weights), np.float32)
    for i in range(len(signals)):
        for at in range(len(weights)):
            terms[at] = weights[at] * min(max(signals[i, at], low[at]), high[at])
        odds[i] += total(terms)


@inlined
def _descend(signals: Float32, i: int, column: NDArray[np.uint16], cut: Float32, tree: int) -> np.uint64:
    """Unsigned indexes spare Numba's check for negative ones."""
    node = np.uint64(1)
    for _ in range(DEPTH):
        node = node + node + np.uint64(signals[i, column[tree, node]] > cut[tree, node])
    return node - np.uint64(LEAVES)


@compiled
def _add_trees(
    signals: Float32, column: NDArray[np.uint16], cut: Float32, leaf: Float32, odds: Float64
) -> None:
    """A few rows at a time, whose descents do not wait for one another."""
    for first in range(0, len(signals), _ROWS_AT_ONCE):
        for tree in range(len(leaf)):
            for i in range(first, min(first + _ROWS_AT_ONCE, len(signals))):
                odds[i] += leaf[tree, _descend(signals, i, column, cut, tree)]


@compiled
def _chance(odds: Float64, distance: Float32, far: np.float32) -> Float32:
    """From log odds. They are squeezed above _SOFT, so that near-certain rows keep their order in 32 bits."""
    out = np.empty(len(odds), np.float32)
    for i in range(len(odds)):
        value = odds[i]
        if distance[i] > far:
            value = max(value, 10 * _SOFT * np.log(distance[i] / far))
        if value > _SOFT:
            value = _SOFT + np.log1p(value - _SOFT)
        out[i] = 1 / (1 + np.exp(-value))
    return out
