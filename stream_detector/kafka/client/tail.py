"""Reads topics without joining a group or committing, so that no worker notices."""

import time
from collections.abc import Iterator, Sequence
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from stream_detector.errors import UserError, closest, listed, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import new_consumer, reach, redacted
from stream_detector.kafka.client.fetch import partition_of
from stream_detector.settings.kafka import Connection

PATIENCE_SECONDS = 30.0

_FIXED = {"enable.partition.eof": True, "enable.auto.commit": False}
_DEFAULTS = {"group.id": "stream-detector", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 100}
_MESSAGES = 5000


class Tail:
    """Starts at the oldest message, or at about the `last` of each partition, or at the time `since`."""

    def __init__(
        self,
        connection: Connection,
        topics: Sequence[str],
        last: int | None = None,
        since: float | None = None,
    ) -> None:
        self._connection = connection
        known = reach(connection).topics
        for topic in topics:
            if topic not in known:
                raise _no_topic(topic, sorted(name for name in known if not name.startswith("__")))
        self.partitions = [Partition(topic, n) for topic in topics for n in sorted(known[topic].partitions)]
        self._consumer = new_consumer(connection, _DEFAULTS, _FIXED)
        self._last, self._since = last, since
        self._unread: dict[Partition, int] = {}  # the offset at which each ended when reading began
        self._heard = time.monotonic()

    def __enter__(self) -> Self:
        try:
            starts = [TopicPartition(*partition, self._start(partition)) for partition in self.partitions]
        except KafkaException as error:
            self._consumer.close()
            raise self._unreadable(error.args[0]) from None
        self._consumer.assign(starts)
        self._heard = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    @property
    def caught_up(self) -> bool:
        """Whether all that the topics held at the start has been read."""
        return not self._unread

    def read(self, timeout: float = 0.1) -> list[Message]:
        """Once it has caught up, it waits out an outage of any length."""
        messages = []
        for message in self._consumer.consume(_MESSAGES, timeout):
            error = message.error()
            if error is None:
                messages.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unread.pop(partition_of(message), None)
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # the group is never used
                raise self._unreadable(error)
        if self._unread:
            for place in self._consumer.position([TopicPartition(*each) for each in self._unread]):
                if place.offset >= self._unread[partition := Partition(place.topic, place.partition)]:
                    del self._unread[partition]
        if messages:
            self._heard = time.monotonic()
        elif self._unread and time.monotonic() > self._heard + PATIENCE_SECONDS:
            raise self._unreadable(f"nothing came for {PATIENCE_SECONDS:.0f} s")
        return messages

    def backlog(self) -> Iterator[Message]:
        """The messages that are read until it has caught up."""
        while not self.caught_up:
            yield from self.read()

    def _start(self, partition: Partition) -> int:
        start, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), PATIENCE_SECONDS)
        if self._last is not None:
            start = max(start, end - self._last)
        if self._since is not None:
            wanted = TopicPartition(*partition, max(0, round(self._since * 1000)))
            found = self._consumer.offsets_for_times([wanted], PATIENCE_SECONDS)[0].offset
            start = found if found >= 0 else end
        if start < end:
            self._unread[partition] = end
        return int(start)

    def _unreadable(self, cause: object) -> UserError:
        topics = listed(list(dict.fromkeys(partition.topic for partition in self.partitions)))
        return UserError(
            f"Cannot read {topics} ({redacted(self._connection, cause)}). "
            "Check that the brokers are up and that this user may read there."
        )


def _no_topic(topic: str, known: list[str]) -> UserError:
    hint = closest(topic, known)
    return UserError(
        f"Kafka has no topic {quoted(topic)} that this user may see.{hint} Topics: {listed(known) or 'none'}."
    )
