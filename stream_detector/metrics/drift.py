"""How each sensor's live values compare with its range in training."""

import random
from collections.abc import Iterator

import numpy as np
from prometheus_client.core import Metric

from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.metrics.families import counter
from stream_detector.model.model import Bundle

_PAUSE = 0.1  # seconds between samples, so that their cost does not grow with the load
_ROWS = 64  # in a sample
_MARGIN = 1e-3  # of a sensor's scale: rounding is not drift


class Drift:
    """Counts for the sensors of one model."""

    def __init__(self, model: Bundle) -> None:
        self._names = model.schema.sensors
        # By member and sensor.
        self._low, self._high = np.full((2, len(model.members), len(self._names)), np.nan)
        for at, (member, own) in enumerate(zip(model.members, model.sensors_of, strict=True)):
            margin = _MARGIN * member.sensors.scale
            self._low[at, own], self._high[at, own] = (
                member.sensors.low - margin,
                member.sensors.high + margin,
            )
        self._counts = np.zeros((3, len(self._names)), np.int64)  # below, within and above
        self._missing = np.zeros(len(self._names), np.int64)
        self._due = -np.inf

    def add(self, results: Results, engine: Engine, now: float) -> None:
        self._missing += results.missing
        if now < self._due:
            return
        scored = np.flatnonzero(~np.isnan(results.score))
        if not len(scored):
            return
        self._due, step = now + _PAUSE, -(-len(scored) // _ROWS)
        rows = scored[random.randrange(step) :: step]  # a fixed start could always meet the same streams
        # With one tag a message, the stream holds the row that the readings were assembled into.
        whole = results.batch.tag is None
        values = results.batch.values[rows] if whole else engine.last_values(results.slot[rows])
        low, high = self._low[results.member[rows]], self._high[results.member[rows]]
        self._counts += np.sum([values < low, (values >= low) & (values <= high), values > high], axis=1)

    def collect(self) -> Iterator[Metric]:
        samples: dict[tuple[str, ...], float] = {
            (name, side): count
            for side, counts in zip(("below", "within", "above"), self._counts.tolist(), strict=True)
            for name, count in zip(self._names, counts, strict=True)
        }
        meaning = "Sampled values, by where they lie against the sensor's training range."
        yield counter("sensor_samples", meaning, samples, "sensor", "range")
        missing = dict(zip(self._names, self._missing.tolist(), strict=True))
        yield counter("sensor_missing_values", "Values that were absent or unreadable.", missing, "sensor")
