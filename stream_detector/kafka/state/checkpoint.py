"""What a commit records beside its offset."""

from typing import Final, Literal, NamedTuple

import msgspec

from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.store import Blob, Store

FORMAT: Final = 2
"""Format 1 had only the fields up to `unsent`. They have the same meaning, and the others have defaults."""


class Request(msgspec.Struct, frozen=True, array_like=True):
    """A partition waits for streams that may have moved to it."""

    streams: Blob  # their names, each with the Kafka timestamp of its first waiting message
    timestamp: int  # the earliest of those

    @property
    def id(self) -> str:
        return self.streams.id[:8]


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a committed offset: all that is needed to rebuild the state at that offset.

    As JSON it must fit a broker's default limit of 4,096 bytes, so `changes` and `answered` are capped.
    """

    format: Literal[1, 2]
    model: Blob
    snapshot: Blob
    start: int  # the input offset at which the snapshot was taken
    resets: int  # reset requests before this offset of the catalogue have been dealt with
    silences: Blob | None = None
    unsent: Blob | None = None  # alerts that no replay would give, and that may not be published yet
    model_id: str = ""
    heard: Blob | None = None  # when each stream in the snapshot was last heard
    changes: tuple[
        tuple[int, Blob], ...
    ] = ()  # since the snapshot, each with the input offset that it precedes
    reach: int = 0  # past the commit, alerts may have been published for rows up to this offset
    inexact: bool = False  # the state may not hold the episodes that were published
    request: Request | None = None
    answered: dict[str, int] = {}  # other partitions' requests, by id: 1 if `replies` has something for it
    replies: Blob | None = None

    @property
    def blobs(self) -> list[Blob]:
        named = (self.model, self.snapshot, self.silences, self.unsent, self.heard, self.replies)
        changes = (blob for _, blob in self.changes)
        return [blob for blob in (*named, *changes, self.request and self.request.streams) if blob]


class Commit(NamedTuple):
    offset: int
    checkpoint: Checkpoint


def read_checkpoint(text: str | bytes | None) -> Checkpoint | None:
    """None if another program or a newer release wrote it."""
    try:
        return msgspec.json.decode(text or "", type=Checkpoint)
    except msgspec.DecodeError:
        return None


def copy_commit(store: Store, partition: Partition, commit: Commit) -> None:
    """To the catalogue, in case the group's own expires."""
    store.write_entry(
        f"owner/{partition.key}", b"%d %s" % (commit.offset, msgspec.json.encode(commit.checkpoint))
    )


def copied_commit(store: Store, partition: Partition) -> Commit | None:
    """None if the catalogue has none that this release can read."""
    entry = store.catalogue["owner"].get(partition.key)
    offset, _, text = (entry.value if entry else b"").partition(b" ")
    checkpoint = read_checkpoint(text)
    return Commit(int(offset), checkpoint) if checkpoint else None
