"""Names in the log, with the fix, what is wrong with the input."""

import logging
from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
from confluent_kafka import Message

from stream_detector.engine.results import Results
from stream_detector.engine.status import Status
from stream_detector.errors import listed, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.metrics.metrics import Metrics
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Running

log = logging.getLogger(__name__)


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

    def dead_letter(self, partition: Partition, offset: int | None, reason: str, detail: str) -> None:
        self._warnings.warn(
            reason,
            f"{partition.topic}[{partition.partition}] offset {offset} went to {self._running.dead_letters} "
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
        if len(rows := np.flatnonzero(results.status == Status.WRONG_RATE)):
            stream = results.batch.names[results.batch.stream[rows[0]]]
            unit = " s" if results.model.schema.time_kind == "date" else ""
            self._warnings.warn(
                "wrong_rate",
                f"Rows of {quoted(stream)} are not scored, as they are not spaced like the history, "
                f"{results.model.manifest.timing.interval / TICKS:g}{unit} apart. "
                "Train on history at the live rate, or with --resample for faster rows.",
                len(rows),
            )
        if results.evicted:
            self._warnings.warn(
                "evicted",
                f"Evicted {quoted(results.evicted[0])}: {partition.topic}[{partition.partition}] is past its "
                f"share of {self._running.max_streams:,} streams. "
                "Check that keys are stream ids, or raise --max-streams.",
                len(results.evicted),
            )

    def new_streams(self, state: PartitionState, count: int, states: Iterable[PartitionState]) -> None:
        """Report those of the state's newest streams that another partition holds too."""
        newest = set(islice(reversed(state.engine.streams.slots), count))
        for other in states:
            if other is not state and (split := other.engine.streams.slots.keys() & newest):
                self._metrics.split_streams(len(split))
                places = " and ".join(f"{s.partition.topic}[{s.partition.partition}]" for s in (other, state))
                self._warnings.warn(
                    "split",
                    f"The stream {quoted(min(split))} is in both {places}, and each part is scored alone. "
                    "Send a stream to one topic, keyed by its id, with one partitioner.",
                    len(split),
                )
