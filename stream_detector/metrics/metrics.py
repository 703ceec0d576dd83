"""What a worker reports. It calls these methods from its poll loop; a scrape reads from another thread."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import Literal, get_args

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages import Reason
from stream_detector.metrics.alerts import AlertMetrics
from stream_detector.metrics.drift import Drift
from stream_detector.metrics.families import Histogram, LabelledCounter, counter, gauge
from stream_detector.metrics.rows import RowCounts
from stream_detector.metrics.server import Health, health_families
from stream_detector.metrics.streams import LatestScores, stream_families
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.metrics import Monitoring

Restore = Literal["restored", "new", "cold"]

_REASONS = (*map(str, Reason), *STATUS_NAMES[Status.NO_VALUES : Status.OTHER_TAG])
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    """One worker's metrics and health, in a registry of its own."""

    def __init__(self, settings: Monitoring, clock: Callable[[], float] = time.monotonic) -> None:
        self._cap, self._patience = settings.metrics_streams, ticks(settings.stalled_after) / TICKS
        self._clock, self._polled, self._ready = clock, clock(), False
        self._version = version("stream-detector")
        self._model: _ModelMetrics | None = None
        self._partitions: dict[Partition, LatestScores] = {}
        self._lag: dict[tuple[str, ...], float] = {}
        self._rows, self._alerts = RowCounts(), AlertMetrics()
        self._dead_letters = LabelledCounter(
            "dead_letters", "Messages sent to the dead-letter topic.", "reason", _REASONS
        )
        self._tombstones = LabelledCounter("tombstones", "Messages without a value.")
        self._evicted = LabelledCounter("evicted_streams", "Streams dropped at the stream limit.")
        self._split = LabelledCounter("split_streams", "Streams seen in more than one partition.")
        self._moved = LabelledCounter(
            "moved_streams", "Streams whose state followed them to another partition."
        )
        self._retired = LabelledCounter("retired_streams", "Streams forgotten because they are gone.")
        self._short_lived = LabelledCounter(
            "short_lived_streams", "Streams that stopped after one or two messages."
        )
        self._group_models = 1
        self._skipped = LabelledCounter(
            "skipped_offsets", "Offsets that retention deleted before they were read."
        )
        self._commits = LabelledCounter("commits", "Offset commits.", "outcome", ("ok", "failed"))
        self._written = LabelledCounter("checkpoint_bytes", "Bytes of state written.")
        self._restores = LabelledCounter("restores", "Partitions taken over.", "outcome", get_args(Restore))
        self._loads = LabelledCounter("model_loads", "Model files read.", "outcome", ("loaded", "refused"))
        self._latency = Histogram("latency_seconds", "From a message's timestamp to its score.", _SECONDS)
        self._writing = Histogram("checkpoint_seconds", "Time to write a partition's state.", _SECONDS)
        self._restoring = Histogram("restore_seconds", "Time to restore a partition.", _SECONDS)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        for part in vars(self).values():
            if isinstance(part, RowCounts | LabelledCounter | Histogram):
                self.registry.register(part)

    def alive(self) -> None:
        self._polled = self._clock()

    def ready(self, ready: bool) -> None:
        self._ready = ready

    def health(self) -> Health:
        live = self._clock() - self._polled <= self._patience
        return Health(live, live and self._ready)

    def model(self, model: Bundle) -> None:
        self._model = _ModelMetrics(model)
        self._loads.add(1, "loaded")

    def model_refused(self) -> None:
        self._loads.add(1, "refused")

    def assigned(self, partition: Partition, engine: Engine, silent: Iterable[str] = ()) -> None:
        """A partition is restored, or has changed without a row. `silent` names its streams that are silent."""
        self._partitions[partition] = LatestScores(engine, self._partitions.get(partition))
        self._alerts.adopt(partition, engine, silent)

    def forget(self, partition: Partition) -> None:
        self._partitions.pop(partition, None)
        self._lag.pop((partition.topic, str(partition.partition)), None)
        self._alerts.forget(partition)

    def rows(self, partition: Partition, results: Results) -> None:
        """A batch of an assigned partition was scored. This counts its alerts too."""
        latest = self._partitions[partition]
        self._rows.count(results)
        for scored in (results, *results.released):
            latest.add(scored)
            self._rows.observe(scored)
        if self._model and self._model.model.id == results.model.id:
            self._model.drift.add(results, latest.engine, self._clock())
            if results.model.routes:
                self._model.rows += np.bincount(results.member + 1, minlength=len(self._model.rows))
        if results.evicted:
            self._evicted.add(len(results.evicted))
        if results.alerts:
            self._alerts.add(partition, results.alerts, results.model.schema.columns.records, self._clock())

    def alerts(self, partition: Partition, alerts: Sequence[Alert]) -> None:
        """Alerts that no row caused: silence, a reset or a new model."""
        if alerts:
            self._alerts.add(partition, alerts, False, self._clock())

    def dead_letters(self, reason: str, count: int) -> None:
        self._dead_letters.add(count, str(reason))

    def without_member(self, count: int) -> None:
        """Messages that hold no sensor of any member, and so gave the engine no row."""
        self._rows.add(Status.NO_MEMBER, count)

    def tombstones(self, count: int) -> None:
        self._tombstones.add(count)

    def split_streams(self, count: int) -> None:
        self._split.add(count)

    def moved_streams(self, count: int) -> None:
        self._moved.add(count)

    def retired_streams(self, count: int) -> None:
        self._retired.add(count)

    def short_lived_streams(self, count: int) -> None:
        self._short_lived.add(count)

    def group_models(self, count: int) -> None:
        self._group_models = count

    def skipped_offsets(self, count: int) -> None:
        self._skipped.add(count)

    def checkpoint(self, size: int, seconds: float) -> None:
        self._written.add(size)
        self._writing.observe(seconds)

    def commit(self, ok: bool) -> None:
        self._commits.add(1, "ok" if ok else "failed")

    def restore(self, outcome: Restore, seconds: float) -> None:
        self._restores.add(1, outcome)
        self._restoring.observe(seconds)

    def lag(self, partition: Partition, messages: int) -> None:
        self._lag[partition.topic, str(partition.partition)] = messages

    def latency(self, seconds: float, count: int) -> None:
        self._latency.observe(max(seconds, 0.0), count)  # a producer's clock may run ahead

    def collect(self) -> Iterator[Metric]:
        yield gauge("build_info", "The release that is running.", {self._version: 1}, "version")
        yield from health_families(self.health())
        yield gauge("consumer_lag_messages", "Messages not yet read.", self._lag, "topic", "partition")
        yield gauge(
            "group_models", "Models that the group is using on this worker's topics.", self._group_models
        )
        yield from stream_families(self._partitions.copy(), self._cap)
        yield from self._alerts.families(self._cap, self._clock())
        if self._model:
            yield from self._model.collect()


class _ModelMetrics:
    """The metrics that a new model replaces."""

    def __init__(self, model: Bundle) -> None:
        self.model, self.drift, self._loaded = model, Drift(model), time.time()
        self.rows = np.zeros(len(model.members) + 1, np.int64)  # without a member, and then each one's

    def collect(self) -> Iterator[Metric]:
        yield gauge("model_info", "The model in use.", {self.model.id: 1}, "model")
        yield gauge("model_loaded_timestamp_seconds", "When this worker began to use it.", self._loaded)
        thresholds = {member.manifest.name: member.manifest.policy.threshold for member in self.model.members}
        meaning = "A score is above when it exceeds this."
        if self.model.routes:
            yield gauge("threshold", meaning, thresholds, "member")
            rows = dict(zip(thresholds, self.rows[1:].tolist(), strict=True))
            yield counter(
                "member_rows", "Rows, by the member of the model that they went to.", rows, "member"
            )
        else:
            yield gauge("threshold", meaning, self.model.members[0].manifest.policy.threshold)
        if period := self.model.period:
            yield gauge(
                "model_history_end_timestamp_seconds", "The time of its last training row.", period[1]
            )
        yield from self.drift.collect()
