"""Which events the alerts warned of, which alerts were false, and what luck alone would have done."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Int64
from stream_detector_training.measures.timeline import NO_EVENT, Timeline, spans

_EPISODES_DRAWN = 2**21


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
    start, stop = spans(alerting, timeline.firsts)
    earned = _earned(timeline.target, _next(timeline.positive), start, stop)
    false = (earned == NO_EVENT) & (_next(~timeline.judged)[start] >= stop)
    right = np.flatnonzero(earned != NO_EVENT)
    events, first = np.unique(earned[right], return_index=True)
    warned = np.zeros(len(timeline.events), np.bool_)
    warned[events] = True
    lead = timeline.wait(start[right[first]], events)
    share = float(alerting[timeline.judged].sum() / max(int(timeline.judged.sum()), 1))
    return Outcome(start, stop, earned, false, warned, right[first], lead, share)


def by_chance(timeline: Timeline, outcome: Outcome) -> Chance:
    """Scatter the episodes over the judged rows without overlap, which keeps their number, lengths and share of time.

    Shifting them all by one amount would not do: it lines them up again with events that come at a steady rate.
    """
    target, before = timeline.target[timeline.judged], np.append(0, timeline.judged.cumsum())
    lengths = before[outcome.stop] - before[outcome.start]
    lengths, upcoming, rng = lengths[lengths > 0], _next(target != NO_EVENT), np.random.default_rng(0)
    if not len(lengths):
        return Chance(0.0, 0.0, 1.0)
    draws = int(np.clip(_EPISODES_DRAWN // len(lengths), 39, 999))
    length = rng.permuted(np.tile(lengths, (draws, 1)), axis=1)
    stop = np.sort(rng.integers(len(target) - lengths.sum() + 1, size=length.shape)) + length.cumsum(axis=1)
    earned = np.sort(_earned(target, upcoming, stop - length, stop))
    warned = np.count_nonzero(np.diff(earned, prepend=NO_EVENT), axis=1)
    as_good = int((warned >= outcome.warned.sum()).sum())
    return Chance(
        float(warned.mean()), float((earned == NO_EVENT).sum() / draws), (1 + as_good) / (1 + draws)
    )


def _next(marked: Bool) -> Int64:
    """For each row, the first marked row from it on, or the number of rows."""
    rows = np.where(marked, np.arange(len(marked)), len(marked))
    return np.minimum.accumulate(rows[::-1])[::-1]


def _earned(target: Int64, upcoming: Int64, start: Int64, stop: Int64) -> Int64:
    reached = upcoming[start]
    return np.where(reached < stop, target.take(reached, mode="clip"), NO_EVENT)
