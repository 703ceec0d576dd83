"""How far a row's signals lie from those of normal rows. It needs no labels."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Float32, Int32, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.network.network import Affine
from stream_detector.model.score.levels import NOW, RESUMED, ROUGHNESS, SHIFT, START, WEAR

VIEWS: Final = (NOW, WEAR, SHIFT, ROUGHNESS)
"""The signals that a stream's distance is measured in. A record has only the first."""

KNEE: Final = np.float32(16)
"""Beyond this many standard deviations a sensor counts by its distance, not its square."""

_NETWORK_WEIGHT, _SMALL_OFFSET = map(np.float32, (0.25, 0.05))
_MEMORY_ROWS, _MEMORY_SHARE, _MEMORY_CAP = map(np.float32, (16, 0.8, 4))


class Distance:
    """Whitens each view, so that a broken relation between sensors counts as a sensor out of range does.

    The whitening is symmetric: each whitened column stays with its sensor, and its square is that sensor's blame.
    The weights make the distance about 1 at the edge of normal.
    """

    def __init__(self, arrays: Arrays, sensors: int, views: int) -> None:
        whiten = stored(arrays, "distance/whiten", (views, sensors, sensors))
        bias = stored(arrays, "distance/bias", (views, sensors))
        self._whiten = [Affine(*view) for view in zip(whiten, bias, strict=True)]
        self._weights = stored(arrays, "distance/weights", (views,))

    def measure(self, views: Sequence[Float32]) -> tuple[Float32, Float32]:
        """For views of shape (n, sensors): the distance (n,), and each sensor's part of it (n, sensors)."""
        blame = np.zeros(views[0].shape, np.float32)
        for view, whiten, weight in zip(views, self._whiten, self._weights, strict=True):
            _add_blame(whiten(view), weight, blame)
        return _totals(blame), blame


@inlined
def total(values: Float32) -> np.float32:
    """A sum in a fixed order. Four running sums overlap in the processor."""
    a = b = c = d = np.float32(0)
    for at in range(0, len(values) - 3, 4):
        a, b, c, d = a + values[at], b + values[at + 1], c + values[at + 2], d + values[at + 3]
    for at in range(len(values) // 4 * 4, len(values)):
        a += values[at]
    return (a + b) + (c + d)


@compiled
def _add_blame(whitened: Float32, weight: np.float32, blame: Float32) -> None:
    for i in range(len(blame)):
        for s in range(blame.shape[1]):
            size = abs(whitened[i, s])
            blame[i, s] += weight * KNEE * size * (size / (KNEE + size))


@compiled
def _totals(parts: Float32) -> Float32:
    out = np.empty(len(parts), np.float32)
    for i in range(len(parts)):
        out[i] = total(parts[i])
    return out


@compiled
def add_network(
    error: Float32, residuals: Float32, faulty: Bool, level: Float32, wear: Float32,
    distance: Float32, blame: Float32,
) -> None:  # fmt: skip
    """Add the part of each LSTM error that is over 1. It sees curved relations and rhythms, which the views miss.

    The network knows nothing of references, so it has no say on a stream that settled at an offset, nor while
    it is fed the stale value of a faulty sensor.
    """
    for i in range(len(distance)):
        if not error[i] > 1 or faulty[i].any():
            continue
        offset = squares = np.float32(0)
        for s in range(blame.shape[1]):
            offset, squares = offset + (level[i, s] - wear[i, s]) ** 2, squares + residuals[i, s] ** 2
        if offset < blame.shape[1] * _SMALL_OFFSET**2:
            excess = _NETWORK_WEIGHT * (error[i] - np.float32(1))
            distance[i] += excess
            for s in range(blame.shape[1]):
                blame[i, s] += excess * (residuals[i, s] ** 2 / (squares + np.float32(1e-12)))


@compiled
def remember(distance: Float32, slots: Int32, flags: UInt8, state: Float32) -> Float32:
    """Mix each distance with its stream's earlier ones, kept in the last column of `state`.

    A slight fault that lasts adds up. What is remembered is capped, so that a spike is soon forgotten.
    """
    out = np.empty_like(distance)
    for i in range(len(distance)):
        memory = np.float32(0) if flags[i] & (START | RESUMED) else state[slots[i], -1]
        memory += (min(distance[i], _MEMORY_CAP) - memory) / _MEMORY_ROWS
        state[slots[i], -1] = memory
        out[i] = distance[i] + _MEMORY_SHARE * (memory - distance[i])
    return out
