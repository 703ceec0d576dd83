"""Which events the alerts warned of, which alerts were false, and what luck alone would have done."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Int64
from stream_detector_training.evaluation.events import NO_EVENT, Timeline, spans

_SHIFTS = 999
_SHIFTED_AT_ONCE = 2**20


class Outcome(NamedTuple):
    """An episode that is neither right nor false began on an event's own rows: it came too late."""

    start: Int64  # (episodes,) the row at which it fired
    stop: Int64  # (episodes,) the row after its last
    earned: Int64  # (episodes,) the event that it is right about, or NO_EVENT
    false: Bool  # (episodes,)
    warned: Bool  # (events,)
    warned_by: Int64  # (warned events,) the first episode that is right about each
    lead: Int64  # (warned events,) ticks from that episode's start to the event; negative for a delay
    alerting_share: float  # of the judged rows


class Chance(NamedTuple):
    """The same episodes at the wrong times."""

    warned: float  # events, on average
    false_alarms: float
    p_value: float  # how often luck warns of as many events as the alerts did


def judge(timeline: Timeline, alerting: Bool) -> Outcome:
    """An event is warned of if an alert is firing within its horizon, strictly before it.

    An episode earns only the first event that it reaches, so an alarm that never stops earns one.
    """
    start, stop = spans(alerting, timeline.begins)
    earned = _earned(timeline.target, _next(timeline.positive), start, stop)
    false = (earned == NO_EVENT) & (_next(~timeline.judged)[start] >= stop)
    right = np.flatnonzero(earned != NO_EVENT)
    events, first = np.unique(earned[right], return_index=True)
    warned = np.zeros(len(timeline.events), np.bool_)
    warned[events] = True
    lead = timeline.time[timeline.events[events]] - timeline.time[start[right[first]]]
    share = float(alerting[timeline.judged].sum() / max(timeline.judged.sum(), 1))
    return Outcome(start, stop, earned, false, warned, right[first], lead, share)


def by_chance(timeline: Timeline, outcome: Outcome) -> Chance:
    """Rotate the episodes along the judged rows, which keeps their number, lengths and share of time."""
    target, before = timeline.target[timeline.judged], np.append(0, timeline.judged.cumsum())
    start, length = before[outcome.start], before[outcome.stop] - before[outcome.start]
    start, length, n = start[length > 0], length[length > 0], len(target)
    if not len(start):
        return Chance(0.0, 0.0, 1.0)
    twice = np.tile(target, 2)  # an episode that runs off the end goes on at the beginning
    upcoming = _next(twice != NO_EVENT)
    shifts = np.random.default_rng(0).integers(n, size=(_SHIFTS, 1))
    warned, false = [], []
    for some in np.array_split(shifts, min(1 + _SHIFTS * len(start) // _SHIFTED_AT_ONCE, _SHIFTS)):
        moved = (start + some) % n
        earned = np.sort(_earned(twice, upcoming, moved, moved + length))
        warned += np.count_nonzero(np.diff(earned, prepend=NO_EVENT), axis=1).tolist()
        false += np.count_nonzero(earned == NO_EVENT, axis=1).tolist()
    as_good = int((np.array(warned) >= outcome.warned.sum()).sum())
    return Chance(float(np.mean(warned)), float(np.mean(false)), (1 + as_good) / (1 + _SHIFTS))


def _next(marked: Bool) -> Int64:
    """For each row, the first marked row from it on, or the number of rows."""
    rows = np.where(marked, np.arange(len(marked)), len(marked))
    return np.minimum.accumulate(rows[::-1])[::-1]


def _earned(target: Int64, upcoming: Int64, start: Int64, stop: Int64) -> Int64:
    reached = upcoming[start]
    return np.where(reached < stop, target.take(reached, mode="clip"), NO_EVENT)
