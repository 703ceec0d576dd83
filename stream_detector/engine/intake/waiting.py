"""The rows that wait from one batch to the next, and where each row came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_detector.arrays import Float64, Int32, Int64
from stream_detector.engine.rows import ROW, Table
from stream_detector.engine.streams import NO_SLOT
from stream_detector.inputs.batch import Batch

SOURCE = np.dtype(
    [
        ("origin", "O"),  # a File or a Partition
        ("position", "i8"),  # in that
        ("number", "i8"),  # among all the rows that the engine has had, from 0
        ("keep", "O"),  # a tuple of the --keep columns' texts
    ]
)


@dataclass(frozen=True)
class Sources:
    """What a ROW's `source` points into: the rows of a batch, and then those that had been waiting."""

    batch: Batch
    first: int  # the `number` of the batch's first row
    kept: Sequence[str]  # the --keep columns
    earlier: Table  # SOURCE

    def __getitem__(self, sources: Int64) -> Table:
        """A SOURCE for each."""
        batch, found = self.batch, np.empty(len(sources), SOURCE)
        here = sources < len(batch)
        rows = sources[here]
        found["origin"].fill(batch.origin)
        found["position"][here], found["number"][here] = batch.position[rows], self.first + rows
        if self.kept:
            found["keep"][here] = np.fromiter(batch.extras[rows, list(self.kept)].iter_rows(), object)
        else:
            found["keep"].fill(())
        found[~here] = self.earlier[sources[~here] - len(batch)]
        return found


@dataclass
class Waiting:
    """Waiting rows of any stream, in no order. A line whose slot is NO_SLOT is free.

    Few streams ever have any, so they are not among the arrays that hold a line for each stream.
    """

    rows: Table  # (k,) ROW
    values: Float64  # (k, width); a single reading is in the first column
    sources: Table  # (k,) SOURCE

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, ROW), np.zeros((0, 0)), np.empty(0, SOURCE))

    def _lines(self, lines: Int64) -> Self:
        return type(self)(self.rows[lines], self.values[lines], self.sources[lines])

    def used(self) -> Self:
        return self._lines(np.flatnonzero(self.rows["slot"]))

    def take(self, slots: Int32 | Int64) -> Self:
        """Remove the rows of these streams, and return them with each stream's in the order of its queue."""
        if not len(self.rows):
            return self
        lines = np.flatnonzero(np.isin(self.rows["slot"], slots[slots != NO_SLOT], kind="table"))
        taken = self._lines(lines[np.argsort(self.rows["repeat"][lines], kind="stable")])
        self.rows["slot"][lines] = NO_SLOT
        return taken

    def add(self, new: Self) -> None:
        count, width = len(new.rows), max(self.values.shape[1], new.values.shape[1])
        free = np.flatnonzero(self.rows["slot"] == NO_SLOT)
        if len(free) == len(self.rows):
            self.rows, self.values, self.sources = new.rows, new.values, new.sources
            return
        if len(free) < count:
            more = len(self.rows) // 2 + count
            free = np.append(free, np.arange(len(self.rows), len(self.rows) + more))
            self.rows = np.append(self.rows, np.zeros(more, ROW))
            self.sources = np.append(self.sources, np.empty(more, SOURCE))
            self.values = np.pad(self.values, ((0, more), (0, 0)))
        lines, self.values = free[:count], widened(self.values, width)
        self.rows[lines], self.sources[lines] = new.rows, new.sources
        self.values[lines] = widened(new.values, width)


def widened(values: Float64, width: int) -> Float64:
    """One stream may come as whole rows in one file, and as single readings in the next."""
    lacking = width - values.shape[1]
    return np.pad(values, ((0, 0), (0, lacking)), constant_values=np.nan) if lacking else values
