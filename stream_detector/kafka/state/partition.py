"""What a worker holds for one input partition."""

import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.checkpoint import Checkpoint
from stream_detector.kafka.state.silence import Silence

_INPUT_PER_SNAPSHOT_BYTE = 12
_LEAST_INPUT_BYTES = 64 << 20
_OLDEST_SECONDS = 300


@dataclass
class PartitionState:
    partition: Partition
    engine: Engine
    silence: Silence
    checkpoint: Checkpoint  # what the next commit will name
    position: int  # the next offset to read
    published: int  # rows before this offset only rebuild the state, since their results were published
    committed: tuple[int, Checkpoint] | None = None
    unsaved: dict[str, bytes | None] = field(default_factory=dict)  # new blobs for the checkpoint, by field
    replaying: bool = True
    input_bytes: int = 0  # roughly, since the snapshot
    snapshot_time: float = field(default_factory=time.monotonic)

    @property
    def progress(self) -> tuple[int, Checkpoint]:
        """What a commit would record now."""
        return max(self.position, self.published), self.checkpoint

    def record(self, **fields: object) -> None:
        """Change what the next commit will name."""
        self.checkpoint = replace(self.checkpoint, **fields)

    def take_snapshot(self) -> None:
        """The next commit saves it."""
        self.unsaved["snapshot"] = self.engine.snapshot()
        self.record(start=self.position)
        self.input_bytes, self.snapshot_time = 0, time.monotonic()

    def snapshot_due(self, low: int) -> bool:
        """Snapshots cost a small share of the work, and stay well ahead of `low`, the input's oldest offset."""
        start = self.checkpoint.start
        return self.position > start and (
            self.input_bytes >= max(_INPUT_PER_SNAPSHOT_BYTE * self.engine.streams.nbytes, _LEAST_INPUT_BYTES)
            or time.monotonic() > self.snapshot_time + _OLDEST_SECONDS
            or (low > 0 and start - low < self.position - start)
        )
