"""The likely cause of an alert: the known cause whose past events pointed the way that this row does.

    direction  = z / |z|, where z is one view's whitened signal
    similarity = for each cause, the cosine between the direction and that of its past events
    chances    = softmax(sharpness * [each cause's similarity, floor])

The last chance is that of a cause that the history lacks. A cause is named only if it is more likely than not.
"""

from typing import Final

import numpy as np
from pydantic import Field

from stream_detector.arrays import Float32, Float64
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part

MAX_CAUSES: Final = 64
LIKELY: Final = 0.5


class Cause(Part):
    """Which failure it is, if the warning is real."""

    name: str
    probability: float


class CausesSpec(Part):
    signal: str = Field(max_length=80)
    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_CAUSES)
    sharpness: float = Field(gt=0)
    floor: float
    surest: float = Field(gt=0, le=1)  # the highest probability that so few held-out alerts can vouch for


class Whitener:
    def __init__(self, arrays: Arrays, signal: str, channels: int) -> None:
        self._matrix = stored(arrays, f"view/{signal}/whiten", (channels, channels))
        self._bias = stored(arrays, f"view/{signal}/bias", (channels,))

    def __call__(self, signals: Float32) -> Float64:
        z: Float64 = np.einsum("nc,cz->nz", signals, self._matrix, dtype=np.float64) + self._bias
        return z


class Causes:
    def __init__(self, spec: CausesSpec, arrays: Arrays, channels: int) -> None:
        self.spec, self._whiten = spec, Whitener(arrays, spec.signal, channels)
        self._directions = stored(arrays, "causes/directions", (len(spec.names), channels))

    def likely(self, signal: Float32) -> Cause | None:
        """`signal` is (1, channels): one row's block."""
        similarity = (directions(self._whiten(signal)) * self._directions).sum(axis=1)
        known = chances(similarity[None], self.spec.sharpness, self.spec.floor)[0, :-1]
        if not known.max() > LIKELY:
            return None
        return Cause(
            name=self.spec.names[known.argmax()], probability=round(min(known.max(), self.spec.surest), 2)
        )


def directions(z: Float64) -> Float64:
    unit: Float64 = z / np.sqrt(np.square(z).sum(axis=1, keepdims=True) + 1e-300)
    return unit


def chances(similarity: Float64, sharpness: float, floor: float) -> Float64:
    """(n, causes) to (n, causes + 1)."""
    options = sharpness * np.column_stack([similarity, np.full(len(similarity), floor)])
    weights = np.exp(options - options.max(axis=1, keepdims=True))
    shares: Float64 = weights / weights.sum(axis=1, keepdims=True)
    return shares
