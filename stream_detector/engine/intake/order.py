"""Puts each stream's rows in the order of their times, and the parts of one row together.

A stream's rows pass straight through until it shows that it needs more:

- After a row has come out of order, a row that leaves a hole waits in the stream's queue until the hole is filled,
  or until the stream has gone on for longer than its rows have been late.
- After two messages with one time have held different sensors, a row that lacks sensors waits for the rest, or for
  a later row.

Either ends after `_MEMORY` rows without cause. Only the arrival of a row releases others, so no clock is needed.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.arrays import Float64, Int64, UInt8
from stream_detector.engine.intake.late import (
    LATE_LAYOUT,
    REACH,
    Pace,
    add_gap,
    add_landmark,
    count_late,
    set_back,
    was_set_back,
)
from stream_detector.engine.intake.parts import absorb, is_complete, is_part_of, survey
from stream_detector.engine.rows import DOUBTED, UPLOADED, WAITED, Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import Streams
from stream_detector.inputs.cells.comparisons import FAILS
from stream_detector.model.jit import compiled, inlined

_MEMORY: Final = 256  # rows
_MOST_WAITING: Final = 4096  # rows or readings of one stream
_FOREIGN_PARTS: Final = 3  # fewer stay dead letters, and are too few to make a sensor count as missing
_DOUBT_AFTER_RETURN: Final = 16  # rows in which the score's smoothing forgets what may have been old rows

ORDER = np.dtype(
    [
        ("time", "i8"),  # of the last row that passed; for a reading, the start of its interval
        ("arrived", "i8"),  # the same, of the last row that arrived and was not late
        ("hole_end", "i8"),  # the time of the last row that passed with rows missing before it
        ("wait", "i8"),  # ticks for which a hole is waited for; 0 while rows come in order
        ("doubt_until", "i8"),  # the time that the stream had reached when its clock was set back
        ("holes", "u4"),  # a hash of the sensors that the last row to arrive lacked; 0 for none
        ("disordered", "u2"),  # rows until `wait` is forgotten
        ("in_parts", "u2"),  # rows until parts are no longer waited for
        ("doubted", "u2"),  # rows until the new clock is trusted
        ("blanks", "u1"),  # rows without values at the time of the last arrival, up to _FOREIGN_PARTS
        ("started", "?"),
    ],
    align=True,
)

ORDER_LAYOUT: Final = {"order": ORDER} | LATE_LAYOUT


class Ordered(NamedTuple):
    rows: Table  # ROW: one for each arrival, and one marked WAITED for each row that an arrival released
    values: Float64
    waiting: Table  # ROW: those still in a queue. `repeat` is the place in it.


def put_in_order(rows: Table, values: Float64, streams: Streams, pace: Pace) -> Ordered:
    """Each stream's rows are together, and those that were waiting come first, with an `index` of -1."""
    state = streams["order"], streams["past"], streams["landmarks"], streams["gaps"]
    sequence, turns, statuses, waiting, values = _order(rows, values, *state, pace)
    if len(sequence) == len(rows) and not len(waiting) and (turns == rows["index"]).all():
        rows["status"] = statuses
        return Ordered(rows, values, rows[:0])
    ordered, left = rows[sequence], rows[waiting]
    ordered["notes"] = np.where(statuses == ordered["status"], ordered["notes"], 0)
    ordered["notes"][ordered["index"] != turns] |= WAITED
    ordered["index"], ordered["status"], left["repeat"] = turns, statuses, np.arange(len(left))
    return Ordered(ordered, values, left)


