"""The first partition of the state topic: small entries that every worker follows."""

import time
from typing import NamedTuple

from confluent_kafka import KafkaError, TopicPartition

from stream_detector.kafka.client.reader import read_refused, unjoined_consumer
from stream_detector.settings.kafka import Connection, Membership

CATALOGUE = 0

_KINDS = ("owner", "blob", "reset", "reset-done", "partitions", "moved")


class Entry(NamedTuple):
    offset: int
    value: bytes


class Catalogue:
    """The latest value of each key, as compaction leaves it. A key is `kind/name`.

    owner/TOPIC/PARTITION    a copy of a recent commit: its offset, a space and its checkpoint
    blob/TOPIC/PARTITION/ID  where a blob lies
    reset/STREAM             a request to reset or retire a stream; reset-done/STREAM confirms it
    partitions/TOPIC/COUNT   the topic has had this many partitions
    moved/EPISODE            the partition to which an open episode has moved
    """

    def __init__(self, connection: Connection, membership: Membership) -> None:
        self.topic = membership.state_topic
        self.end = 0  # every entry before this offset has been read
        self.complete = False  # whether it has been read to its end once
        self._kinds: dict[str, dict[str, Entry]] = {kind: {} for kind in _KINDS}
        self.last = dict.fromkeys(self._kinds, -1)  # the offset of each kind's newest entry
        self._reader = unjoined_consumer(connection, membership.group, wait_ms=100)
        self._reader.assign([TopicPartition(self.topic, CATALOGUE, 0)])  # "beginning" takes a slow look-up

    def __getitem__(self, kind: str) -> dict[str, Entry]:
        """Entries by name, oldest first."""
        return self._kinds[kind]

    def follow(self, timeout: float = 0) -> None:
        """Take in what has arrived."""
        for message in self._reader.consume(10_000, timeout):
            if error := message.error():
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise read_refused(self.topic)
                self.complete |= error.code() == KafkaError._PARTITION_EOF
                continue
            offset, value = message.offset() or 0, message.value()
            self.end = offset + 1
            kind, _, name = (message.key() or b"").decode(errors="replace").partition("/")
            if (entries := self._kinds.get(kind)) is not None:
                entries.pop(name, None)
                if value is not None:
                    entries[name], self.last[kind] = Entry(offset, value), offset

    def load(self, timeout: float) -> bool:
        """Read to the end, and say whether that was done in time."""
        deadline = time.monotonic() + timeout
        while not self.complete and time.monotonic() < deadline:
            self.follow(0.01)
        return self.complete

    def close(self) -> None:
        self._reader.close()
