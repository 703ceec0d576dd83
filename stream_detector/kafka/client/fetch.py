"""Takes messages from the consumer and sorts them by partition, without running Python for each."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse, groupby
from operator import lt
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import BrokerTimeout, redacted
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

BATCH = 8192

_MOST_BYTES = 96 << 20  # of one fetch, with `_HELD_BYTES` for each message besides its value
_HELD_BYTES = 300
_REFILL_SECONDS = 0.05

_FATAL_ERRORS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Allow this user to read the input topics",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Allow this user to read the group",
    KafkaError.INVALID_SESSION_TIMEOUT: "Give --kafka session.timeout.ms within the broker's limits",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "Another program uses this group, so choose another --group",
    KafkaError._FATAL: "Check the properties given with --kafka",
}

Runs = dict[Partition, list[Message]]


class Fetched(NamedTuple):
    runs: Runs  # each as the client gave it; see `in_order`
    ends: dict[Partition, int]  # of the partitions that were read to their end, past any transaction markers


def partition_of(message: Message) -> Partition:
    return Partition(message.topic() or "", message.partition() or 0)


def offset_of(message: Message) -> int:
    return message.offset() or 0


def in_order(messages: list[Message]) -> bool:
    """The client may go back in the midst of a run: it resets an offset that is out of range, even after a seek."""
    offsets: list[Any] = list(map(Message.offset, messages))
    return all(map(lt, offsets, offsets[1:], strict=False))


def by_partition(messages: Iterable[Message], only_topic: str | None = None) -> Runs:
    """Where there is only one topic, naming it spares a call for each message."""
    runs: Runs = defaultdict(list)
    by_topic: Any = [(only_topic, messages)] if only_topic else groupby(messages, Message.topic)
    for topic, of_topic in by_topic:
        for number, run in groupby(of_topic, Message.partition):
            runs[Partition(topic, number or 0)].extend(run)
    return runs


def read_from(consumer: Consumer, partition: Partition, offset: int) -> None:
    """Make an assigned partition's next message the one at `offset`, even if the partition was paused."""
    try:
        consumer.resume([TopicPartition(*partition)])
        consumer.seek(TopicPartition(*partition, offset))
    except KafkaException as error:
        raise BrokerTimeout from error


class Fetcher:
    def __init__(self, consumer: Consumer, connection: Connection, topics: tuple[str, ...]) -> None:
        self._consumer = consumer
        self._connection = connection
        self._only_topic = None if topics[1:] else topics[0]
        self._warnings = ThrottledLog(log)

    def fetch(self, timeout: float, most: int = BATCH) -> Fetched:
        """Wait for one message, then take what else is there: one row from a quiet topic, many from a backlog.

        Only a backlog gives more than a BATCH, up to about `most`.
        """
        first = self._consumer.poll(timeout)
        more = [] if first is None else self._consumer.consume(BATCH, 0)
        messages, size = [] if first is None else [first, *more], 0
        while 2 * len(more) >= BATCH and len(messages) < most:
            size += len(more) * _HELD_BYTES + sum(map(len, more))
            more = self._consumer.consume(BATCH, _REFILL_SECONDS) if size < _MOST_BYTES else []
            messages += more
        ends = {}
        if events := list(filter(Message.error, messages)):
            messages = list(filterfalse(Message.error, messages))
            for event in events:
                if self._is_end(event.error()):
                    ends[partition_of(event)] = event.offset() or 0
        return Fetched(by_partition(messages, self._only_topic), ends)

    def pause(self, partition: Partition) -> None:
        self._consumer.pause([TopicPartition(*partition)])

    def resume(self, partition: Partition, offset: int) -> None:
        read_from(self._consumer, partition, offset)

    def watermarks(self, partition: Partition) -> tuple[int, int]:
        """The partition's oldest offset and its end, as of the last fetch."""
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)

    def _is_end(self, event: KafkaError | None) -> bool:
        if event is None or event.code() == KafkaError._PARTITION_EOF:
            return True
        said = redacted(self._connection, event)
        if event.code() in _FATAL_ERRORS:
            raise UserError(f"Kafka refused the worker ({said}). {_FATAL_ERRORS[event.code()]}.")
        self._warnings.warn(event.code(), f"Kafka: {said}.")
        return False