@inlined
def _time_of(row: Any, pace: Pace) -> int:
    return int(row.time // pace.interval * pace.interval if pace.readings else row.time)


@inlined
def _longest_step(pace: Pace) -> int:
    """A longer spacing leaves room for another row."""
    return pace.interval * 3 // 2


@inlined
def _fingerprint(total: np.uint32, row: Any) -> int:
    """Sixteen bits that are never NO_PRINT."""
    mixed = (np.uint64(total) + np.uint64(row.time * 4099 + row.tag)) * np.uint64(0x9E3779B97F4A7C15)
    return max(int(np.int64(mixed >> np.uint64(48))), 1)


@inlined
def _is_blank(row: Any, missing: int, sensors: int, pace: Pace) -> bool:
    """Such a row does not move its stream on, so that many of them make a gap."""
    return bool(missing == sensors and not pace.readings and not row.match & FAILS)


@inlined
def _note_disorder(order: Any, lateness: int, pace: Pace) -> None:
    if 0 < lateness <= REACH * pace.interval:
        order.wait, order.disordered = max(order.wait, lateness + lateness // 2 + pace.interval), _MEMORY


@inlined
def _note_parts(order: Any, time: int, holes: np.uint32, missing: int, sensors: int, pace: Pace) -> None:
    """Signs of parts: different sensors missing with no advance in time, or several blank rows at a row's time."""
    step, blank = time - order.arrived, missing == sensors
    order.blanks = min(order.blanks * (abs(step) <= pace.together) + blank, _FOREIGN_PARTS)
    differs = missing > 0 and order.holes != 0 and holes != order.holes
    has_row = not blank or abs(time - order.time) <= pace.together
    if (differs and -REACH * pace.interval <= step <= pace.together) or (
        order.blanks == _FOREIGN_PARTS and has_row
    ):
        order.in_parts = _MEMORY
    elif not order.started and sensors <= 2 * missing < 2 * sensors:  # a first row may be a first part
        order.in_parts = max(order.in_parts, 1)
    order.holes = holes


@inlined
def _arrive(
    row: Any, values: Float64, order: Any, past: Any, landmarks: Table, gaps: Int64, pace: Pace
) -> tuple[bool, bool]:
    """Learn from a row, and give it another status if it is not to be queued.

    Returns whether it is blank, and whether it shows that the clock was set back.
    """
    time, sensors = _time_of(row, pace), len(values)
    total, holes, missing = survey(values[:1] if row.tag >= 0 else values)
    blank, fingerprint = _is_blank(row, missing, sensors, pace), _fingerprint(total, row)
    late = order.started and time < order.time
    if not pace.readings:
        _note_parts(order, time, holes, missing, sensors, pace)
    if blank and order.in_parts and order.started and abs(time - order.time) <= pace.together:
        row.status = Status.MERGED.value  # a part with none of the model's sensors, of a row that has passed
    elif blank and late:
        row.status = Status.LATE.value
    elif late:
        whole = not (pace.readings or (missing > 0 and order.in_parts > 0))
        uploaded = count_late(past, landmarks, gaps, time, fingerprint, whole, order.wait, pace)
        if was_set_back(past, landmarks, gaps, order.time, pace):
            set_back(past, landmarks, gaps, time)
        else:
            row.status, row.notes = Status.LATE.value, UPLOADED if uploaded else 0
            nearby = order.time - past.late_start <= REACH * pace.interval
            if nearby and (time < order.hole_end or not whole):  # waiting would have helped
                _note_disorder(order, max(order.time, order.arrived) - time, pace)
    if row.status != Status.SCORED.value:
        return blank, False
    if not blank:
        if time != order.arrived or past.landmarks == 0:
            add_landmark(past, landmarks, time, fingerprint)
        past.late_rows = 0
    order.arrived = time
    return blank, late


@inlined
def _find_part(row: Any, rows: Table, queue: Int64, values: Float64, pace: Pace) -> int:
    """The place in the queue of a row that this one is a part of, or -1."""
    place = len(queue) - 1
    while place >= 0 and not is_part_of(row, rows[queue[place]], values, pace.together):
        place -= 1
    return place


@inlined
def _insert(i: int, rows: Table, queue: Int64) -> None:
    """Put row i among the others by time. The queue's last place is free."""
    place = len(queue) - 1
    while place > 0 and rows[queue[place - 1]].time > rows[i].time:
        queue[place], place = queue[place - 1], place - 1
    queue[place] = i


@inlined
def _is_next(row: Any, values: Float64, order: Any, pace: Pace) -> bool:
    """Whether neither an earlier row nor another part is to be expected. Nothing is, across a long gap."""
    spacing, usual = _time_of(row, pace) - order.time, 0 if pace.readings else _longest_step(pace)
    follows_on = order.wait == 0 or spacing <= usual or spacing > 2 * REACH * pace.interval
    return bool(follows_on and (order.in_parts == 0 or is_complete(row, values)))


@inlined
def _move_on(row: Any, order: Any, past: Any, gaps: Int64, pace: Pace) -> None:
    """A row that has values passes."""
    time = _time_of(row, pace)
    if order.doubted:
        row.notes |= DOUBTED
    if order.started and time == order.time:
        return
    if order.started:
        add_gap(past, gaps, order.time, time, pace)
    if not order.started or time - order.time > _longest_step(pace):
        order.hole_end = time
    order.started, order.time = True, time
    if order.doubted:
        order.doubted = min(order.doubted - 1, _DOUBT_AFTER_RETURN if time > order.doubt_until else _MEMORY)
    if order.in_parts:
        order.in_parts -= 1
    if order.wait:
        order.disordered -= 1
        order.wait *= order.disordered > 0


@compiled
def _order(
    rows: Table, values: Float64, orders: Table, pasts: Table, landmarks: Table, gaps: Int64, pace: Pace
) -> tuple[Int64, Int64, UInt8, Int64, Float64]:
    """Returns for each output line its row, the `index` of the arrival that caused it and its status; then the
    rows that still wait, and the values, which are a copy if parts were joined.
    """
    n, sensors, copied = len(rows), values.shape[1], False
    sequence, turns = np.empty(2 * n, np.int64), np.empty(2 * n, np.int64)
    statuses = np.empty(2 * n, np.uint8)
    queue, waiting = np.empty(n, np.int64), np.empty(n, np.int64)
    count = left = head = tail = 0  # queue[head:tail] is this stream's, oldest first
    for i in range(n):
        row, slot = rows[i], rows[i].slot
        order, past, status = orders[slot], pasts[slot], row.status
        blank, went_back, part = False, False, -1
        if row.index >= 0 and status == Status.SCORED.value:
            blank, went_back = _arrive(row, values[row.line], order, past, landmarks[slot], gaps[slot], pace)
            status = row.status
            needs_queue = went_back or order.wait > 0 or order.in_parts > 0 or head < tail
            if status == Status.SCORED.value and not needs_queue:  # the usual row
                if not blank:
                    _move_on(row, order, past, gaps[slot], pace)
                sequence[count], turns[count], statuses[count] = i, row.index, status
                count += 1
                continue

        # 1. Join the row to a part that waits, or give it a place in the queue.
        queued = status == Status.SCORED.value
        if queued:
            if order.in_parts and row.index >= 0:
                part = _find_part(row, rows, queue[head:tail], values, pace)
            if part >= 0:
                if not copied:
                    values, copied = values.copy(), True
                absorb(row, rows[queue[head + part]], values)
                queue[head + part], order.in_parts = i, _MEMORY
            else:
                queue[tail], tail = i, tail + 1
                if tail - head > 1 and not went_back and row.index >= 0:
                    _insert(i, rows, queue[head:tail])

        # 2. Release the oldest rows, as far as the first that has reason to wait.
        if queued and row.index >= 0:
            if queue[tail - 1] != i:
                _note_disorder(order, _time_of(rows[queue[tail - 1]], pace) - _time_of(row, pace), pace)
            while head < tail:
                oldest, own = rows[queue[head]], queue[head] == i
                overdue = not own and _time_of(row, pace) - _time_of(oldest, pace) >= order.wait
                forced = went_back or overdue or tail - head > _MOST_WAITING
                if not (forced or _is_next(oldest, values, order, pace)):
                    break
                if own and went_back:
                    order.doubt_until, order.doubted = order.time, _MEMORY if pace.dated else 0
                if not _is_blank(oldest, survey(values[oldest.line])[2], sensors, pace):
                    _move_on(oldest, order, past, gaps[slot], pace)
                sequence[count], turns[count], statuses[count] = queue[head], row.index, status
                count, head, queued = count + 1, head + 1, queued and not own
            if queued:
                is_part = order.in_parts > 1 and not is_complete(row, values)
                status = Status.MERGED.value if is_part else Status.HELD.value

        # 3. A row that has not passed gets a line that says so.
        if status != Status.SCORED.value:
            sequence[count], turns[count], statuses[count] = i, row.index, status
            count += 1
        if i == n - 1 or rows[i + 1].slot != slot:
            while head < tail:
                waiting[left], left, head = queue[head], left + 1, head + 1
    return sequence[:count], turns[:count], statuses[:count], waiting[:left], values
