"""Whether the early, middle and late rows tell the same story. If not, the future may tell another."""

from typing import Final, NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import Outcome

PERIODS: Final = 3
_DRAWS: Final = 1999


class Periods(NamedTuple):
    """Counts for each period, oldest first. A p-value says how often chance alone makes periods differ so much."""

    events: Int64
    warned: Int64
    false_alarms: Int64
    p_warned: float
    p_false_alarms: float


def compare_periods(timeline: Timeline, outcome: Outcome, time: Int64) -> Periods:
    """Split the rows by `time` (n,) into periods with equally many judged rows.

    If the periods were alike, any event would be as likely to be warned of as another, and false alarms would
    fall in proportion to the normal rows. We draw both at random under that assumption.
    """
    edges = np.quantile(time[timeline.judged], np.arange(1, PERIODS) / PERIODS, method="higher")

    def count(rows: Int64) -> Int64:
        return np.bincount(edges.searchsorted(time[rows], "right"), minlength=PERIODS)

    events, warned = count(timeline.events), count(timeline.events[outcome.warned])
    normal, false = count(np.flatnonzero(timeline.normal)), count(outcome.start[outcome.false])
    rng = np.random.default_rng(0)
    p_warned = _p_value(warned, rng.multivariate_hypergeometric(events, int(warned.sum()), _DRAWS))
    p_false = _p_value(false, rng.multinomial(false.sum(), normal / max(int(normal.sum()), 1), _DRAWS))
    return Periods(events, warned, false, p_warned, p_false)


def _p_value(seen: Int64, drawn: Int64) -> float:
    """The share of draws (draws, periods) that lie as far from their mean as `seen`, in squared deviations."""
    mean, variance = drawn.mean(axis=0), drawn.var(axis=0) + 1 / _DRAWS
    distance = ((np.vstack([seen, drawn]) - mean) ** 2 / variance).sum(axis=1)
    return float((distance >= distance[0]).mean())
