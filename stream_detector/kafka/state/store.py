"""Keeps blobs of any size, such as snapshots and models, in the compacted state topic.

A blob is written once, in chunks, under keys that no other writer uses. The catalogue lists it, so
that it can be deleted even if its writer died before a commit named it.
"""

import secrets
import zlib
from collections.abc import Collection
from contextlib import closing

import msgspec

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.reader import Reader
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import Topic, TopicSpec
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.state.catalogue import CATALOGUE, Catalogue
from stream_detector.settings.kafka import Connection, Membership

STATE_TOPIC = TopicSpec(
    partitions=5,
    required={"cleanup.policy": "compact"},
    tuning={  # only closed segments are compacted, so close them early
        "segment.bytes": str(64 << 20),
        "segment.ms": "600000",
        "min.cleanable.dirty.ratio": "0.1",
        "delete.retention.ms": "600000",
    },
)


class BlobMissing(UserError):
    """It was deleted from the state topic."""


class Blob(msgspec.Struct, frozen=True, array_like=True):
    """Where a blob lies in the state topic."""

    id: str
    partition: int
    chunks: int
    offset: int = 0  # of its first chunk

    def key(self, chunk: int) -> bytes:
        return f"chunk/{self.id}/{chunk}".encode()


class Store:
    def __init__(
        self, connection: Connection, membership: Membership, topic: Topic, shutdown: Shutdown
    ) -> None:
        self.catalogue = Catalogue(connection, membership)
        self.outbox = Outbox(
            connection, shutdown, {"delivery.report.only.error": False, "batch.size": topic.message_bytes}
        )
        self._topic = membership.state_topic
        self._partitions, self._chunk_bytes = topic.partitions, topic.value_bytes
        self.reader = Reader(connection, membership.group)

    def write_entry(self, key: str, value: bytes | None) -> None:
        """Write an entry of the catalogue."""
        self.outbox.send(self._topic, value, key, partition=CATALOGUE)

    def save(self, owner: Partition, data: bytes) -> Blob:
        """Returns when the broker has all of it."""
        starts = range(0, len(data) or 1, self._chunk_bytes)
        blob = Blob(secrets.token_hex(8), self._chunk_partition(owner), len(starts))
        listing = (f"blob/{_prefix(owner)}{blob.id}", msgspec.json.encode(blob))
        self.write_entry(*listing)
        self.outbox.flush()
        first = self.outbox.send_now(self._topic, data[: self._chunk_bytes], blob.key(0), blob.partition)
        for chunk, start in enumerate(starts[1:], 1):
            piece = data[start : start + self._chunk_bytes]
            self.outbox.send(self._topic, piece, blob.key(chunk), partition=blob.partition)
        # Again, in case this worker stalled midway and its successor deleted the first.
        self.write_entry(*listing)
        self.outbox.flush()
        return msgspec.structs.replace(blob, offset=first)

    def load(self, blob: Blob) -> bytes:
        partition, chunks = Partition(self._topic, blob.partition), list[bytes]()
        low, high = self.reader.watermarks(partition)
        if blob.offset >= low:
            with closing(self.reader.read(partition, blob.offset, high)) as messages:
                for message in messages:
                    if message.key() == blob.key(len(chunks)) and (value := message.value()) is not None:
                        chunks.append(value)
                        if len(chunks) == blob.chunks:
                            return b"".join(chunks)
        raise BlobMissing(f"{self._topic} no longer holds its checkpoint.")

    def delete_others(self, owner: Partition, keep: Collection[Blob]) -> None:
        """Delete the owner's other blobs.

        Call it after a confirmed commit that names `keep`, without following the catalogue in between.
        Whatever it lists was then written before that commit, so no later owner can need it.
        """
        listed, prefix = self.catalogue["blob"], _prefix(owner)
        kept = {prefix + blob.id for blob in keep}
        for name in [name for name in listed if name.startswith(prefix) and name not in kept]:
            blob = _listed_blob(listed.pop(name).value)
            if blob and blob.partition < self._partitions:
                keys = [blob.key(chunk) for chunk in range(blob.chunks)]
                self.outbox.send_all(self._topic, [None] * len(keys), keys, partition=blob.partition)
                self.outbox.flush()
            self.write_entry(f"blob/{name}", None)

    def owners(self) -> set[Partition]:
        """The input partitions for which the group has ever committed."""
        places = (name.partition("/") for name in self.catalogue["owner"])
        return {Partition(topic, int(number)) for topic, _, number in places if number.isdecimal()}

    def close(self) -> None:
        self.reader.close()
        self.catalogue.close()
        self.outbox.close()

    def _chunk_partition(self, owner: Partition) -> int:
        """Chunks stay out of the catalogue's partition if there is another."""
        others = self._partitions - 1
        return 1 + (zlib.crc32(owner.topic.encode()) + owner.partition) % others if others else CATALOGUE


def _listed_blob(entry: bytes) -> Blob | None:
    try:
        return msgspec.json.decode(entry, type=Blob)
    except msgspec.DecodeError:
        return None


def _prefix(owner: Partition) -> str:
    return f"{owner.key}/"
