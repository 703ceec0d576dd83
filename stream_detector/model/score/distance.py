"""How far a row's signals lie from those of normal rows. It needs no labels.

Each view takes one block of signals, x, and gives every column a term:

    z    = x @ whiten + bias - the nearest of the view's healthy states, if it has any
    term = weight * knee * z^2 / (knee + |z|)

The distance is the sum of all terms. The weights make it about 1 at the edge of normal.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.jit import compiled, summing
from stream_detector.model.network.network import Affine
from stream_detector.model.score.reference import RESUMED, START

_SINGLED_OUT = 5  # channels; an alert names no more


class View(Part):
    signal: str = Field(max_length=80)  # the name of a block of signals
    weight: float = Field(ge=0)
    states: int = Field(0, ge=0, le=4096)


class Memory(Part):
    """memory += (min(distance, cap) - memory) / rows;  score = (1 - share) * distance + share * memory.

    A slight fault that lasts adds up, and a spike is soon forgotten.
    """

    rows: float = Field(ge=1)
    share: float = Field(ge=0, le=1)
    cap: float = Field(gt=0)


class LstmExcess(Part):
    """Adds weight * (LSTM error / edge - 1) where that is positive: how a model of format 1 hears its network.

    It has no say on a stream whose reference is over `offset`, as a root mean square, nor beside a faulty sensor.
    """

    edge: float = Field(ge=1e-9, le=1e9)
    weight: float = Field(ge=0)
    offset: float = Field(ge=0)


class DistanceSpec(Part):
    views: tuple[View, ...] = Field(min_length=1, max_length=64)
    # Beyond this many standard deviations a column counts by its size, not its square.
    knee: float = Field(gt=0)
    memory: Memory | None = None
    lstm_excess: LstmExcess | None = None


class Block(NamedTuple):
    """Some columns of the matrix of signals."""

    columns: slice
    channels: Int64  # the channel that each is about


class Whitening:
    """One view's z."""

    def __init__(self, whiten: Float32, bias: Float32, states: Float32) -> None:
        self._matrix, self._states = whiten, states
        scales = whiten.diagonal().copy()
        each_alone = np.count_nonzero(whiten) == np.count_nonzero(scales)
        self._whiten = (
            (lambda signals: _scaled(signals, scales, bias)) if each_alone else Affine(whiten, bias)
        )
        # |z - state|^2 = |z|^2 - 2 z . state + |state|^2, of which the first term does not matter.
        self._closeness = Affine(2 * states.T, -np.square(states).sum(axis=1)) if len(states) else None

    @cached_property
    def axes(self) -> Float64:
        """(columns, columns) the direction in which each signal moves z."""
        matrix = self._matrix.astype(np.float64)
        axes: Float64 = matrix / np.sqrt(np.square(matrix).sum(axis=1, keepdims=True) + 1e-300)
        return axes

    def __call__(self, signals: Float32) -> Float32:
        """(n, columns) to (n, columns and perhaps zeros). A row of NaN stays so."""
        z = self._whiten(signals)
        if self._closeness:
            _less_nearest(z, self._closeness(z[:, : signals.shape[1]]), self._states)
        return z


class Distance:
    def __init__(
        self, spec: DistanceSpec, arrays: Arrays, blocks: Mapping[str, Block], channels: int
    ) -> None:
        self._spec, self._channels = spec, channels
        self.views: list[tuple[View, Block, Whitening]] = []
        for view in spec.views:
            if view.signal not in blocks:
                raise ValueError("a view reads a signal that does not exist")
            block, name = blocks[view.signal], f"view/{view.signal}"
            width = len(block.channels)
            shapes = {"whiten": (width, width), "bias": (width,), "states": (view.states, width)}
            whitening = Whitening(
                *(stored(arrays, f"{name}/{part}", shape) for part, shape in shapes.items())
            )
            self.views.append((view, block, whitening))

    def measure(self, signals: Float32, whitened: Mapping[str, Float32]) -> tuple[Float32, Float32]:
        """The distance (n,), and each view's part of it (views, n). A view that `whitened` names leaves its z there."""
        distance = np.zeros(len(signals), np.float32)
        by_view = np.empty((len(self.views), len(signals)), np.float32)
        for part, (view, block, whitening) in zip(by_view, self.views, strict=True):
            z = whitening(signals[:, block.columns])
            part[:] = self.terms(view, z)
            distance += part
            if view.signal in whitened:
                whitened[view.signal][:] = z[:, : len(block.channels)]
        return distance, by_view

    def terms(self, view: View, z: Float32) -> Float32:
        """(n,) what each row of one view's z adds to the distance."""
        out = np.empty(len(z), np.float32)
        _sum_terms(np.ascontiguousarray(z), np.float32(view.weight), np.float32(self._spec.knee), out)
        return out

    def from_nearest(self, signals: Float32, states: Sequence[Float32]) -> Float32:
        """The distance (n,) if each view is measured from zero or from one of its `states`, whichever is least."""
        distance = np.zeros(len(signals), np.float32)
        for (view, block, whitening), own in zip(self.views, states, strict=True):
            z = whitening(signals[:, block.columns])[:, : len(block.channels)]
            distance += np.min([self.terms(view, z - state) for state in (np.float32(0), *own)], axis=0)
        return distance

    def blame(self, signals: Float32) -> Float64:
        """(channels,) each one's part in the distance of one row (1, width), taken as a plain sum of squares.

        The channel whose correction would lower it most comes first, and gets all that this takes away:
        for its column c, (z . whiten[c])^2 / |whiten[c]|^2. Then the next does, with what is left.
        """
        zs, blame = [], np.zeros(self._channels)
        for view, block, whitening in self.views:
            z = whitening(signals[:, block.columns])[0, : len(block.channels)]
            zs.append(np.sqrt(view.weight) * (np.zeros(len(z)) if np.isnan(z[0]) else z.astype(np.float64)))
        for _round in range(min(self._channels, _SINGLED_OUT)):
            gains = np.zeros(self._channels)
            for z, (_, block, whitening) in zip(zs, self.views, strict=True):
                _add_gains(z, whitening.axes, block.channels, gains)
            worst = int(gains.argmax())
            blame[worst] += gains[worst]
            for z, (_, block, whitening) in zip(zs, self.views, strict=True):
                _correct(z, whitening.axes, block.channels, worst)
        for z, (_, block, _) in zip(zs, self.views, strict=True):
            blame += np.bincount(block.channels, z * z, self._channels)
        return blame


