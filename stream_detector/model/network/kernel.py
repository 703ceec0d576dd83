"""The fused network kernel: windows in, reconstruction errors out.

Windows pass through all layers a tile at a time. Between layers a tile is a flat table of rows, in which step t
of window w is row `first[w] + t * step`. Each layer starts by projecting every row of that table once, so
windows that overlap share that work, and so do the steps of a repeated vector, whose `step` is 0.
"""

from typing import Any

import numpy as np

from stream_detector.arrays import Float32, Int64
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.network.activations import activate, sigmoid_of_double
from stream_detector.model.network.vector import LANES, ROWS, Block, filled, fma, gather, load, spread, store

TILE = 48
PANEL = 4 * LANES
"""Weights are packed in panels of this many columns: for an LSTM, the four gates of LANES units."""

DENSE, LSTM, CONV = range(3)

STAGE = np.dtype(
    [
        ("kind", "i8"),
        ("activation", "i8"),
        ("inputs", "i8"),
        ("units", "i8"),
        ("width", "i8"),  # floats in an output row, padding included
        ("columns", "i8"),  # floats in a projected row, a multiple of PANEL
        ("taps", "i8"),
        ("sequences", "i8"),  # 0 if only the last step goes on
        ("kernel", "i8"),  # where in the weights: the bias, then the panels
        ("recurrent", "i8"),
    ]
)


@inlined
def _accumulate(
    sums: tuple[Block, ...], rows: Float32, at: int, stride: int, inputs: int, weights: Float32, panel: int
) -> tuple[Block, ...]:
    """sums + rows @ panel, for ROWS rows, always added up in the same order."""
    a, b, c, d = sums
    for k in range(inputs):
        x = spread(rows, at + k, stride)
        w = panel + k * PANEL
        a = fma(x, load(weights, w, 0), a)
        b = fma(x, load(weights, w + LANES, 0), b)
        c = fma(x, load(weights, w + 2 * LANES, 0), c)
        d = fma(x, load(weights, w + 3 * LANES, 0), d)
    return a, b, c, d


@compiled
def project(rows: Float32, count: int, stride: int, stage: Any, weights: Float32, out: Float32) -> None:
    """out = rows @ kernel + bias. Both tables have room for at least ROWS rows."""
    for column in range(0, stage.columns, PANEL):
        b = stage.kernel + column
        panel = stage.kernel + stage.columns + column * stage.inputs
        for start in range(0, count, ROWS):
            row = max(min(start, count - ROWS), 0)  # the last few overlap those before
            bias = (
                load(weights, b, 0),
                load(weights, b + LANES, 0),
                load(weights, b + 2 * LANES, 0),
                load(weights, b + 3 * LANES, 0),
            )
            sums = _accumulate(bias, rows, row * stride, stride, stage.inputs, weights, panel)
            at = row * stage.columns + column
            store(out, at, stage.columns, sums[0])
            store(out, at + LANES, stage.columns, sums[1])
            store(out, at + 2 * LANES, stage.columns, sums[2])
            store(out, at + 3 * LANES, stage.columns, sums[3])


@inlined
def _dense(projected: Float32, count: int, stage: Any, out: Float32) -> None:
    for row in range(0, count, ROWS):
        for unit in range(0, stage.width, LANES):
            x = load(projected, row * stage.columns + unit, stage.columns)
            store(out, row * stage.width + unit, stage.width, activate(x, stage.activation))


@inlined
def _lstm(
    projected: Float32, first: Int64, step: int, windows: int, lookback: int,
    stage: Any, weights: Float32, cells: Float32, out: Float32,
) -> None:  # fmt: skip
    width, columns = stage.width, stage.columns
    for t in range(lookback):
        for unit in range(0, width, LANES):
            at = t * step * columns + 4 * unit
            panel = stage.recurrent + 4 * unit * stage.units
            for w in range(0, windows, ROWS):
                gates = (
                    gather(projected, at, columns, first, w),
                    gather(projected, at + LANES, columns, first, w),
                    gather(projected, at + 2 * LANES, columns, first, w),
                    gather(projected, at + 3 * LANES, columns, first, w),
                )
                before = ((t - 1) * windows + w) * width
                i, f, g, o = _accumulate(gates, out, before, width, stage.units if t else 0, weights, panel)
                c = sigmoid_of_double(i) * activate(g, stage.activation)
                if t:
                    c = fma(sigmoid_of_double(f), load(cells, w * width + unit, width), c)
                h = sigmoid_of_double(o) * activate(c, stage.activation)
                store(cells, w * width + unit, width, c)
                store(out, (t * windows + w) * width + unit, width, h)


