"""The one columnar type that files, frames and messages are read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float64, Int32, Int64

NO_TIME: Final = -(2**63)
NO_STREAM: Final = -1
DEFAULT_STREAM: Final = "default"
"""The stream of a lone file or frame without a stream column."""


class File(NamedTuple):
    name: str


class Partition(NamedTuple):
    topic: str
    partition: int

    @property
    def key(self) -> str:
        """As it is stored in the state topic, and in the keys and headers of messages."""
        return f"{self.topic}/{self.partition}"


@dataclass(frozen=True)
class Batch:
    """Rows from one file or one partition, in the order in which they happened."""

    origin: File | Partition
    position: Int64  # (n,) row of the file, counting data rows from 1, or offset in the partition
    names: Sequence[str]  # stream ids; repeats and unused ones are allowed
    stream: Int32  # (n,) index into `names`, or NO_STREAM
    time: Int64  # (n,) ticks since the epoch or of the counter, or NO_TIME
    values: Float64  # (n, sensors) in the user's units, C order; NaN where missing. With `tag`: (n, 1)
    extras: pl.DataFrame = field(default_factory=pl.DataFrame)  # (n, Schema.extras) as text
    tag: Int32 | None = None  # (n,) with one tag a row: the sensor's index, or -1 for another tag
    label: Bool | None = None  # (n,) where the history has labels
    cause: NDArray[np.object_] | None = None  # (n,) with labels and --cause: a text, or None
    repairs: Int64 | None = None  # (n,) with --events-where: its stream's repairs before the row

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: slice | Int64) -> Self:
        arrays: dict[str, Any] = {name: part[rows] for name, part in self.arrays().items()}
        return replace(self, **arrays, extras=self.extras[rows] if self.extras.width else self.extras)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The fields that are arrays with an element for each row."""
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}

    def stream_column(self) -> pl.Series:
        """Each row's stream id; null where it has none."""
        ids = pl.Series("stream", [*self.names, None], dtype=pl.String)
        return ids[self.stream]  # NO_STREAM indexes the end
