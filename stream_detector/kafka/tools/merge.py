"""Copies several topics into one in time order, so that the parts of a stream reach one partition."""

import heapq
import logging
import time
from collections import deque
from contextlib import closing, suppress

from confluent_kafka import Consumer, Message, TopicPartition

from stream_detector.errors import UserError, closest, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import new_consumer, reach
from stream_detector.kafka.client.fetch import Fetcher, offset_of, partition_of
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import TopicSpec, ensure_topics, replicas_of
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.settings.kafka import Connection
from stream_detector.settings.tools import Merging

log = logging.getLogger(__name__)

_QUEUED = 10_000  # messages of one partition, past which it is paused until the others catch up
_COMMIT_SECONDS = 1.0
_LARGEST_BYTES = 8 << 20  # twice the largest message that a worker reads


def merge(connection: Connection, merging: Merging, shutdown: Shutdown) -> None:
    """Runs until the shutdown. A crash repeats about a second of messages, which a worker takes as duplicates."""
    known = reach(connection).topics
    for name in set(merging.topic) - known.keys():
        raise UserError(f"Kafka has no topic {quoted(name)} that this user may see.{closest(name, known)}")
    spec = TopicSpec(
        partitions=max(len(known[name].partitions) for name in merging.topic),
        replicas=max(replicas_of(known[name]) for name in merging.topic),
        required={"cleanup.policy": "delete"},
        tuning={"max.message.bytes": str(_LARGEST_BYTES)},
    )
    batch_bytes = ensure_topics(connection, {merging.into: spec})[merging.into].message_bytes
    sending = {"linger.ms": 3, "message.max.bytes": _LARGEST_BYTES, "batch.size": batch_bytes}
    fixed = {"group.id": f"{merging.into}.merge", "enable.partition.eof": True, "enable.auto.commit": False}
    reading = {
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        "topic.metadata.refresh.interval.ms": 10_000,
    }
    log.info("Copying %s into %s. Ctrl-C stops.", ", ".join(merging.topic), merging.into)
    with (
        closing(Outbox(connection, shutdown, sending)) as outbox,
        closing(new_consumer(connection, reading, fixed)) as consumer,
    ):
        fetcher, queues = Fetcher(consumer, connection, merging.topic), _Queues(consumer)
        consumer.subscribe(list(merging.topic), on_assign=queues.start, on_revoke=queues.clear)
        try:
            _copy(fetcher, queues, outbox, merging.into, shutdown)
        except Undelivered as error:
            raise UserError(f"Kafka did not take every message ({error}). Start the merge again.") from None


class _Queues:
    """The fetched messages of each partition. One is copied only when no other partition can have an earlier."""

    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        self.clear()

    def clear(self, *_: object) -> None:
        self.copied: dict[Partition, int] = {}  # the next offset, where it is not committed yet
        self._queues: dict[Partition, deque[Message]] = {}
        self._at_end: set[Partition] = set()
        self._paused: set[Partition] = set()

    def start(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        consumer.assign(assigned)
        consumer.resume(assigned)
        self._queues = {Partition(each.topic, each.partition): deque() for each in assigned}

    def add(self, runs: dict[Partition, list[Message]], ends: dict[Partition, int]) -> None:
        for partition in runs.keys() & self._queues.keys():
            self._queues[partition].extend(runs[partition])
            self._at_end.discard(partition)
        self._at_end |= {
            key for key, end in ends.items() if key not in runs or offset_of(runs[key][-1]) < end
        }

    def take(self) -> list[Message]:
        """The messages whose turn it is, by Kafka's timestamps."""
        taken: list[Message] = []
        if all(queue or key in self._at_end for key, queue in self._queues.items()):
            heads = sorted((queue[0].timestamp()[1], key) for key, queue in self._queues.items() if queue)
            while heads:
                key = heapq.heappop(heads)[1]
                taken.append((queue := self._queues[key]).popleft())
                if queue:
                    heapq.heappush(heads, (queue[0].timestamp()[1], key))
                elif key not in self._at_end:
                    break
        full = {key for key, queue in self._queues.items() if len(queue) > _QUEUED}
        for keys, call in (
            (full - self._paused, self.consumer.pause),
            (self._paused - full, self.consumer.resume),
        ):
            if keys:
                call([TopicPartition(*key) for key in keys])
        self._paused = full
        return taken


def _copy(fetcher: Fetcher, queues: _Queues, outbox: Outbox, topic: str, shutdown: Shutdown) -> None:
    committed_at, stopping = time.monotonic(), False
    while not stopping:
        stopping = shutdown.requested
        queues.add(*fetcher.fetch(0.05))
        for message in queues.take():
            headers = None
            with suppress(UnicodeDecodeError, SystemError):  # a header's name that is not text
                headers = message.headers()
            timestamp = max(message.timestamp()[1], 0)
            outbox.send(topic, message.value(), message.key(), headers=headers, timestamp=timestamp)
            queues.copied[partition_of(message)] = offset_of(message) + 1
        if queues.copied and (stopping or time.monotonic() > committed_at + _COMMIT_SECONDS):
            outbox.flush()
            offsets = [TopicPartition(*key, offset) for key, offset in queues.copied.items()]
            if outbox.commit_offsets(queues.consumer, offsets):
                queues.copied.clear()
            committed_at = time.monotonic()
