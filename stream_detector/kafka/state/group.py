"""What a worker can learn of the rest of its group: the partitions of its topics, and their last commits."""

from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.reader import Reader
from stream_detector.kafka.state.checkpoint import Commit, read_checkpoint
from stream_detector.kafka.state.store import Store
from stream_detector.settings.kafka import Connection


class Group:
    """The catalogue has an entry for each number of partitions that the group has seen a topic have."""

    def __init__(self, connection: Connection, group: str, store: Store) -> None:
        self._store = store
        self._written: set[str] = set()  # entries that the catalogue may not show yet
        self.reader = Reader(connection, group, uncommitted=True)

    def count_partitions(self, topic: str) -> int:
        """Ask the broker, and tell the other workers if the number is new."""
        count = self.reader.count_partitions(topic)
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

    def end_of(self, partition: Partition) -> int:
        """Past all that has been sent to the partition, even in transactions that are still open."""
        return self.reader.watermarks(partition)[1]

    def commits(self, topic: str) -> dict[Partition, Commit]:
        """Of the partitions that a worker has ever committed."""
        partitions = [Partition(topic, number) for number in range(max(self._counts(topic), default=0))]
        return {
            Partition(topic, each.partition): Commit(each.offset, checkpoint)
            for each in self.reader.committed(partitions)
            if (checkpoint := read_checkpoint(each.metadata))
        }

    def close(self) -> None:
        self.reader.close()

    def _counts(self, topic: str) -> set[int]:
        names = (name.partition("/") for name in (*self._store.catalogue["partitions"], *self._written))
        return {int(count) for name, _, count in names if name == topic and count.isdecimal()}
