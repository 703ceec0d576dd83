"""Turns each row's readings into channels, as `model/score/channels.py` lays them out."""

from typing import Any

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int64, UInt8
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.model.file.schema import MAX_TEXT_CONTEXTS, Schema
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.channels import Layout
from stream_detector.model.score.decision import GAP, RESUMED, START

_TOTAL = np.dtype([("known", "?"), ("value", "f8"), ("time", "i8"), ("before_reset", "f8")], align=True)
"""A total's last reading, and the one before it last fell to nothing."""
_RUNNING = np.dtype([("known", "?"), ("skipped", "?"), ("time", "i8")], align=True)
"""A stream's last row, skipped or scored."""

_HUGE = 1e290  # differences of these stay finite


class ChannelMaker:
    def __init__(self, layout: Layout, schema: Schema, interval: int) -> None:
        spec = layout.spec
        self._layout, self._interval = layout, interval
        self._log_units = np.array([sensor.log_unit for sensor in spec.sensors], np.float64)
        self._falls = np.array([spec.sensors[at].falls for at in layout.totals], np.bool_)
        self._turns = np.array([spec.sensors[at].turn for at in layout.angles], np.float64)
        leaders = [spec.sensors[at].follows for at in layout.angles]
        self._leaders = np.array([-1 if leader is None else leader for leader in leaders], np.int64)
        self._categories = np.array([len(values) for values in schema.categories.values()], np.int64)
        self._scales = np.array(spec.coldness, np.float64)
        self.state: dict[str, np.dtype[Any]] = {}
        if not layout.plain:
            self.state = {
                "totals": np.dtype((_TOTAL, (len(layout.totals) or 1,))),
                "running": _RUNNING,
                "categories": np.dtype((np.uint8, (MAX_TEXT_CONTEXTS,))),  # each text context's last
                "coldness": np.dtype((np.float32, (len(spec.coldness) or 1,))),
            }

    def make(self, rows: Table, values: Float64, state: Any) -> tuple[Float64, Int64, Bool]:
        """The channels, each row's line in them, and (rows, totals) where a total's rise cannot be told.

        `state` has the arrays that `self.state` names.
        """
        layout, spec = self._layout, self._layout.spec
        if layout.plain:
            return values, np.ascontiguousarray(rows["line"]), np.zeros((len(rows), 0), np.bool_)
        channels = np.zeros((len(rows), len(layout.keys)))
        angles = layout.angles, self._turns, self._leaders
        sensors = layout.totals, self._falls, self._log_units, *angles, self._categories
        timing = self._interval, spec.stop, spec.reset_share, self._scales
        unknown = _make(
            rows,
            values,
            *sensors,
            *timing,
            state["totals"],
            state["running"],
            state["coldness"],
            state["categories"],
            channels,
        )
        if spec.age:
            channels[:, -1] = rows["time"] / self._interval
        return channels, np.arange(len(rows)), unknown


@inlined
def _rise(last: Any, value: float, time: int, interval: int, reset_share: float, broken: bool) -> float:
    """In one usual interval. NaN at the first reading, where the rows are `broken`, at a reset of the total, and
    where it leaps back from what was only a wrong reading.

    Rows of a burst may bear the time of their arrival, so a rise is measured over a good part of an interval.
    """
    value, rise, spacing = min(max(value, -_HUGE), _HUGE), np.nan, time - last.time
    if last.known and not broken and 0 <= 4 * spacing < interval:
        return rise
    far = reset_share * last.before_reset
    leaps_back = last.value < far <= value and value - last.value > far > 0
    if last.known and value < reset_share * last.value > 0:
        last.before_reset = last.value
    elif last.known and not broken and spacing > 0 and not leaps_back:
        rise = (value - last.value) * (interval / spacing)
    last.known, last.value, last.time = True, value, time
    return rise


@inlined
def _cool_or_warm(
    running: Any, row: Any, interval: int, stop: int, scales: Float64, coldness: Float32
) -> None:
    skipped, spacing = row.status == Status.SKIPPED.value, max(row.time - running.time, 0)
    if not running.known:
        coldness[:] = skipped
    else:
        intervals, towards = spacing / interval, np.float32(skipped or running.skipped or spacing > stop)
        for at in range(len(scales)):
            coldness[at] += (towards - coldness[at]) * intervals / (intervals + scales[at])
            coldness[at] = coldness[at] if coldness[at] > 1e-12 else 0
    running.known, running.skipped, running.time = True, skipped, row.time


@compiled
def _make(
    rows: Table, values: Float64, totals: Int64, falls: Bool, log_units: Float64,
    angles: Int64, turns: Float64, leaders: Int64, categories: Int64,
    interval: int, stop: int, reset_share: float, scales: Float64,
    last: Table, running: Table, coldness: Float32, last_categories: UInt8, channels: Float64,
) -> Bool:  # fmt: skip
    count, unknown = values.shape[1], np.zeros((len(rows), len(totals)), np.bool_)
    for i in range(len(rows)):
        row, out = rows[i], channels[i]
        due = row.status == Status.SCORED.value
        if len(scales) and (due or row.status == Status.SKIPPED.value):
            _cool_or_warm(running[row.slot], row, interval, stop, scales, coldness[row.slot])
        if not due:
            out[:count] = np.nan
            continue
        for s in range(count):
            out[s] = values[row.line, s]
        for at, s in enumerate(totals):
            if out[s] == out[s]:
                # In a gap the machine may have stood, and a meter that has dropped to 0 may be off. But a rare
                # count, which has a logarithm, is worth more than its exact rate.
                doubted = row.flags & GAP > 0 or (out[s] == 0 and last[row.slot, at].before_reset > 0)
                broken = row.flags & (START | RESUMED) > 0 or (doubted and not log_units[s])
                out[s] = _rise(last[row.slot, at], out[s], row.time, interval, reset_share, broken)
                out[s] = np.nan if falls[at] and out[s] > 0 else out[s]
                unknown[i, at] = out[s] != out[s]
        for s in range(count):
            if log_units[s]:
                out[s] = np.arcsinh(out[s] / log_units[s])
        for at, s in enumerate(angles):
            reading = out[s] - values[row.line, leaders[at]] if leaders[at] >= 0 else out[s]
            radians = reading % turns[at] * (2 * np.pi / turns[at])
            out[s], out[count + at] = np.cos(radians), np.sin(radians)
        first = count + len(angles)
        for at, size in enumerate(categories):
            category = row.context[at] if row.context[at] else last_categories[row.slot, at]
            last_categories[row.slot, at] = category if row.slot != NO_SLOT else 0
            if 0 < category <= size:
                out[first + category - 1] = 1
            first += size
        for at in range(len(scales)):
            out[first + at] = coldness[row.slot, at]
    return unknown
