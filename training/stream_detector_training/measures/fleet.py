"""Rates for each stream, as the alerts that people will get from all streams together."""

from typing import NamedTuple, Self

import numpy as np

from stream_detector.errors import counted
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.wording import number

_PERIODS = (("day", 1), ("week", 7), ("month", 30), ("year", 365))


class Fleet(NamedTuple):
    machines: int
    running: float  # how many run at a time, on average: days of running time in a day of the calendar

    @classmethod
    def of(cls, timeline: Timeline, gap: int) -> Self | None:
        """Over the judged rows, which have dates. None if they span no time."""
        times, duration = timeline.time[timeline.judged], timeline.duration(gap)
        if not duration or not np.ptp(times):
            return None
        machines = len(np.unique(timeline.firsts.cumsum()[timeline.judged]))
        first, last = np.quantile(times, [0.01, 0.99])  # a stray date must not stretch the calendar
        span = np.ptp(times[(times >= 2 * first - last) & (times <= 2 * last - first)])
        return cls(machines, float(duration / (span + duration / len(times))))

    @classmethod
    def of_late(cls, timeline: Timeline, gap: int) -> Self | None:
        """Over the last quarter of the rows, as a fleet grows and shrinks."""
        since = np.quantile(timeline.time[timeline.judged], 0.75)
        return cls.of(timeline.without(timeline.time < since), gap)

    def in_words(self, per_day: float, noun: str) -> str:
        """`per_day` is for each stream.

        >>> Fleet(534, 520).in_words(0.00055, "false alarm")
        'about 2 false alarms a week across 534 machines'
        """
        rate = per_day * self.running
        period, days = next((pair for pair in _PERIODS if rate * pair[1] >= 1), _PERIODS[-1])
        amount = number(float(f"{rate * days:.2g}"))
        whose = f" across {counted(self.machines, 'machine')}" * (self.machines > 1)
        return f"about {amount} {noun}{'s' * (amount != '1')} a {period}{whose}"
