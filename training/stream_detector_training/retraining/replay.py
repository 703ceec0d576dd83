"""What a model makes of the rows that it is to be retrained on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, Self

import numpy as np

from stream_detector.arrays import Bool, Float32, Int64
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Batch
from stream_detector.model.model import Bundle
from stream_detector_training.evaluation.seen import fingerprints, recognise
from stream_detector_training.measures.timeline import on_timeline

_STEP: Final = 50_000  # rows
_FROM_ENGINE: Final = [
    ("number", "i8"), ("sequence", "i8"), ("time", "i8"), ("score", "f4"), ("status", "u1"), ("label", "?"),
    ("alerting", "?"),
]  # fmt: skip
_ROW: Final = np.dtype([*_FROM_ENGINE, ("stream", "i4"), ("seen", "?")], align=True)


@dataclass(frozen=True)
class Replay:
    """The rows that have a place in time, each stream's together and in order."""

    rows: Table  # (n,) `number` is the row's place in the batch, and `seen` says that the model was trained on it
    residuals: Float32  # (n, sensors) actual less expected, in the user's units; NaN without a score
    names: list[str]
    without_member: int = 0  # how many of the batch's rows no member fits

    @classmethod
    def of(cls, model: Bundle, batch: Batch) -> Self:
        rows = np.empty(len(batch), _ROW)
        residuals = np.empty((len(batch), len(model.schema.sensors)), np.float32)
        rows["stream"], rows["seen"] = (
            batch.stream,
            recognise(model.arrays, fingerprints(batch), batch.stream),
        )
        parts = (batch[start : start + _STEP] for start in range(0, len(batch), _STEP))
        for results in process_history(Engine(model), parts, explain=True):
            assert results.actual is not None
            assert results.expected is not None
            residuals[results.number] = (results.actual - results.expected).clip(-1e18, 1e18)
            for name, _ in _FROM_ENGINE:
                rows[name][results.number] = getattr(results, name)
        placed = np.flatnonzero(on_timeline(rows["status"]))
        if not len(placed):
            raise UserError("No row got a score. The status column of `stream-detector score` says why.")
        placed = placed[np.lexsort((rows["sequence"][placed], rows["stream"][placed]))]
        unfit = int((rows["status"] == Status.NO_MEMBER).sum())
        return cls(rows[placed], residuals[placed], list(batch.names), unfit)

    def only(self, keep: Bool) -> Self:
        return replace(self, rows=self.rows[keep], residuals=self.residuals[keep])

    @cached_property
    def firsts(self) -> Bool:
        """(n,) a stream's first row."""
        firsts: Bool = np.diff(self.rows["stream"], prepend=-2) != 0
        return firsts

    @cached_property
    def streams(self) -> dict[str | None, slice]:
        """The rows of each. None stands for records without a stream."""
        starts, names = np.flatnonzero(self.firsts).tolist(), [*self.names, None]
        ends = [*starts[1:], len(self.rows)]
        return {names[self.rows["stream"][a]]: slice(a, b) for a, b in zip(starts, ends, strict=True)}

    def between(self, stream: str | None, start: int, end: int) -> Int64:
        """The stream's rows from one time to another, both included, in order of time."""
        own = self.streams.get(stream, slice(0, 0))
        order, times = (part[own] for part in self._by_time)
        rows: Int64 = order[times.searchsorted(start) : times.searchsorted(end, "right")]
        return rows

    @cached_property
    def _by_time(self) -> tuple[Int64, Int64]:
        """A clock may have been set back."""
        order = np.lexsort((self.rows["time"], self.rows["stream"]))
        return order, self.rows["time"][order]
