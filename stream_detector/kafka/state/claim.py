"""What a worker holds for one input partition, and what a commit records of it."""

import time
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.store import Blob
from stream_detector.kafka.worker.silence import Silence

_INPUT_PER_SNAPSHOT_BYTE = 12
_LEAST_INPUT_BYTES = 64 << 20
_OLDEST_SECONDS = 300


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a committed offset: all that is needed to rebuild the state at that offset."""

    format: Literal[1]
    model: Blob
    snapshot: Blob
    start: int  # the input offset at which the snapshot was taken
    resets: int  # requests before this offset of the catalogue have been dealt with
    silences: Blob | None = None
    unsent: Blob | None = None  # alerts that no replay would give, and that may not be published yet

    @property
    def blobs(self) -> list[Blob]:
        return [blob for blob in (self.model, self.snapshot, self.silences, self.unsent) if blob]


@dataclass
class Claim:
    partition: Partition
    engine: Engine
    silence: Silence
    checkpoint: Checkpoint  # what the next commit will name
    position: int  # the next offset to read
    published: int  # rows before this offset only rebuild the state: an earlier owner has answered for them
    committed: tuple[int, Checkpoint] | None = None
    replaying: bool = True
    input_bytes: int = 0  # roughly, since the snapshot
    snapshot_time: float = field(default_factory=time.monotonic)

    @property
    def progress(self) -> tuple[int, Checkpoint]:
        """What a commit would record now."""
        return max(self.position, self.published), self.checkpoint

    def snapshot_due(self, low: int) -> bool:
        """Snapshots cost a small share of the work, and stay well ahead of `low`, the input's oldest offset."""
        start = self.checkpoint.start
        return self.position > start and (
            self.input_bytes >= max(_INPUT_PER_SNAPSHOT_BYTE * self.engine.streams.nbytes, _LEAST_INPUT_BYTES)
            or time.monotonic() > self.snapshot_time + _OLDEST_SECONDS
            or (low > 0 and start - low < self.position - start)
        )
