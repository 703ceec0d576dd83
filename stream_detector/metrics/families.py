"""The kinds of metric that the other modules keep, each a Prometheus collector."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

PREFIX: Final = "stream_detector_"

Values = float | Mapping[str, float] | Mapping[tuple[str, ...], float]
"""One number, or a number for each label value or tuple of label values."""


def gauge(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels), values)


def counter(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    # A copy, since the worker may add a key meanwhile.
    for key, value in dict(values).items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([_encodable(text) for text in ((key,) if isinstance(key, str) else key)], value)
    return family


def _encodable(text: str) -> str:
    """A lone surrogate, which JSON can carry in a stream id, would otherwise fail the whole scrape."""
    return text.encode(errors="backslashreplace").decode()


class LabelledCounter:
    """A counter with at most one label. Known values start at 0, so that Prometheus sees their first rise."""

    def __init__(self, name: str, meaning: str, label: str = "", known: Iterable[str] = ("",)) -> None:
        self._name, self._meaning, self._labels = name, meaning, [label] if label else []
        self._counts = dict.fromkeys(known, 0)

    def add(self, count: int = 1, value: str = "") -> None:
        self._counts[value] = self._counts.get(value, 0) + count

    def collect(self) -> Iterator[Metric]:
        yield counter(self._name, self._meaning, self._counts, *self._labels)


class Histogram:
    """A histogram held in arrays, so that compiled code can fill it and one call can add many values."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        self._name, self._meaning, self._bounds = name, meaning, bounds
        self.bounds = np.array(bounds, np.float32)  # (buckets,) upper, inclusive
        self.totals = np.zeros(len(bounds) + 2)  # each bucket's count, the count above them, and the sum

    def observe(self, value: float, count: int = 1) -> None:
        self.totals[bisect_left(self._bounds, value)] += count
        self.totals[-1] += value * count

    def collect(self) -> Iterator[Metric]:
        totals = self.totals.copy()
        edges = map(floatToGoString, [*self._bounds, np.inf])
        buckets = list(zip(edges, totals[:-1].cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(PREFIX + self._name, self._meaning, buckets, float(totals[-1]))
