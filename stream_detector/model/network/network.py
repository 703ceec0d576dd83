"""The autoencoder as serving sees it: a list of layers, and their weights packed for the kernel."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Float32, Int64
from stream_detector.model.file.container import stored
from stream_detector.model.file.schema import MAX_SENSORS, Part
from stream_detector.model.network.activations import NAMES
from stream_detector.model.network.kernel import CONV, DENSE, LSTM, PANEL, STAGE, TILE, project, reconstruct
from stream_detector.model.network.vector import LANES, ROWS

MAX_LOOKBACK = 1000


class Layer(Part):
    """One layer, with the weights `network/<index>/kernel`, `bias` and `recurrent` in Keras's shapes.

    A dense layer works on each step. A convolution is causal. An LSTM without `sequences` repeats its last step.
    """

    kind: Literal["dense", "lstm", "conv"]
    units: int = Field(ge=1, le=MAX_SENSORS)
    activation: Literal["linear", "tanh", "relu", "selu"] = "linear"
    sequences: bool = True
    taps: int = Field(1, ge=1, le=32)


class Network:
    """Reconstructs windows. A larger error means a window less like those it was trained on."""

    def __init__(
        self, layers: Sequence[Layer], arrays: Mapping[str, Any], sensors: int, lookback: int
    ) -> None:
        if layers[-1] != Layer(kind="dense", units=sensors):
            raise ValueError("the last layer must be a linear dense layer with a unit a sensor")
        self._sensors, self._lookback = sensors, lookback
        self._stages, self._weights = _pack(layers, arrays, sensors)
        self._per_thread = _scratch_holder(self._stages.tobytes(), lookback)

    def run(self, rows: Float32, ends: Int64) -> tuple[Float32, Float32]:
        """For the windows of `rows` (m, sensors) whose last rows are `ends` (n,): the mean squared error (n,),
        and the last row less its reconstruction (n, sensors). Overlapping windows are quickest in order.
        """
        if rows.shape[1] != self._sensors or (
            len(ends) and not self._lookback - 1 <= ends.min() <= ends.max() < len(rows)
        ):
            raise ValueError("the windows do not lie within the rows")
        if not hasattr(self._per_thread, "scratch"):
            size = TILE * self._lookback * int(self._stages["columns"].max())
            self._per_thread.scratch = _aligned_zeros(4 * size).reshape(4, size)
        errors = np.empty(len(ends), np.float32)
        residuals = np.empty((len(ends), self._sensors), np.float32)
        scratch = self._per_thread.scratch
        reconstruct(rows, ends, self._lookback, self._stages, self._weights, scratch, errors, residuals)
        return errors, residuals


class Affine:
    """`rows @ kernel + bias`. Unlike BLAS, it gives a row the same bits in any batch."""

    def __init__(self, kernel: Float32, bias: Float32 | None = None) -> None:
        self._inputs, self._units = kernel.shape
        arrays = {
            "network/0/kernel": kernel.astype(np.float32),
            "network/0/bias": np.zeros(self._units, np.float32) if bias is None else bias.astype(np.float32),
        }
        (self._stage,), self._weights = _pack([Layer(kind="dense", units=self._units)], arrays, self._inputs)
        self._columns = int(self._stage["columns"])

    def __call__(self, rows: Float32) -> Float32:
        """(n, inputs) to (n, units and then zeros), in C order."""
        count = len(rows)
        if rows.shape[1] != self._inputs:
            raise ValueError("the rows do not fit the kernel")
        if count < ROWS or rows.dtype != np.float32 or rows.strides[1] != 4:
            rows, given = np.zeros((max(count, ROWS), self._inputs), np.float32), rows
            rows[:count] = given
        out = np.empty((len(rows), self._columns), np.float32)
        project(rows, count, rows.strides[0] // 4, self._stage, self._weights, out.ravel())
        return out[:count]


@lru_cache(64)
def _scratch_holder(_stages: bytes, _lookback: int) -> threading.local:
    """Networks of one shape share their scratch space, so that it stays in the processor's cache."""
    return threading.local()


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _aligned_zeros(size: int) -> Float32:
    """Starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]


def _widen(matrix: Float32, multiple: int) -> Float32:
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, -matrix.shape[-1] % multiple)])


def _panels(matrix: Float32) -> Float32:
    return matrix.reshape(len(matrix), -1, PANEL).transpose(1, 0, 2).ravel()


def _gate_columns(matrix: Float32) -> Float32:
    """From Keras's gates side by side, to the four gates of LANES units at a time."""
    halved = np.array([[0.5], [0.5], [1], [0.5]], np.float32)
    gates = _widen(matrix.reshape(len(matrix), 4, -1) * halved, LANES)
    return gates.reshape(len(matrix), 4, -1, LANES).transpose(0, 2, 1, 3).reshape(len(matrix), -1)


def _columns(layer: Layer, arrays: Mapping[str, Any], name: str, inputs: int) -> tuple[Float32, ...]:
    """The bias (1, columns), the kernel (inputs, columns) and, of an LSTM, the recurrent kernel."""
    units = 4 * layer.units if layer.kind == "lstm" else layer.units
    shape = (layer.taps, inputs, units) if layer.kind == "conv" else (inputs, units)
    bias, kernel = stored(arrays, f"{name}/bias", (units,))[None], stored(arrays, f"{name}/kernel", shape)
    if layer.kind == "lstm":
        recurrent = stored(arrays, f"{name}/recurrent", (layer.units, units))
        return tuple(_gate_columns(matrix) for matrix in (bias, kernel, recurrent))
    if layer.kind == "conv":
        kernel = np.hstack(list(_widen(kernel[::-1], LANES)))
    kernel = _widen(kernel, PANEL)
    return _widen(bias, kernel.shape[1]), kernel


def _pack(layers: Sequence[Layer], arrays: Mapping[str, Any], inputs: int) -> tuple[Any, Float32]:
    stages, parts = np.zeros(len(layers), STAGE), list[Float32]()
    for index, layer in enumerate(layers):
        bias, kernel, *recurrent = _columns(layer, arrays, f"network/{index}", inputs)
        start = sum(part.size for part in parts)
        stages[index] = (
            {"dense": DENSE, "lstm": LSTM, "conv": CONV}[layer.kind],
            NAMES.index(layer.activation),
            inputs,
            layer.units,
            _round_up(layer.units, LANES),
            kernel.shape[1],
            layer.taps if layer.kind == "conv" else 1,
            layer.sequences,
            start,
            start + bias.size + kernel.size,
        )
        parts += [bias.ravel(), *map(_panels, (kernel, *recurrent))]
        inputs = layer.units
    return stages, np.concatenate(parts, out=_aligned_zeros(sum(part.size for part in parts)))
