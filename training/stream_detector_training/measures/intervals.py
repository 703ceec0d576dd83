"""95% intervals. Events are few, so a figure without one says little."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float32, Float64
from stream_detector_training.measures.ranking import Curve, lowest_for_none
from stream_detector_training.measures.timeline import Timeline

_Z = 1.96
_BLOCKS = 100
_BINS = 1000
_DRAWS = 500


class Interval(NamedTuple):
    """NaN where there is too little to tell."""

    low: float
    high: float


class RankingIntervals(NamedTuple):
    average_precision: Interval
    roc_auc: Interval
    precision: Interval
    recall: Interval


def share_interval(count: int, total: int) -> Interval:
    """Wilson's interval for a share, such as that of the events warned of."""
    if not total:
        return Interval(np.nan, np.nan)
    centre, spread = count + _Z**2 / 2, _Z * sqrt(count * (total - count) / total + _Z**2 / 4)
    low, high = (centre - spread) / (total + _Z**2), (centre + spread) / (total + _Z**2)
    return Interval(low if count else 0.0, high if count < total else 1.0)


def count_interval(count: int) -> Interval:
    """Byar's interval for the mean of a Poisson count, such as false alarms."""

    def bound(k: int, z: float) -> float:
        return k * (1 - 1 / (9 * k) + z / (3 * sqrt(k))) ** 3

    return Interval(bound(count, -_Z) if count else 0.0, bound(count + 1, _Z))


def ranking_intervals(timeline: Timeline, score: Float32 | Float64, threshold: float) -> RankingIntervals:
    return RankingIntervals(*map(_middle, _ranking_draws(timeline, score, threshold).T))


def precision_gain_interval(timeline: Timeline, old: Float32, new: Float32) -> Interval:
    """Of the new score's average precision less the old one's, with the same blocks drawn for both."""
    return _middle(_ranking_draws(timeline, new, 0)[:, 0] - _ranking_draws(timeline, old, 0)[:, 0])


def paired_interval(differences: Float64) -> Interval:
    """Of the sum of independent differences, such as one for each event. The 1 keeps a handful from seeming sure.

    >>> paired_interval(np.ones(4)).low > 0, paired_interval(np.ones(5)).low > 0
    (False, True)
    """
    total, spread = float(differences.sum()), _Z * sqrt(float(np.square(differences).sum()) + 1)
    return Interval(total - spread, total + spread)


def _ranking_draws(timeline: Timeline, score: Float32 | Float64, threshold: float) -> Float64:
    """(draws, 4) a bootstrap over blocks of rows, because neighbouring rows are not independent. It needs two events.

    Scores are binned at the positives' quantiles, so a draw costs the same for any number of rows.
    """
    target, positive = timeline.target[timeline.judged], timeline.positive[timeline.judged]
    filled = lowest_for_none(score[timeline.judged])
    events, first, event_of = np.unique(target[positive], return_index=True, return_inverse=True)
    if len(events) < 2 or positive.all():
        return np.full((1, 4), np.nan)
    blocks = int(np.clip(len(filled) * len(events) // (4 * positive.sum()), 8, _BLOCKS))
    block = np.arange(len(filled)) * blocks // len(filled)
    block[positive] = block[positive][first][event_of]  # an event's rows are drawn together
    just_above = np.nextafter(threshold, np.inf)
    levels = np.quantile(filled[positive], np.linspace(0, 1, _BINS), method="nearest")
    edges = np.unique([-np.inf, just_above, *levels, *np.nextafter(levels, np.inf)])
    cell = ((edges.searchsorted(filled, "right") - 1) * 2 + positive) * blocks + block
    counts = np.bincount(cell, minlength=len(edges) * 2 * blocks).reshape(-1, 2, blocks)[::-1]
    at_least, at = counts.cumsum(axis=0, dtype=float), len(edges) - 1 - edges.searchsorted(just_above)
    drawn = []
    for weights in np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), _DRAWS):
        curve = Curve(edges[::-1], at_least[:, 1] @ weights, at_least[:, 0] @ weights)
        drawn.append((curve.average_precision, curve.roc_auc, curve.precision[at], curve.recall[at]))
    return np.array(drawn)


def _middle(draws: Float64) -> Interval:
    """Draws that are all alike, as when nothing was caught, say nothing of the spread."""
    known = draws[~np.isnan(draws)]
    return (
        Interval(*np.quantile(known, [0.025, 0.975]).tolist())
        if len(np.unique(known)) > 1
        else Interval(np.nan, np.nan)
    )
