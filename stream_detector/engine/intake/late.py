"""Tells old rows from a clock that was set back.

A row is late when its stream has passed its time. Late rows in rising order may have been sent again, or have
waited in a gateway's buffer, and then they must change nothing. Or the device's clock was set back, and then they are
the present. To tell which, a stream remembers its last long gaps and some landmarks: the time and a fingerprint of
all of its last rows, and of ever fewer of the older ones. Rows that are sent again match the landmarks that they
pass. A buffer fills a gap, and passes none. A clock that was set back passes them with other values.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.engine.rows import Table
from stream_detector.model.jit import inlined
from stream_detector.settings.base import TICKS

PATIENCE: Final = 5
"""It takes at least so many late rows in rising order to set a clock back."""

REACH: Final = 24
"""Intervals. A row that is later than this is not merely out of order."""

_LOOKAHEAD: Final = 256  # rows that may go unscored on the way to the next landmark
_HOUR: Final = 3600 * TICKS  # or this long, if the rows are dated within the stream's past
_YEAR: Final = 365 * 24 * _HOUR  # no buffer is as long, so a longer gap is a wrong date
_LONGEST_UPLOAD: Final = 2000  # rows of a buffer; after more, the stream counts as unwatched

# The n-th row goes to level k if 2**k is the highest power of two that divides n, and each level keeps its last four.
# So a row that is d rows old is at most d / 4 rows from a landmark. The first row has a place of its own.
_LEVELS, _PER_LEVEL, _GAPS = 12, 4, 4
_FIRST: Final = _LEVELS * _PER_LEVEL

_UNDECIDED, _SENT_AGAIN, _OTHER_ROWS = range(3)

NO_PRINT: Final = 0
LANDMARK = np.dtype([("time", "i8"), ("print", "u2")])

PAST = np.dtype(
    [
        ("landmarks", "i8"),  # how many rows have been made one
        ("gaps", "i8"),  # how many have been remembered
        ("late_rows", "i8"),  # the length of the present run of late rows in rising order
        ("late_start", "i8"),  # its first time
        ("late_time", "i8"),  # its highest
        ("matched", "i8"),  # the time of the last landmark that it matched
        ("late_print", "u2"),  # of its last row
        ("verdict", "u1"),  # what the last landmark that it passed says of it
    ],
    align=True,
)

LATE_LAYOUT: Final = {
    "past": PAST,
    "landmarks": np.dtype((LANDMARK, (_FIRST + 1,))),
    "gaps": np.dtype((np.int64, (_GAPS, 2))),  # the times on either side
}


class Pace(NamedTuple):
    """The model's timing in ticks, as compiled code takes it."""

    interval: int
    gap: int
    together: int  # parts of one row are at most this far apart
    dated: bool
    readings: bool  # rows will be assembled onto the interval, so their order within one does not matter


@inlined
def add_landmark(past: Any, landmarks: Table, time: int, fingerprint: int) -> None:
    count, level = past.landmarks, 0
    while level < _LEVELS - 1 and not count >> level & 1:
        level += 1
    turn = count >> (level + (level < _LEVELS - 1))
    landmark = landmarks[level * _PER_LEVEL + turn % _PER_LEVEL if count else _FIRST]
    landmark.time, landmark.print, past.landmarks = time, fingerprint, count + 1


@inlined
def add_gap(past: Any, gaps: Int64, before: int, after: int, pace: Pace) -> None:
    if max(pace.gap, REACH * pace.interval) < after - before < _YEAR:
        gaps[past.gaps % _GAPS, 0], gaps[past.gaps % _GAPS, 1] = before, after
        past.gaps += 1


@inlined
def has_landmark(landmarks: Table, start: int, end: int) -> bool:
    """Whether one lies from `start` to `end`, both included."""
    found = False
    for at in range(len(landmarks)):
        found |= landmarks[at].print != NO_PRINT and start <= landmarks[at].time <= end
    return found