@summing
def _along(z: Float64, axis: Float64) -> float:
    total = 0.0
    for at in range(len(z)):
        total += z[at] * axis[at]
    return total


@compiled
def _add_gains(z: Float64, axes: Float64, channels: Int64, gains: Float64) -> None:
    for column in range(len(z)):
        gains[channels[column]] += _along(z, axes[column]) ** 2


@compiled
def _correct(z: Float64, axes: Float64, channels: Int64, channel: int) -> None:
    for column in np.flatnonzero(channels == channel):
        z -= _along(z, axes[column]) * axes[column]


@summing
def squared_length(values: Float32) -> np.float32:
    total = np.float32(0)
    for at in range(len(values)):
        total += values[at] * values[at]
    return total


@compiled
def _scaled(signals: Float32, scales: Float32, bias: Float32) -> Float32:
    z = np.empty(signals.shape, np.float32)
    for i in range(len(z)):
        for s in range(len(scales)):
            z[i, s] = signals[i, s] * scales[s] + bias[s]
    return z


@compiled
def _less_nearest(z: Float32, closeness: Float32, states: Float32) -> None:
    for i in range(len(z)):
        nearest, best = 0, closeness[i, 0]
        for state in range(1, len(states)):
            if closeness[i, state] > best:
                nearest, best = state, closeness[i, state]
        for s in range(states.shape[1]):
            z[i, s] -= states[nearest, s]


@summing
def _size(z: Float32, knee: np.float32) -> np.float32:
    total = np.float32(0)
    for s in range(len(z)):
        size = abs(z[s])
        total += size * size / (knee + size)
    return total


@compiled
def _sum_terms(z: Float32, weight: np.float32, knee: np.float32, out: Float32) -> None:
    """The zeros that pad z add nothing, and nor does a signal that is NaN."""
    for i in range(len(out)):
        size = _size(z[i], knee)
        out[i] = weight * knee * size if size == size else 0


def lstm_excess(spec: LstmExcess, error: Float32, faulty: Bool, reference: Float32) -> Float32:
    return _excess(
        error / np.float32(spec.edge), faulty, reference, np.float32(spec.weight), np.float32(spec.offset)
    )


@compiled
def _excess(
    error: Float32, faulty: Bool, reference: Float32, weight: np.float32, offset: np.float32
) -> Float32:
    out = np.zeros_like(error)
    for i in range(len(error)):
        if (
            error[i] > 1
            and not faulty[i].any()
            and squared_length(reference[i]) < reference.shape[1] * offset**2
        ):
            out[i] = weight * (error[i] - np.float32(1))
    return out


def remember(spec: Memory, distance: Float32, slots: Int32, flags: UInt8, state: Float32) -> Float32:
    """Mix each distance with its stream's memory, which is the last column of `state`."""
    return _remember(distance, slots, flags, state, *map(np.float32, (spec.rows, spec.share, spec.cap)))


@compiled
def _remember(
    distance: Float32, slots: Int32, flags: UInt8, state: Float32, rows: np.float32, share: np.float32, cap: np.float32
) -> Float32:  # fmt: skip
    out = np.empty_like(distance)
    for i in range(len(distance)):
        memory = np.float32(0) if flags[i] & (START | RESUMED) else state[slots[i], -1]
        memory += (min(distance[i], cap) - memory) / rows
        state[slots[i], -1] = memory
        out[i] = distance[i] + share * (memory - distance[i])
    return out
