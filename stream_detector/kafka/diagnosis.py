"""Names in the log, with the fix, what is wrong with the input."""

import logging
from collections.abc import Mapping, Sequence, Set
from itertools import islice

import numpy as np
from confluent_kafka import Message

from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.engine.status import ADVICE, Status
from stream_detector.errors import counted, listed, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.metrics.metrics import Metrics
from stream_detector.model.file.schema import Schema
from stream_detector.settings.kafka import Running

log = logging.getLogger(__name__)

_ROLLING_SECONDS = 300
"""A rolling change is over within this: a mounted ConfigMap takes up to about two minutes to reach a pod."""


def why_unusable(status: Status, schema: Schema) -> str:
    if status == Status.NO_STREAM:
        return "it names no stream. Give messages the stream id as their key, or set --stream-from"
    if status == Status.NO_TIME:
        return f"it has no readable time in {listed(schema.columns.time)}. Set --time-from"
    return f"it has no number for any of the sensors {listed(schema.sensors)}. See run --check"


class Diagnosis:
    def __init__(self, running: Running, partitions: Mapping[str, int], metrics: Metrics) -> None:
        self._running = running
        self._partitions = partitions  # how many each input topic has
        self._metrics = metrics
        self._warnings = ThrottledLog(log)
        self._models, self._models_since = "", 0.0

    def dead_letter(self, partition: Partition, offset: int | None, reason: str, detail: str) -> None:
        self._warnings.warn(
            reason,
            f"{_named(partition)} offset {offset} went to {self._running.dead_letters} "
            f"as {reason}: {detail.rstrip('.')}.",
        )

    def batch(self, partition: Partition, sample: Message, results: Results) -> None:
        """Report the problems that one batch shows."""
        if sample.key() is None and self._partitions.get(partition.topic, 1) > 1 and results.slot.any():
            self._warnings.warn(
                ("keyless", partition.topic),
                f"Messages on {partition.topic} have no key, so a stream may be spread over its partitions "
                "and scored on broken windows. Give messages the stream id as their key.",
            )
        if results.model.routes and len(rows := np.flatnonzero(results.status == Status.NO_MEMBER)):
            stream = results.batch[rows[:1]].stream_column()[0]
            self.without_member(
                partition, f"One is of the stream {quoted(stream)}." if stream else "", len(rows)
            )
        if results.evicted:
            self._warnings.warn(
                "evicted",
                f"Evicted {quoted(results.evicted[0])}: {_named(partition)} is past its "
                f"share of {self._running.max_streams:,} streams. "
                "Check that keys are stream ids, or raise --max-streams.",
                len(results.evicted),
            )

    def without_member(self, partition: Partition, example: str, count: int) -> None:
        text = f"Rows in {_named(partition)} are not scored. {ADVICE[Status.NO_MEMBER]} {example}"
        self._warnings.warn("no member", text.strip(), count)

    def new_streams(self, partition: Partition, count: int, engines: Mapping[Partition, Engine]) -> None:
        """Report those of the partition's newest streams that another partition holds too."""
        newest = set(islice(reversed(engines[partition].stream_names), count))  # type: ignore[call-overload]
        for other, engine in engines.items():
            if other != partition and (split := engine.stream_names & newest):
                self.split_streams(split, other, partition)

    def split_streams(self, names: Set[str], one: Partition, other: Partition) -> None:
        self._metrics.split_streams(len(names))
        fix = "Send a stream to one topic, keyed by its id, with one partitioner."
        if one.topic != other.topic:
            fix = "Copy the topics into one with stream-detector merge, and read that."
        self._warnings.warn(
            ("split", fix),
            f"The stream {quoted(min(names))} is in both {_named(one)} and {_named(other)}, "
            f"and each part is scored alone. {fix}",
            len(names),
        )

    def short_lived(self, partition: Partition, names: Sequence[str]) -> None:
        """These streams stopped after one or two messages."""
        self._metrics.short_lived_streams(len(names))
        self._warnings.warn(
            "short-lived",
            f"The stream {quoted(names[0])} in {_named(partition)} stopped after a message or two. If each message "
            "has a key of its own, such as a UUID or a row's id, no machine is being watched: key messages by "
            "machine, or name the machine's field with --stream-from.",
            len(names),
        )

    def rows_deleted(self, partition: Partition, count: int) -> None:
        self._metrics.skipped_offsets(count)
        log.warning(
            "%s of %s were deleted before they were read. Its streams go on after a gap. "
            "Make the topic's retention longer than the longest outage.",
            *(counted(count, "offset"), _named(partition)),
        )

    def kept_text_cut(self, topic: str) -> None:
        self._warnings.warn(
            ("cut", topic), f"A --keep column was cut, since its message was too large for {topic}."
        )

    def other_models(self, own: str, others: Set[str], now: float) -> None:
        """`others` score other partitions of this worker's topics. Only time tells a mistake from a rolling change."""
        self._metrics.group_models(1 + len(others))
        models = ", ".join(sorted({own, *others}))
        if models != self._models:
            self._models, self._models_since = models, now
            if others:
                log.info("The group is using the models %s, as it does during a rolling change.", models)
        if others and now - self._models_since >= _ROLLING_SECONDS:
            self._warnings.warn(
                "models",
                f"The group {self._running.group} has used the models {models} for too long for a rolling change. "
                "Each scores only a part of the streams. Give each model its own --group.",
            )


def _named(partition: Partition) -> str:
    return f"{partition.topic}[{partition.partition}]"
