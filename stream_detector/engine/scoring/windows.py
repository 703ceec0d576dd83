"""Scales rows, bridges missing values, and lays out each row's lookback window."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.engine.rows import FILLED_IN, RESET, Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.model.file.sensors import CLIP, NEVER, Sensors
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.decision import GAP, START

Counts = NDArray[np.uint16]


class Windows(NamedTuple):
    """The rows that get a score. The window of row i is `table[ends[i] - lookback + 1 : ends[i] + 1]`."""

    table: Float32  # (m, channels), scaled: each stream's buffered rows, then its new ones
    scored: Int64  # (k,) which of the given rows these are
    ends: Int64  # (k,)
    full: Bool  # (k,) the window is full, and spans no gap
    faulty: Bool  # (k, channels) the sensor is stuck or missing
    unread: Bool  # (k, channels) it has had no value since the stream started, and stands at its centre
    missing: Int64  # (channels,) how many values were missing
    faults: Int64  # (f, 3) a row, a sensor, and 1 if it became stuck or missing there or 0 if it recovered


class WindowMaker:
    """scaled = (channel - centre) / scale. Only the first channels, which are sensors, can be stuck or missing."""

    def __init__(self, centre: Float64, scale: Float64, sensors: Sensors | None, lookback: int) -> None:
        channels, self._scaler, self._lookback = len(centre), (centre, 1 / scale), lookback
        self._limits = np.full((2, channels), NEVER, np.uint16)
        if sensors:
            self._limits[:, : len(sensors.centre)] = sensors.still_limit, sensors.absent_limit
        self.state: dict[str, np.dtype[Any]] = {
            "buffer": np.dtype((np.float32, (max(lookback - 1, 1), channels))),  # the last rows, oldest first
            "filled": np.dtype(np.uint16),  # how many of those belong to the next window
            "still": np.dtype((np.uint16, (channels,))),  # rows since each channel changed
            "absent": np.dtype((np.uint16, (channels,))),  # rows since it had a value
        }

    def make(self, rows: Table, values: Float64, lines: Int64, state: Any) -> Windows:
        """Take rows from `Intake` with their `lines` in `values`, and mark those that are WARMING or BRIDGED.

        `state` has the arrays that `self.state` names.
        """
        limits = self._limits[0], self._limits[1]
        arrays = state["buffer"], state["filled"], state["still"], state["absent"]
        return Windows(*_build(rows, values, lines, *self._scaler, *limits, self._lookback, *arrays))


@inlined
def _copy(source: Float32, target: Float32) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@inlined
def _scale(
    values: Float64, centre: Float64, factor: Float64, before: Float32, out: Float32, missing: Int64
) -> bool:
    """Returns whether a value was missing, and so was taken from the row before."""
    count = 0
    for s in range(len(values)):
        scaled, held = (values[s] - centre[s]) * factor[s], before[s]
        lacks = scaled != scaled
        out[s] = held if lacks else np.float32(min(max(scaled, -CLIP), CLIP))
        missing[s] += lacks
        count += lacks
    return count > 0


@inlined
def _is_faulty(
    still: np.uint16, absent: np.uint16, still_limit: np.uint16, absent_limit: np.uint16
) -> np.bool_:
    return (still >= still_limit) | (absent >= absent_limit)


@inlined
def _watch(
    values: Float64, before: Float32, now: Float32, still: Counts, absent: Counts,
    still_limit: Counts, absent_limit: Counts, faulty: Bool, changes: Bool,
) -> bool:  # fmt: skip
    """Advance each sensor's counts. Returns whether any became faulty or recovered, and marks which."""
    changed = False
    for s in range(len(values)):
        was = _is_faulty(still[s], absent[s], still_limit[s], absent_limit[s])
        stiller = np.uint16(min(np.int32(still[s] + 1), np.int32(NEVER - 1)) * (now[s] == before[s]))
        longer = np.uint16(min(np.int32(absent[s] + 1), np.int32(NEVER - 1)) * (values[s] != values[s]))
        now_faulty = _is_faulty(stiller, longer, still_limit[s], absent_limit[s])
        change = was != now_faulty
        still[s], absent[s], faulty[s], changes[s] = stiller, longer, now_faulty, change
        changed |= change
    return changed


@compiled
def _build(
    rows: Table, values: Float64, lines: Int64, centre: Float64, factor: Float64,
    still_limit: Counts, absent_limit: Counts, lookback: int,
    buffer: Float32, filled: Counts, still: Counts, absent: Counts,
) -> tuple[Float32, Int64, Int64, Bool, Bool, Bool, Int64, Int64]:  # fmt: skip
    n, kept, sensors = len(rows), buffer.shape[1], len(centre)
    runs = 0
    for i in range(n):
        runs += i == 0 or rows[i].slot != rows[i - 1].slot
    table = np.empty((n + runs * kept, sensors), np.float32)
    flat, saved = table.reshape(-1), buffer.reshape(len(buffer), -1)
    scored, ends, full = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    missing, changes = np.zeros(sensors, np.int64), np.empty(sensors, np.bool_)
    faulty, unread = np.zeros((n, sensors), np.bool_), np.zeros((n, sensors), np.bool_)
    centred, faults = np.zeros(sensors, np.float32), [0][:0]
    count = top = 0
    for i in range(n):
        row = rows[i]
        slot, due = row.slot, row.status == Status.SCORED.value
        if i == 0 or slot != rows[i - 1].slot:
            _copy(saved[slot], flat[top * sensors :])
            top += kept
        if slot != NO_SLOT and (row.flags or row.status == Status.SKIPPED.value):
            filled[slot] = 0
            if row.flags & (START | RESET) or not row.flags & GAP:
                # Its episodes are closed, so a fault that lasts must fire anew.
                still[slot], absent[slot] = 0, 0
        if due or row.status == Status.NO_VALUES.value:
            before = centred if row.flags & START else table[top - 1]
            bridged = _scale(values[lines[i]], centre, factor, before, table[top], missing)
            if row.notes & FILLED_IN:  # no sensor sent it, so it says nothing of them
                for s in range(sensors):
                    faulty[count, s] = _is_faulty(
                        still[slot, s], absent[slot, s], still_limit[s], absent_limit[s]
                    )
            elif slot != NO_SLOT and (due or filled[slot]):
                counts = still[slot], absent[slot], still_limit, absent_limit
                if _watch(values[lines[i]], before, table[top], *counts, faulty[count], changes):
                    for s in range(sensors):
                        if changes[s]:
                            faults.extend([i, s, int(faulty[count, s])])
            if due:
                for s in range(sensors if bridged else 0):
                    unread[count, s] = table[top, s] == 0 and np.isnan(values[lines[i], s])
                scored[count], ends[count], full[count] = i, top, filled[slot] >= lookback - 1
                if not full[count]:
                    row.status = Status.WARMING.value
                elif bridged:
                    row.status = Status.BRIDGED.value
                filled[slot] = min(filled[slot] + (slot != NO_SLOT), kept)
                count, top = count + 1, top + 1
        if slot != NO_SLOT and (i == n - 1 or slot != rows[i + 1].slot):
            _copy(flat[(top - kept) * sensors : top * sensors], saved[slot])
    changed = np.array(faults).reshape(-1, 3)
    marks = full[:count], faulty[:count], unread[:count]
    return table[:top], scored[:count], ends[:count], *marks, missing, changed
