"""Columns that give the label away: a model that leans on one looks good and warns of nothing."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Bool, Float64
from stream_detector.errors import quoted
from stream_detector_training.sample import Sample

_ROWS = 20_000
_FEWEST = 3


def giveaways(sample: Sample, sensors: Sequence[str]) -> list[str]:
    label = sample.rows["label"]
    labelled, others = sample.readings(label, _ROWS), sample.readings(~label, _ROWS)
    return [
        f"{quoted(name)} gives the label away: it alone tells the labelled rows from the rest. Unless it is a "
        "sensor that reads so live, leave it out with --ignore."
        for name, at_events, elsewhere in zip(sensors, labelled.T, others.T, strict=True)
        if _tells_apart(at_events[~np.isnan(at_events)], elsewhere[~np.isnan(elsewhere)])
    ]


def _tells_apart(at_events: Float64, elsewhere: Float64) -> bool:
    """Nearly all events lie outside the other rows' range; or it is constant but at some events."""
    if len(at_events) < _FEWEST or not len(elsewhere):
        return False
    low, high = elsewhere.min(), elsewhere.max()
    outside: Bool = (at_events < low) | (at_events > high)
    return bool(outside.sum() >= _FEWEST if low == high else outside.mean() >= 0.95)
