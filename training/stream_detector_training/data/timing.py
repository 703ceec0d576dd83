"""Measures the spacing of a history's rows."""

import numpy as np

from stream_detector.inputs.infer.history import History
from stream_detector.model.file.timing import Timing
from stream_detector.settings.base import TICKS, ticks

_SPACINGS = 1_000_000


def timing_of(history: History) -> Timing:
    columns, usual = history.schema.columns, history.interval or TICKS
    spacings = history.spacings[:: len(history.spacings) // _SPACINGS + 1]
    spacings = spacings[spacings > 0] if (spacings > 0).any() else np.array([usual])
    short, long, longest = map(int, np.quantile(spacings, [0.05, 0.75, 0.99], method="lower"))
    interval = ticks(columns.resample) if columns.resample else usual
    max_age = (
        ticks(columns.max_age) if columns.max_age else 3 * max(longest if columns.tag else long, interval)
    )
    if columns.tag or columns.resample:
        return Timing(
            interval=interval, gap=max(3 * interval, 3 * long, max_age), shortest=0, max_age=max_age
        )
    return Timing(interval=interval, gap=3 * long, shortest=short // 3, max_age=max_age)
