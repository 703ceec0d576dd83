"""Assembles readings into rows on the model's interval: for one tag a row, and for `--resample`.

An interval's row holds the mean of each sensor's readings, or else its last reading if that is recent enough.
It is complete when a later interval's first reading arrives, and takes that reading's place in the batch.
"""

from typing import Any

import numpy as np

from stream_detector.arrays import Float64
from stream_detector.engine.intake.clock import digest_of
from stream_detector.engine.rows import WHOLE_ROW, Table
from stream_detector.engine.status import Status
from stream_detector.inputs.cells.comparisons import FAILS, MATCHES
from stream_detector.model.file.timing import Timing
from stream_detector.model.jit import compiled, inlined

INTERVAL = np.dtype(
    [("time", "i8"), ("digest", "u8"), ("marker", "i8"), ("match", "u1"), ("label", "?"), ("started", "?")],
    align=True,
)
"""A stream's open interval. Its `time` is the interval's start, and its `digest` the last reading's."""

TAG = np.dtype([("total", "f8"), ("count", "i8"), ("last", "f8"), ("time", "i8"), ("known", "?")], align=True)
"""A sensor's readings in that interval, and its newest reading."""

_HUGE = 1e290  # sums of these stay finite


def assembly_layout(sensors: int) -> dict[str, np.dtype[Any]]:
    """The state of a stream. It is held only once readings have come."""
    return {"interval": INTERVAL, "tags": np.dtype((TAG, (sensors,)))}


def wrapping(timing: Timing, sensors: int) -> Float64:
    """(sensors, 2) each angle's full turn and the lowest that it reads; zeros for any other sensor."""
    wraps = {angle.sensor: (angle.turn, -angle.turn / 2 * angle.signed) for angle in timing.angles}
    return np.array([wraps.get(sensor, (0, 0)) for sensor in range(sensors)], np.float64)


@inlined
def _close(interval: Any, tags: Table, max_age: int, wraps: Float64, out: Float64) -> None:
    for sensor in range(len(tags)):
        tag = tags[sensor]
        if tag.count:
            mean, turn, lowest = tag.total / tag.count, wraps[sensor, 0], wraps[sensor, 1]
            out[sensor] = (mean - lowest) % turn + lowest if turn else mean
        else:
            out[sensor] = tag.last if tag.known and 0 <= interval.time - tag.time <= max_age else np.nan
        tag.total, tag.count = 0.0, 0


@inlined
def _add(tag: Any, value: float, time: int, turn: float) -> None:
    """An angle is added on the turn that is nearest to the mean so far."""
    if value != value:
        tag.known = False
        return
    value = min(max(value, -_HUGE), _HUGE)
    turns = turn * np.rint((tag.total / tag.count - value) / turn) if turn and tag.count else 0.0
    tag.total, tag.count = tag.total + (value + turns), tag.count + 1
    if tag.count == 1 or time >= tag.time:
        tag.last, tag.time, tag.known = value, time, True


@compiled
def assemble(
    rows: Table,  # (n,) ROW
    values: Float64,  # (n, sensors), or (n, 1) if every row is a single reading
    intervals: Table,  # (streams,) INTERVAL
    tags: Table,  # (streams, sensors) TAG
    length: int,
    max_age: int,
    wraps: Float64,  # from `wrapping`
) -> Float64:
    """Returns the completed rows' values. The readings that completed them now stand for them."""
    out, count = np.empty((min(len(rows), 256), tags.shape[1])), 0
    for row in rows:
        if row.status != Status.SCORED.value:
            continue
        first, width = (0, values.shape[1]) if row.tag == WHOLE_ROW else (row.tag, 1)
        interval, reading, time = intervals[row.slot], values[row.line, :width], row.time
        start, digest = time // length * length, digest_of(reading) + np.uint64(time * 4099 + first)
        if interval.started and digest == interval.digest:
            row.status = Status.DUPLICATE.value
            continue
        marker, match, label = row.marker, row.match, row.label
        if interval.started and start != interval.time:
            if count == len(out):
                out = np.concatenate((out, np.empty_like(out)))
            _close(interval, tags[row.slot], max_age, wraps, out[count])
            row.line, row.time, count = count, interval.time, count + 1
            row.marker, row.match, row.label = interval.marker, interval.match, interval.label
        else:
            row.status = Status.MERGED.value
        if not interval.started or start != interval.time:
            interval.marker, interval.match, interval.label = 0, FAILS, False
        interval.started, interval.time, interval.digest = True, start, digest
        interval.marker, interval.label = marker if marker else interval.marker, interval.label or label
        if match == MATCHES:
            interval.match = MATCHES
            for sensor in range(len(reading)):
                _add(tags[row.slot, first + sensor], reading[sensor], time, wraps[first + sensor, 0])
    return out[:count]
