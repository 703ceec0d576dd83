"""Measures the spacing of a history's rows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_detector.arrays import Int64
from stream_detector.inputs.infer.history import History
from stream_detector.model.file.timing import Timing
from stream_detector.settings.base import TICKS, ticks

_SPACINGS = 1_000_000
_RUN = 4  # spacings in a row that are all long show a slower rate, and not a stop
_OTHER_RATE = 0.25  # of a live stream's spacings; gaps as frequent would leave no window full


def timing_of(history: History) -> Timing:
    columns, usual = history.schema.columns, history.interval or TICKS
    spacings = _sample(history.spacings, usual)
    short, long, longest = map(int, np.quantile(spacings, [0.05, 0.75, 0.99], method="lower"))
    interval = ticks(columns.resample) if columns.resample else usual
    max_age = (
        ticks(columns.max_age) if columns.max_age else 3 * max(longest if columns.tag else long, interval)
    )
    gap, shortest = 3 * long, short // 3
    if (slow := _slowest_rate(history.spacings)) > gap // 2:
        gap = 3 * slow
    if columns.tag or columns.resample:
        gap, shortest = max(3 * interval, gap, max_age), 0
    return Timing(
        interval=interval, gap=gap, shortest=shortest, max_age=max_age, other_rate=_OTHER_RATE, slow=gap // 2
    )


def _sample(spacings: Int64, usual: int) -> Int64:
    spacings = spacings[:: len(spacings) // _SPACINGS + 1]
    return spacings[spacings > 0] if (spacings > 0).any() else np.array([usual])


def _slowest_rate(spacings: Int64) -> int:
    """The longest spacing that is kept up for several rows, in at least a hundredth of the history."""
    if len(spacings) < _RUN:
        return 0
    runs = sliding_window_view(spacings, _RUN)[:: len(spacings) // _SPACINGS + 1]
    return int(np.quantile(runs.min(axis=1), 0.99, method="lower"))
