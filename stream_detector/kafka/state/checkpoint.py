"""What a commit records beside its offset."""

from typing import Literal

import msgspec

from stream_detector.kafka.state.store import Blob


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a committed offset: all that is needed to rebuild the state at that offset."""

    format: Literal[1]
    model: Blob
    snapshot: Blob
    start: int  # the input offset at which the snapshot was taken
    resets: int  # reset requests before this offset of the catalogue have been dealt with
    silences: Blob | None = None
    unsent: Blob | None = None  # alerts that no replay would give, and that may not be published yet

    @property
    def blobs(self) -> list[Blob]:
        return [blob for blob in (self.model, self.snapshot, self.silences, self.unsent) if blob]
