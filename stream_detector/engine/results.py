"""What the engine makes of a batch."""

from dataclasses import dataclass, field
from typing import Final, Self

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from stream_detector.engine.alerts import Alert
from stream_detector.engine.intake.intake import Admitted
from stream_detector.engine.scoring.scored import Scored
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.model.file.schema import TimeKind
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS

ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"

_STATUSES = pl.Series("status", STATUS_NAMES)
_FOUND: Final = (
    "slot", "time", "label", "status", "flags", "score", "lstm_error", "pca_error", "alerting", "sequence",
    "expected", "actual",
)  # fmt: skip


@dataclass
class Results:
    """Each array has a line for each row of the batch, in its order, with what was known at the row's arrival.

    A row that had to wait gets a second line when it is scored, in `released` of the same or of later results.
    """

    model: Model
    batch: Batch
    number: Int64  # among all the rows that the engine has had, from 0
    slot: Int32  # of its stream
    time: Int64  # the batch's, or the interval that a reading completed, or the row's number in its stream
    label: Bool  # of that row or interval
    status: UInt8
    flags: UInt8  # as in ROW
    score: Float32  # NaN where there is none, as are both errors
    lstm_error: Float32
    pca_error: Float32
    alerting: Bool
    sequence: Int64  # rises within a stream in the order in which its rows were scored
    missing: Int64  # (sensors,) how many values were missing
    expected: Float64 | None = None  # (n, sensors) in the user's units; only on request
    actual: Float64 | None = None  # the same, of the row as it was scored
    alerts: list[Alert] = field(default_factory=list)  # in the order of the rows that caused them
    causes: list[int] = field(default_factory=list)  # the `number` of each alert's row; -1 for an eviction
    released: list[Self] = field(default_factory=list)  # each of one origin; they have no alerts of their own
    evicted: list[str] = field(default_factory=list)

    @classmethod
    def empty(cls, model: Model, batch: Batch, number: Int64, explain: bool) -> Self:
        n, sensors = len(number), len(model.schema.sensors)
        score, lstm_error, pca_error = np.full((3, n), np.nan, np.float32)
        return cls(
            model,
            batch,
            number,
            slot=np.empty(n, np.int32),
            time=np.empty(n, np.int64),
            label=np.empty(n, np.bool_),
            status=np.empty(n, np.uint8),
            flags=np.empty(n, np.uint8),
            score=score,
            lstm_error=lstm_error,
            pca_error=pca_error,
            alerting=np.empty(n, np.bool_),
            sequence=np.empty(n, np.int64),
            missing=np.zeros(sensors, np.int64),
            expected=np.full((n, sensors), np.nan) if explain else None,
            actual=np.full((n, sensors), np.nan) if explain else None,
        )

    def fill(self, at: Int64, found: Scored, alerting: Bool) -> None:
        """Put a chunk's findings in these lines."""
        rows, decided = found.rows, found.decided
        self.slot[at], self.time[at], self.label[at] = rows["slot"], rows["time"], rows["label"]
        self.status[at], self.flags[at], self.alerting[at] = rows["status"], rows["flags"], alerting
        at = at[found.windows.scored]
        self.score[at], self.pca_error[at] = decided.score, decided.pca_error
        self.lstm_error[at] = found.scaled.lstm_error
        self.missing += found.missing
        if self.expected is not None and self.actual is not None:
            self.expected[at], self.actual[at] = found.expected(slice(None)), found.actual(slice(None))

    def copy_lines(self, at: Int64, other: Self, lines: Int64) -> None:
        for name in _FOUND:
            if (array := getattr(self, name)) is not None:
                array[at] = getattr(other, name)[lines]

    def add_released(self, admitted: Admitted, found: Self, lines: Int64) -> None:
        """`found` has a line for each admitted row, and `lines` are those of the rows that waited."""
        batch, kept = admitted.sources.batch, admitted.sources.kept
        lines = lines[np.argsort(admitted.rows["index"][lines], kind="stable")]
        rows = admitted.rows[lines]
        sources, values = admitted.sources[rows["source"]], np.full((len(rows), len(self.missing)), np.nan)
        scored = rows["status"] <= Status.WARMING
        values[scored] = admitted.values[rows["line"][scored]]
        origins = sources["origin"]
        for own in np.split(np.arange(len(rows)), np.flatnonzero(origins[1:] != origins[:-1]) + 1):
            texts = sources["keep"][own].tolist() if kept else None
            part = Batch(
                origins[own[0]], sources["position"][own], batch.names, batch.stream[rows["index"][own]],
                rows["time"][own], values[own], pl.DataFrame(texts, dict.fromkeys(kept, pl.String), orient="row"),
            )  # fmt: skip
            released = self.empty(self.model, part, sources["number"][own], self.expected is not None)
            released.copy_lines(np.arange(len(own)), found, lines[own])
            self.released.append(released)

    @property
    def above(self) -> Bool:
        return self.score > np.float32(self.model.manifest.policy.threshold)

    def frame(self) -> pl.DataFrame:
        """The scores table. A --keep column that is named like another gets the prefix `keep.`."""
        score = pl.Series("score", self.score, nan_to_null=True)
        threshold = np.full(len(score), self.model.manifest.policy.threshold, np.float32)
        columns = [
            self.batch.stream_column(),
            time_column(self.time, self.model.schema.time_kind),
            score,
            pl.Series("threshold", threshold),
            (score > pl.Series(threshold)).alias("above"),
            pl.Series("alerting", self.alerting),
            pl.Series("lstm_error", self.lstm_error, nan_to_null=True),
            pl.Series("pca_error", self.pca_error, nan_to_null=True),
            _STATUSES.gather(self.status),
        ]
        taken = {column.name for column in columns}
        for name in self.model.schema.columns.keep:
            columns.append(self.batch.extras[name].alias(f"keep.{name}" if name in taken else name))
        return pl.DataFrame(columns)


def time_column(time: Int64, kind: TimeKind) -> pl.Series:
    """Ticks as dates in UTC, a counter's values, or row numbers."""
    known = pl.Series(
        "time", time / TICKS if kind == "counter" else time if kind == "date" else time // TICKS
    )
    if (unknown := time == NO_TIME).any():
        known = known.scatter(np.flatnonzero(unknown), None)
    return known.cast(pl.Datetime("us", "UTC")) if kind == "date" else known
