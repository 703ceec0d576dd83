"""The rules about time: which rows are late, repeated, after a gap or at the wrong rate."""

from typing import Any

import numpy as np

from stream_detector.arrays import Float64
from stream_detector.engine.rows import FAILS, MATCHES, RESET, Table
from stream_detector.engine.status import Status
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.decision import GAP, RESUMED, START
from stream_detector.settings.base import TICKS

ORDER_FIELDS = [
    ("started", "?"),
    ("time", "i8"),  # of the last row that was in order
    ("digest", "u8"),  # of its values
    ("late_rows", "i8"),  # consecutive late rows that advance among themselves
    ("late_time", "i8"),
    ("late_digest", "u8"),
]

CLOCK = np.dtype(
    [
        *ORDER_FIELDS,
        ("repeat", "i8"),  # rows before the last with its time, plus REBASED each time the clock went back
        ("latest", "i8"),  # as `time`, but a row without values counts too
        ("blanks", "i8"),  # rows without values at that time
        ("marker", "i8"),
        ("spacings", "u1"),  # how many are known, up to RATE_ROWS
        ("off_rate", "u4"),  # a bit for each of those: it was far from the model's
        ("running", "?"),  # false until the first row after the start or a reset is scored
        ("broken", "?"),  # an unscored row has cleared the window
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
def stays_late(clock: Any, time: int, digest: np.uint64, patience: int) -> bool:
    """Count a late row. The one that makes `patience` advancing rows shows that the clock was set back."""
    if clock.late_rows == 0 or time < clock.late_time:
        clock.late_rows = 1
    elif time > clock.late_time or digest != clock.late_digest:
        clock.late_rows += 1
    clock.late_time, clock.late_digest = time, digest
    return bool(clock.late_rows < patience)


@inlined
def _has_wrong_rate(clock: Any, spacing: int, shortest: int, gap: int) -> bool:
    """Whether three quarters of the recent spacings, and at least four, are far from the model's."""
    if spacing > 0:
        clock.spacings = min(clock.spacings + 1, RATE_ROWS)
        clock.off_rate = (clock.off_rate * 2 + (spacing < shortest or spacing > gap)) % 2**RATE_ROWS
    off, bits = 0, np.int64(clock.off_rate)
    while bits:
        off, bits = off + 1, bits & (bits - 1)
    return off >= 4 and 4 * off >= 3 * clock.spacings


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
    if row.match == FAILS:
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
    rows: Table, values: Float64, clocks: Table, timed: bool, patience: int, shortest: int, gap: int
) -> None:
    """Set each row's status and flags. Without `timed`, a row's time is its number in its stream."""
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
        if spacing < 0 and stays_late(clock, row.time, digest, patience):
            row.status = Status.LATE.value
            continue
        if clock.started and spacing == 0:
            if digest == clock.digest:
                row.status = Status.DUPLICATE.value
                continue
            clock.repeat += 1
        else:
            clock.repeat = (clock.repeat // REBASED + (spacing < 0)) * REBASED
        clock.started, clock.time, clock.digest, clock.late_rows = True, row.time, digest, 0
        row.repeat = clock.repeat
        _note_time(clock, row.time)
        if row.marker and row.marker != clock.marker:
            if clock.marker:
                row.flags, clock.running = RESET, False
            clock.marker = row.marker
        if row.status == Status.SCORED.value and _has_wrong_rate(clock, spacing, shortest, gap):
            row.status = Status.WRONG_RATE.value
        if row.status == Status.SKIPPED.value or row.status == Status.WRONG_RATE.value:
            clock.broken = True
        elif row.status == Status.SCORED.value:
            if not clock.running:
                row.flags |= START | GAP
            elif clock.broken:
                row.flags |= GAP | RESUMED
            elif not 0 <= spacing <= gap:
                row.flags |= GAP
            clock.running, clock.broken = True, False
