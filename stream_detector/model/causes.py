"""The likely cause of an alert: the known cause whose past events pointed the way that this row does.

    direction  = z / |z|, where z is one view's whitened signal
    similarity = for each cause, the largest cosine between the direction and its examples
    chances    = softmax(sharpness * [each cause's similarity, floor])

The last chance is that of a cause that the history lacks. A cause is named only if it is more likely than not.
"""

from typing import Annotated, Final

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
    examples: tuple[
        Annotated[int, Field(ge=1)], ...
    ]  # how many each cause has; they are stored in this order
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
        if len(spec.names) != len(spec.examples):
            raise ValueError("its causes and their examples do not match")
        self.spec, self._whiten = spec, Whitener(arrays, spec.signal, channels)
        self._examples = stored(arrays, "causes/examples", (sum(spec.examples), channels))
        self._firsts = np.cumsum([0, *spec.examples[:-1]])

    def likely(self, signal: Float32) -> Cause | None:
        """`signal` is (1, channels): one row's block."""
        cosines = (directions(self._whiten(signal)) * self._examples).sum(axis=1)
        similarity = np.maximum.reduceat(cosines, self._firsts)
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