@inlined
def _in_gap(gaps: Int64, time: int) -> bool:
    found = False
    for at in range(_GAPS):
        found |= gaps[at, 0] < time < gaps[at, 1]
    return found


@inlined
def _spacing(past: Any, pace: Pace) -> int:
    """The mean spacing of the run, and at least the model's."""
    return int(max((past.late_time - past.late_start) // max(past.late_rows - 1, 1), pace.interval))


@inlined
def count_late(
    past: Any, landmarks: Table, gaps: Int64, time: int, fingerprint: int, whole: bool, slack: int, pace: Pace
) -> bool:
    """Add a late row to the run. Returns whether it looks like an upload of old rows, which will end by itself.

    A row that is not `whole` shares its time with others. `slack` is how far the stream's rows come out of order.
    """
    rising = past.late_rows == 0 or time > past.late_time or (time == past.late_time and not whole)
    if past.late_rows == 0 or time < past.late_time - slack:
        nearby = past.late_rows > 0 and past.late_time - time <= _LOOKAHEAD * pace.interval
        past.verdict = _SENT_AGAIN if nearby and past.verdict == _SENT_AGAIN else _UNDECIDED
        past.late_rows, past.late_start, past.late_time, past.matched = 1, time, time, time - whole
    elif time > past.late_time:
        first = max(past.late_time - slack, past.matched + 1, past.late_start + slack)
        steady = time - past.late_time <= max(pace.gap, 3 * _spacing(past, pace)) + slack
        if steady and has_landmark(landmarks, first, time - slack - 1):
            past.verdict = _OTHER_ROWS
        past.late_rows, past.late_time = past.late_rows + 1, time
    elif whole and fingerprint != past.late_print:
        past.late_rows += 1
    past.late_print = fingerprint
    for at in range(len(landmarks)):
        if landmarks[at].time == time and landmarks[at].print == fingerprint:
            past.verdict, past.matched = _SENT_AGAIN, max(past.matched, time)
    buffered = (rising or _in_gap(gaps, time)) and past.late_rows < _LONGEST_UPLOAD
    return bool(buffered or past.verdict == _SENT_AGAIN)


@inlined
def _undoes_a_jump(past: Any, gaps: Int64, reached: int, pace: Pace) -> bool:
    """Whether the run begins where the clock would stand by now, had it not jumped over the last gap."""
    before, after = gaps[(past.gaps - 1) % _GAPS, 0], gaps[(past.gaps - 1) % _GAPS, 1]
    expected = before + pace.interval + reached - after
    return bool(before < after and abs(past.late_start - expected) <= pace.gap)


@inlined
def was_set_back(past: Any, landmarks: Table, gaps: Int64, reached: int, pace: Pace) -> bool:
    """Whether the run is the stream's present. `reached` is the time that the stream had come to."""
    if past.late_rows < PATIENCE or past.verdict == _SENT_AGAIN:
        return False
    if past.verdict == _OTHER_ROWS or _undoes_a_jump(past, gaps, reached, pace):
        return True
    time, ahead = past.late_time, _LOOKAHEAD * min(_spacing(past, pace), _YEAR)
    if pace.dated and has_landmark(landmarks, time - _YEAR, time):
        ahead = max(ahead, _HOUR)
    return not (_in_gap(gaps, time) or has_landmark(landmarks, time + 1, time + ahead))


@inlined
def set_back(past: Any, landmarks: Table, gaps: Int64, time: int) -> None:
    """Forget what came after `time` on the old clock."""
    for at in range(len(landmarks)):
        if landmarks[at].time >= time:
            landmarks[at].print = NO_PRINT
    for at in range(_GAPS):
        if gaps[at, 1] >= time:
            gaps[at, 0], gaps[at, 1] = 0, 0
    if landmarks[_FIRST].print == NO_PRINT:
        past.landmarks = 0
