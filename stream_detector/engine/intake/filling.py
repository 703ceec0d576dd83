"""Gives a stream that is slower than the history the rows that it leaves out.

The score's windows, lags and smoothing count rows. At a quarter of the rate, a change of load would look four times
as sudden, and wear would be followed four times as slowly. So the score also gets rows on the straight line between
two that came. They move its state on, and have no line in the results and no say in the alert policy.
"""

from typing import Any, Final

import numpy as np

from stream_detector.arrays import Float64, Int64
from stream_detector.engine.intake.intake import Admitted
from stream_detector.engine.rows import FILLED_IN, SLOW, Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import Streams
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.model import Model

_MOST_STEPS: Final = 4  # a straight line says little of a longer stretch


def filling_layout(sensors: int) -> dict[str, np.dtype[Any]]:
    """A stream's last scored row, if it was SLOW. It is held only once such a row has come."""
    return {
        "slow": np.dtype([("time", "i8"), ("known", "?")], align=True),
        "slow_values": np.dtype((np.int64, (sensors,))),  # the bits of floats, since a snapshot refuses NaN
    }


def fill_in(model: Model, admitted: Admitted, streams: Streams) -> Admitted:
    rows, values, sources = admitted
    if "slow" not in streams and not (rows["notes"] & SLOW).any():
        return admitted
    streams.hold(filling_layout(len(model.schema.sensors)))
    usual, spans = max(model.manifest.timing.gap // 3, 1), model.sensors.high - model.sensors.low
    spans[model.channels.totals] = np.inf
    state = streams["slow"], streams["slow_values"].view(np.float64)
    before, times, between = _between(rows, values, *state, usual, spans)
    if not len(before):
        return admitted
    new = rows[before]
    new["time"], new["line"] = times, np.arange(len(values), len(values) + len(new))
    new["notes"], new["problem"] = FILLED_IN, 0
    return Admitted(np.insert(rows, before, new), np.concatenate([values, between]), sources)


@inlined
def _part_way(old: float, new: float, step: int, steps: int, span: float) -> float:
    """A value that jumps stays as it was: an angle that wraps, a switch, a spike.

    A total has no span, and no value where it starts again.
    """
    change = abs(new - old)
    if change != change:
        return new
    if span == np.inf and new < old:
        return np.nan
    jumps = change > span / 2 or (change < steps and old == np.floor(old) and new == np.floor(new))
    return old if jumps else old + (new - old) * step / steps


@compiled
def _between(
    rows: Table, values: Float64, lasts: Table, last_values: Float64, usual: int, spans: Float64
) -> tuple[Int64, Int64, Float64]:
    """For each new row: the row that it goes before, its time and its values."""
    room = count = 0
    for row in rows:
        room += (_MOST_STEPS - 1) * (row.notes & SLOW > 0)
    before, times, between = np.empty(room, np.int64), np.empty(room, np.int64), np.empty((room, len(spans)))
    for i in range(len(rows)):
        row, last = rows[i], lasts[rows[i].slot]
        if row.status != Status.SCORED.value:
            continue
        slow, spacing = row.notes & SLOW > 0, row.time - last.time
        steps = (
            min((spacing + usual // 2) // usual, _MOST_STEPS) if slow and last.known and not row.flags else 1
        )
        for step in range(1, steps):
            before[count], times[count] = i, last.time + spacing // steps * step
            for s in range(len(spans)):
                between[count, s] = _part_way(
                    last_values[row.slot, s], values[row.line, s], step, steps, spans[s]
                )
            count += 1
        last.time, last.known = row.time, slow
        for s in range(len(spans) if slow else 0):
            last_values[row.slot, s] = values[row.line, s]
    return before[:count], times[:count], between[:count]
