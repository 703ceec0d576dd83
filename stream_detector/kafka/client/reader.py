"""Looks up and reads partitions on a connection of its own, which no fetch of the input holds up."""

import time
from collections.abc import Generator
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import BrokerTimeout, new_consumer
from stream_detector.kafka.client.fetch import offset_of
from stream_detector.settings.kafka import Connection

ANSWER_SECONDS = 5


def unjoined_consumer(
    connection: Connection, group: str, wait_ms: int, *, uncommitted: bool = False
) -> Consumer:
    """It is assigned partitions by hand, and never joins the group."""
    fixed = {
        "group.id": group,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_uncommitted" if uncommitted else "read_committed",
    }
    others = {key: value for key, value in connection.kafka.items() if key not in fixed}
    return new_consumer(
        connection.model_copy(update={"kafka": others}), {"fetch.wait.max.ms": wait_ms}, fixed
    )


def read_refused(topic: str) -> UserError:
    return UserError(f"Kafka refused a read of {quoted(topic)}. Allow this user to read it.")


class Reader:
    """Each method raises `BrokerTimeout` if it gets no answer.

    With `uncommitted`, a partition's end and the group's commits are not held back by open transactions.
    """

    def __init__(self, connection: Connection, group: str, *, uncommitted: bool = False) -> None:
        self._consumer = unjoined_consumer(connection, group, wait_ms=10, uncommitted=uncommitted)

    def count_partitions(self, topic: str) -> int:
        with suppress(KafkaException):
            if count := len(
                self._consumer.list_topics(topic, timeout=ANSWER_SECONDS).topics[topic].partitions
            ):
                return count
        raise BrokerTimeout

    def watermarks(self, partition: Partition) -> tuple[int, int]:
        """The partition's oldest offset and its end."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            with suppress(KafkaException):  # as while a leader is elected
                marks = self._consumer.get_watermark_offsets(TopicPartition(*partition), timeout=left)
                if marks and min(marks) >= 0:
                    return marks
            # The partition may be newer than what this client knows of its topic.
            with suppress(KafkaException):
                self._consumer.list_topics(partition.topic, timeout=1)
            time.sleep(0.05)
        raise BrokerTimeout

    def committed(self, partitions: list[Partition]) -> list[TopicPartition]:
        with suppress(KafkaException):
            found = self._consumer.committed([TopicPartition(*each) for each in partitions], ANSWER_SECONDS)
            if not any(each.error for each in found):
                return found
        raise BrokerTimeout

    def read(self, partition: Partition, start: int, end: int) -> Generator[Message]:
        """The messages from `start` up to `end`. It waits for the transactions that are open among them."""
        self._consumer.assign([TopicPartition(*partition, start)])
        try:
            while start < end:
                message = self._next(partition.topic)
                start = offset_of(message) if message.error() else offset_of(message) + 1
                if not message.error():
                    yield message
        finally:
            self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()

    def _next(self, topic: str) -> Message:
        """A message, or the event that marks the partition's present end."""
        deadline = time.monotonic() + 3 * ANSWER_SECONDS
        while time.monotonic() < deadline:
            if (message := self._consumer.poll(1)) is not None:
                if not (error := message.error()) or error.code() == KafkaError._PARTITION_EOF:
                    return message
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise read_refused(topic)
        raise BrokerTimeout
