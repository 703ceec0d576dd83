"""The rules about time for rows that are in order: which are repeated, and which follow a gap."""

from typing import Any

import numpy as np

from stream_detector.arrays import Float64
from stream_detector.engine.rows import RESET, SLOW, Table
from stream_detector.engine.status import Status
from stream_detector.inputs.cells.comparisons import FAILS, MATCHES
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.decision import GAP, LONG_GAP, RESUMED, START
from stream_detector.settings.base import TICKS

CLOCK = np.dtype(
    [
        ("time", "i8"),  # of the last row that had values
        ("digest", "u8"),  # of those
        ("repeat", "i8"),  # rows before the last with its time, plus REBASED each time the clock went back
        ("latest", "i8"),  # as `time`, but a row without values counts too
        ("blanks", "i8"),  # rows without values at that time
        ("marker", "i8"),
        ("pause", "i8"),  # the last spacing that was longer than the model's gap
        ("paused", "i8"),  # the time at which it ended
        ("off_rate", "u4"),  # a bit for each recent spacing: it was far from the model's
        ("spacings", "u1"),  # how many of those are known, up to RATE_ROWS
        ("slow", "?"),  # the last spacing was much longer than the history's
        ("started", "?"),
        ("running", "?"),  # false until the first row after the start or a reset is scored
        ("broken", "?"),  # a skipped row has cleared the window
    ],
    align=True,
)

RATE_ROWS = 16
REBASED = 2**32


@inlined
def digest_of(values: Float64) -> np.uint64:
    """Equal for equal values, whatever the bits of their NaNs.

    Each term is scrambled: in a weighted sum, the on/off signals 1, 0, 0, 1 could equal 0, 1, 1, 0.
    """
    total = np.uint64(0)
    for sensor in range(len(values)):
        value = values[sensor]
        bits = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
        bits += np.uint64(sensor + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        total += bits ^ (bits >> np.uint64(29))
    return total


@inlined
def _has_other_rate(clock: Any, share: float) -> bool:
    """Whether this share of the recent spacings, and at least four, are far from the model's."""
    off, bits = 0, np.int64(clock.off_rate)
    while bits:
        off, bits = off + 1, bits & (bits - 1)
    return off >= 4 and off >= share * clock.spacings


@inlined
def _is_gap(clock: Any, time: int, spacing: int, shortest: int, gap: int, other_rate: float) -> bool:
    """Note a spacing. A long one is no gap in a stream at another rate that has just paused about as long."""
    if spacing > 0:
        clock.spacings = min(clock.spacings + 1, RATE_ROWS)
        clock.off_rate = (clock.off_rate * 2 + (spacing < shortest or spacing > gap)) % 2**RATE_ROWS
    if spacing <= gap:
        return spacing < 0
    usual = spacing // 3 <= clock.pause and (time - spacing - clock.paused) // 4 <= gap
    clock.pause, clock.paused = spacing, time
    return not (usual and _has_other_rate(clock, other_rate))


@inlined
def _note_time(clock: Any, time: int) -> None:
    if time != clock.latest:
        clock.latest, clock.blanks = time, 0


@inlined
def _admit_blank(row: Any, clock: Any) -> None:
    """A row without values leaves `time` alone, so that many make a gap. It may still cause an alert."""
    if clock.started and row.time < clock.time:
        row.status = Status.LATE.value
    else:
        _note_time(clock, row.time)
        clock.blanks += 1
        row.repeat = -(clock.repeat // REBASED * REBASED + clock.blanks)


@inlined
def own_status(row: Any, values: Float64) -> int:
    """What the row's own content makes of it."""
    if row.match & FAILS:
        return Status.SKIPPED.value
    for value in values:
        if value == value:
            return Status.SCORED.value if row.match == MATCHES else Status.SKIPPED.value
    return Status.NO_VALUES.value


@compiled
def admit_records(rows: Table, values: Float64) -> None:
    for row in rows:
        row.status, row.flags = own_status(row, values[row.line]), START | GAP


@compiled
def admit(
    rows: Table,
    values: Float64,
    clocks: Table,
    timed: bool,
    shortest: int,
    slow: int,
    gap: int,
    long_gap: int,
    other_rate: float,
) -> None:
    """Set each row's status and flags. Without `timed`, a row's time is its number in its stream.

    Time falls only where the clock was set back, since late rows have been marked already.
    """
    for row in rows:
        if row.status != Status.SCORED.value:
            continue
        clock = clocks[row.slot]
        if not timed:
            row.time = clock.time + TICKS
        row.status = own_status(row, values[row.line])
        if row.status == Status.NO_VALUES.value and timed:
            _admit_blank(row, clock)
            continue
        digest = digest_of(values[row.line])
        spacing = row.time - clock.time if clock.started else 0
        if clock.started and spacing == 0:
            if digest == clock.digest:
                row.status = Status.DUPLICATE.value
                continue
            clock.repeat += 1
        else:
            clock.repeat = (clock.repeat // REBASED + (spacing < 0)) * REBASED
        clock.started, clock.time, clock.digest = True, row.time, digest
        row.repeat = clock.repeat
        _note_time(clock, row.time)
        if row.marker and row.marker != clock.marker:
            if clock.marker:
                row.flags, clock.running = RESET, False
            clock.marker = row.marker
        if row.status == Status.SKIPPED.value:
            clock.broken = True
        elif row.status == Status.SCORED.value:
            after_gap = _is_gap(clock, row.time, spacing, shortest, gap, other_rate)
            if spacing > slow and clock.slow:
                row.notes |= SLOW
            clock.slow = spacing > slow
            if not clock.running:
                row.flags |= START | GAP
            elif clock.broken:
                row.flags |= GAP | RESUMED
            elif after_gap:
                row.flags |= GAP | LONG_GAP * (spacing > long_gap)
            clock.running, clock.broken = True, False
