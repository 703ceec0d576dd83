"""What became of the rows: their statuses, and the distributions of the score and of both errors."""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import Metric

from stream_detector.arrays import Float32, Float64, Int32, Int64, UInt8
from stream_detector.engine.results import Results
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.metrics.families import Histogram, counter
from stream_detector.model.jit import compiled

_RATIOS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 5, 10, 100)
_ERRORS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 300, 1e3, 1e4, 1e6)


class RowCounts:
    def __init__(self) -> None:
        self._statuses = np.zeros(len(STATUS_NAMES), np.int64)
        self._budget = 0.0
        self._score = Histogram("score_ratio", "Each row's score divided by the threshold.", _RATIOS)
        self._lstm = Histogram("lstm_error", "Each full window's LSTM reconstruction error.", _ERRORS)
        self._pca = Histogram("pca_error", "Each row's PCA reconstruction error.", _ERRORS)

    def count(self, results: Results) -> None:
        """Each row counts once, under the status that it had on arrival."""
        _count(results.status, self._statuses)

    def add(self, status: Status, count: int) -> None:
        self._statuses[status] += count

    def observe(self, results: Results) -> None:
        _observe(results.lstm_error, self._lstm.bounds, self._lstm.totals)
        _observe(results.pca_error, self._pca.bounds, self._pca.totals)
        ratios, budget = _in_thresholds(
            results.score, results.member, results.model.thresholds, results.model.budgets
        )
        _observe(ratios, self._score.bounds, self._score.totals)
        self._budget += budget

    def collect(self) -> Iterator[Metric]:
        statuses = dict(zip(STATUS_NAMES, self._statuses.tolist(), strict=True))
        yield counter("rows", "Rows, by what became of them.", statuses, "status")
        yield counter("alert_budget", "False alerts that the model expects of the rows scored.", self._budget)
        for distribution in (self._score, self._lstm, self._pca):
            yield from distribution.collect()


@compiled
def _count(status: UInt8, counts: Int64) -> None:
    for i in range(len(status)):
        counts[status[i]] += 1


@compiled
def _in_thresholds(
    score: Float32, member: Int32, thresholds: Float32, budgets: Float64
) -> tuple[Float32, float]:
    """Each score over its member's threshold, and the false alerts that the members expect of those rows."""
    ratios, budget = score.copy(), 0.0
    for i in range(len(score)):
        if score[i] == score[i]:
            ratios[i] /= thresholds[member[i]]
            budget += budgets[member[i]]
    return ratios, budget


@compiled
def _observe(values: Float32, bounds: Float32, totals: Float64) -> None:
    """Add the values that exist to a `Histogram`."""
    total = 0.0
    for value in values:
        if value == value:
            bucket = 0
            for b in range(len(bounds)):
                bucket += value > bounds[b]
            totals[bucket] += 1
            total += value
    totals[-1] += total
