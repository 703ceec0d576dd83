"""What a worker holds for one input partition."""

import time
from collections import deque
from dataclasses import dataclass, field

import msgspec
from confluent_kafka import Message
from msgspec.structs import replace

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.checkpoint import Checkpoint
from stream_detector.kafka.state.journal import Change
from stream_detector.kafka.state.silence import Silence
from stream_detector.kafka.state.store import Blob

_INPUT_PER_SNAPSHOT_BYTE = 12
_LEAST_INPUT_BYTES = 64 << 20
_OLDEST_SECONDS = 300
_SOONEST_SECONDS = 5
_SMALL_STATE_BYTES = 1 << 20
_MOST_CHANGES = 16


@dataclass
class PartitionState:
    partition: Partition
    engine: Engine
    silence: Silence
    checkpoint: Checkpoint  # what the next commit will name
    position: int  # the next offset to score
    published: int  # rows before this offset only rebuild the state, since their results were published
    committed: tuple[int, Checkpoint] | None = None
    unsaved: dict[str, bytes | None] = field(default_factory=dict)  # new blobs for the checkpoint, by field

    # After a restore.
    replaying: bool = True
    journal: deque[tuple[int, Change]] = field(default_factory=deque)  # what the replay has still to repeat
    unchanged_until: int = 0  # the last owner may have published alerts this far, so changes wait until here
    end_at_restore: int = 0
    restored_episodes: frozenset[str] = frozenset()  # those that were open in the snapshot

    # Messages that were fetched and are not scored yet. They stay only while a request for streams is open.
    queue: list[Message] = field(default_factory=list)
    paused: bool = False  # because the queue is full

    def __post_init__(self) -> None:
        self.fetched = self.position  # the next offset to fetch
        self.position_last_round = self.position
        self.input_bytes = 0  # roughly, since the snapshot
        self.restore_time = self.snapshot_time = time.monotonic()

    @property
    def progress(self) -> tuple[int, Checkpoint]:
        """What a commit would record now."""
        return max(self.position, self.published), self.checkpoint

    @property
    def waiting(self) -> bool:
        """Whether scoring has stopped until other partitions hand over streams."""
        return not self.replaying and self.checkpoint.request is not None

    def record(self, **fields: object) -> None:
        """Change what the next commit will name."""
        self.checkpoint = replace(self.checkpoint, **fields)

    def record_blob(self, name: str, blob: Blob | None) -> None:
        """Name in the checkpoint what was `unsaved`."""
        if name == "change":
            self.record(changes=(*self.checkpoint.changes, (self.position, blob)))
        else:
            self.record(**{name: blob})

    def record_change(self, change: Change) -> None:
        """Call it once the change is applied, and commit before any other."""
        if len(self.checkpoint.changes) < _MOST_CHANGES and "snapshot" not in self.unsaved:
            self.unsaved["change"] = msgspec.msgpack.encode(change)
        else:
            self.take_snapshot()

    def record_reach(self, offsets_ahead: int) -> None:
        reach = max(self.position + offsets_ahead, self.unchanged_until)
        self.record(reach=reach if reach > self.progress[0] else 0)

    def take_snapshot(self) -> None:
        """The next commit saves it."""
        self.input_bytes, self.snapshot_time = 0, time.monotonic()
        self.unsaved |= {"snapshot": self.engine.snapshot(), "heard": self.silence.save_times()}
        self.record(start=self.position, changes=())

    @property
    def can_snapshot(self) -> bool:
        """An inexact state waits until its episodes have been compared with those that were published."""
        return not self.replaying and not self.checkpoint.inexact and self.position > self.checkpoint.start

    def snapshot_due(self, low: int, *, idle: bool) -> bool:
        """Snapshots cost a small share of the work, and stay well ahead of `low`, the input's oldest offset.

        A small state that is idle is saved sooner while it is young, since its streams have just settled.
        """
        start, size, now = self.checkpoint.start, self.engine.state_bytes, time.monotonic()
        oldest: float = _OLDEST_SECONDS
        if idle and size < _SMALL_STATE_BYTES:
            oldest = min(oldest, max(_SOONEST_SECONDS, self.snapshot_time - self.restore_time))
        return self.can_snapshot and (
            self.input_bytes >= max(_INPUT_PER_SNAPSHOT_BYTE * size, _LEAST_INPUT_BYTES)
            or now > self.snapshot_time + oldest
            or (low > 0 and start - low < self.position - start)
        )