@inlined
def _conv(
    projected: Float32, first: Int64, step: int, windows: int, lookback: int, stage: Any, out: Float32
) -> None:
    """Causal. A projected row holds its part of the output at each lag, side by side."""
    for t in range(lookback):
        for w in range(0, windows, ROWS):
            for unit in range(0, stage.width, LANES):
                x = filled(0.0)
                for lag in range(min(stage.taps, t + 1)):
                    at = (t - lag) * step * stage.columns + lag * stage.width + unit
                    x = x + gather(projected, at, stage.columns, first, w)
                store(out, (t * windows + w) * stage.width + unit, stage.width, activate(x, stage.activation))


@inlined
def _copy_tile(rows: Float32, ends: Int64, lookback: int, width: int, table: Float32, first: Int64) -> int:
    """Copy each row of the tile's windows once, and note where each window starts. Returns the count."""
    count, copied = 0, -1
    for w in range(len(ends)):
        start = ends[w] - lookback + 1
        for row in range(copied + 1 if start <= copied <= ends[w] else start, ends[w] + 1):
            source, target = rows[row], table[count * width :]
            for sensor in range(len(source)):
                target[sensor] = source[sensor]
            count += 1
        copied = ends[w]
        first[w] = count - lookback
    first[len(ends) :] = 0
    return count


@inlined
def _compare(
    table: Float32, starts: Int64, width: int, rebuilt: Float32, first: Int64, step: int, columns: int,
    windows: int, lookback: int, squares: Float32, last: Float32,
) -> None:  # fmt: skip
    """Per window and sensor: the sum of squared residuals, and the last row's residual."""
    for w in range(0, windows, ROWS):
        for sensor in range(0, width, LANES):
            total = residual = filled(0.0)
            for t in range(lookback):
                actual = gather(table, t * width + sensor, width, starts, w)
                residual = actual - gather(rebuilt, t * step * columns + sensor, columns, first, w)
                total = fma(residual, residual, total)
            store(squares, w * width + sensor, width, total)
            store(last, w * width + sensor, width, residual)


@inlined
def _write_tile(
    squares: Float32, last: Float32, width: int, lookback: int, errors: Float32, residuals: Float32
) -> None:
    sensors = residuals.shape[1]
    for w in range(len(errors)):
        source, target, terms = last[w * width :], residuals[w], squares[w * width :]
        for sensor in range(sensors):
            target[sensor] = source[sensor]
        a = b = c = d = np.float32(0)
        for s in range(0, sensors, 4):  # the padding is zero
            a, b, c, d = a + terms[s], b + terms[s + 1], c + terms[s + 2], d + terms[s + 3]
        errors[w] = ((a + b) + (c + d)) / (lookback * sensors)


@compiled
def reconstruct(
    rows: Float32,  # (m, sensors), scaled
    ends: Int64,  # (n,) each window's last row
    lookback: int,
    stages: Any,  # (layers,) STAGE; the last is a linear dense layer
    weights: Float32,
    scratch: Float32,  # (4, TILE * lookback * the widest row), zeros at first
    errors: Float32,  # (n,) out: mean squared error
    residuals: Float32,  # (n, sensors) out: the last row less its reconstruction
) -> None:
    table, projected, hidden, cells = scratch[0], scratch[1], scratch[2], scratch[3]
    starts, in_order = np.empty(TILE, np.int64), np.arange(TILE)
    padded = stages[-1].width
    for begin in range(0, len(ends), TILE):
        end = min(begin + TILE, len(ends))
        windows = -((begin - end) // ROWS) * ROWS
        count = _copy_tile(rows, ends[begin:end], lookback, padded, table, starts)
        source, width, first, step = table, padded, starts, 1
        for stage in stages[:-1]:
            project(source, count, width, stage, weights, projected)
            source, width = hidden, stage.width
            if stage.kind == DENSE:
                _dense(projected, count, stage, hidden)
                continue
            if stage.kind == LSTM:
                _lstm(projected, first, step, windows, lookback, stage, weights, cells, hidden)
            else:
                _conv(projected, first, step, windows, lookback, stage, hidden)
            count, first, step = windows * lookback, in_order, windows
            if not stage.sequences:
                source, count, step = hidden[(lookback - 1) * windows * width :], windows, 0
        project(source, count, width, stages[-1], weights, projected)
        columns = stages[-1].columns
        _compare(table, starts, padded, projected, first, step, columns, windows, lookback, cells, hidden)
        _write_tile(cells, hidden, padded, lookback, errors[begin:end], residuals[begin:end])
