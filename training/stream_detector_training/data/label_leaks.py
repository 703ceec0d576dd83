"""Columns that give the label away: a model that leans on one looks good and warns of nothing."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Bool, Float64
from stream_detector.errors import listed
from stream_detector_training.data.sample import Sample

_FEWEST = 3
_RARE = 0.1


def label_leaks(sample: Sample, sensors: Sequence[str]) -> list[str]:
    """Against the events, and against the rows before them, which a column of the time left gives away."""
    others, telling = sample.readings(sample.normal), set()
    for marked in (sample.rows["label"], sample.positive):
        for name, at_events, elsewhere in zip(sensors, sample.readings(marked).T, others.T, strict=True):
            if _tells_apart(at_events[~np.isnan(at_events)], elsewhere[~np.isnan(elsewhere)]):
                telling.add(name)
    if not telling:
        return []
    return [
        f"{listed([name for name in sensors if name in telling])} {'each ' * (len(telling) > 1)}gives the label away: "
        "it alone tells the events from normal rows. Unless it reads so live, leave it out with --ignore."
    ]


def forgotten_labels(sample: Sample, sensors: Sequence[str]) -> list[str]:
    """For a history without labels: sensors that are 0 but for a rare 1."""
    columns = sample.readings(sample.normal).T
    flags = [
        name
        for name, column in zip(sensors, columns, strict=True)
        if 0 < (column == 1).mean() < _RARE and np.isin(column[~np.isnan(column)], (0, 1)).all()
    ]
    return [
        f"Only 0 and a rare 1 in {listed(flags)}; if such a column marks events, give it as --label."
    ] * bool(flags)


def _tells_apart(at_events: Float64, elsewhere: Float64) -> bool:
    """Nearly all events lie outside the other rows' range; or it is constant but at some events."""
    if len(at_events) < _FEWEST or not len(elsewhere):
        return False
    low, high = elsewhere.min(), elsewhere.max()
    outside: Bool = (at_events < low) | (at_events > high)
    return bool(outside.sum() >= _FEWEST if low == high else outside.mean() >= 0.95)
