"""What a worker can learn of the rest of its group: the partitions of its topics, and their last commits."""

from typing import NamedTuple

from confluent_kafka import KafkaException, TopicPartition

from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import BrokerTimeout
from stream_detector.kafka.state.catalogue import new_reader
from stream_detector.kafka.state.checkpoint import Checkpoint, read_checkpoint
from stream_detector.kafka.state.store import Store
from stream_detector.settings.kafka import Connection

_ANSWER_SECONDS = 2


class Commit(NamedTuple):
    offset: int
    checkpoint: Checkpoint


class Group:
    """The catalogue has an entry for each number of partitions that the group has seen a topic have."""

    def __init__(self, connection: Connection, group: str, store: Store) -> None:
        self._store = store
        self._written: set[str] = set()  # entries that the catalogue may not show yet
        # Otherwise a read of the commits would wait for every open transaction, a dead worker's too.
        self._reader = new_reader(connection, group, wait_ms=100, isolation="read_uncommitted")

    def count_partitions(self, topic: str) -> int:
        """Ask the broker, and tell the other workers if the number is new."""
        count = self._store.count_partitions(topic)
        known = self._counts(topic)
        # Release 0.1.0 wrote no such entries, but the partitions that it committed show how many there were.
        earlier = 0 if known else sum(owner.topic == topic for owner in self._store.owners())
        for number in sorted({earlier, count} - known - {0}):
            self._written.add(name := f"{topic}/{number}")
            self._store.write_entry(f"partitions/{name}", b"")
        return count

    def has_grown(self, topic: str) -> bool:
        """Whether partitions were added, so that its streams may move. This asks nothing of the broker."""
        return len(self._counts(topic)) > 1

    def partitions(self, topic: str) -> list[Partition]:
        return [Partition(topic, number) for number in range(max(self._counts(topic), default=0))]

    def commits(self, topic: str) -> dict[Partition, Commit]:
        """Of the partitions that a worker has ever committed."""
        asked = [TopicPartition(*partition) for partition in self.partitions(topic)]
        try:
            found = self._reader.committed(asked, timeout=_ANSWER_SECONDS)
        except KafkaException as error:
            raise BrokerTimeout from error
        if any(each.error for each in found):
            raise BrokerTimeout
        return {
            Partition(topic, each.partition): Commit(each.offset, checkpoint)
            for each in found
            if (checkpoint := read_checkpoint(each.metadata))
        }

    def close(self) -> None:
        self._reader.close()

    def _counts(self, topic: str) -> set[int]:
        names = (name.partition("/") for name in (*self._store.catalogue["partitions"], *self._written))
        return {int(count) for name, _, count in names if name == topic and count.isdecimal()}
