"""What the engine makes of a batch."""

from dataclasses import dataclass, field
from typing import Final, Self

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.intake.intake import Admitted
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.scored import Scored
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.model.file.schema import TimeKind
from stream_detector.model.jit import compiled
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS

ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"

_STATUSES = pl.Series("status", STATUS_NAMES)
_FOUND: Final = (
    "time", "label", "status", "flags", "score", "lstm_error", "pca_error", "alerting", "sequence",
    "expected", "actual",
)  # fmt: skip


@dataclass
class Results:
    """Each array has a line for each row of the batch, in its order, with what was known at the row's arrival.

    A row that had to wait gets a second line when it is scored, in `released` of the same or of later results.
    """

    model: Bundle
    batch: Batch
    number: Int64  # among all the rows that the engine has had, from 0
    slot: Int32  # of its stream
    member: Int32  # its place in `model.members`, or NO_MEMBER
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
    def empty(cls, model: Bundle, batch: Batch, number: Int64, explain: bool) -> Self:
        n, sensors = len(number), len(model.schema.sensors)
        score, lstm_error, pca_error = np.full((3, n), np.nan, np.float32)
        return cls(
            model,
            batch,
            number,
            slot=np.empty(n, np.int32),
            member=np.empty(n, np.int32),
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

    def fill(self, at: Int64, found: Scored, alerting: Bool, sensors: Int64, first: int) -> None:
        """Put a chunk's findings in these lines. `sensors` are the member's, and `first` is the first `sequence`."""
        of_rows = self.time, self.label, self.status, self.flags, self.alerting, self.sequence
        _fill_rows(at, found.rows, alerting, first, *of_rows)
        at, decided = at[found.windows.scored], found.decided
        self.score[at], self.pca_error[at] = decided.score, decided.pca_error
        self.lstm_error[at] = found.scaled.lstm_error
        self.missing[sensors] += found.missing
        if self.expected is not None and self.actual is not None:
            cells = np.ix_(at, sensors)
            self.expected[cells], self.actual[cells] = found.expected(slice(None)), found.actual(slice(None))

    def leave_out(self, at: Int64) -> None:
        """No member fits the rows in these lines."""
        self.status[at], self.time[at] = Status.NO_MEMBER, self.batch.time[at]
        self.label[at] = False if self.batch.label is None else self.batch.label[at]
        self.flags[at] = self.alerting[at] = self.sequence[at] = 0

    def copy_lines(self, at: Int64, other: Self, lines: Int64) -> None:
        for name in _FOUND:
            if (array := getattr(self, name)) is not None:
                array[at] = getattr(other, name)[lines]

    def add_released(self, admitted: Admitted, found: Self, lines: Int64, done: int, sensors: Int64) -> None:
        """`found` has a line for each admitted row, and `lines` are those of the rows that waited.

        `done` lines here come before the admitted batch's, and `sensors` are the member's.
        """
        batch, kept = admitted.sources.batch, admitted.sources.kept
        lines = lines[np.argsort(admitted.rows["index"][lines], kind="stable")]
        rows = admitted.rows[lines]
        sources, values = admitted.sources[rows["source"]], np.full((len(rows), len(self.missing)), np.nan)
        scored = rows["status"] <= Status.WARMING
        values[np.ix_(np.flatnonzero(scored), sensors)] = admitted.values[rows["line"][scored]]
        origins = sources["origin"]
        for own in np.split(np.arange(len(rows)), np.flatnonzero(origins[1:] != origins[:-1]) + 1):
            texts = sources["keep"][own].tolist() if kept else None
            part = Batch(
                origins[own[0]], sources["position"][own], batch.names, batch.stream[rows["index"][own]],
                rows["time"][own], values[own], pl.DataFrame(texts, dict.fromkeys(kept, pl.String), orient="row"),
            )  # fmt: skip
            released = self.empty(self.model, part, sources["number"][own], self.expected is not None)
            released.copy_lines(np.arange(len(own)), found, lines[own])
            releasing = rows["index"][own] + done
            released.slot, released.member = self.slot[releasing], self.member[releasing]
            self.released.append(released)

    @property
    def threshold(self) -> Float32:
        """Of each row's member; NaN without one."""
        return self.model.thresholds[self.member]

    @property
    def above(self) -> Bool:
        return self.score > self.threshold

    def frame(self) -> pl.DataFrame:
        """The scores table. A --keep column that is named like another gets the prefix `keep.`."""
        score = pl.Series("score", self.score, nan_to_null=True)
        threshold = pl.Series("threshold", self.threshold, nan_to_null=True)
        columns = [
            self.batch.stream_column(),
            time_column(self.time, self.model.schema.time_kind),
            score,
            threshold,
            (score > threshold).alias("above"),
            pl.Series("alerting", self.alerting),
            pl.Series("lstm_error", self.lstm_error, nan_to_null=True),
            pl.Series("pca_error", self.pca_error, nan_to_null=True),
            _STATUSES[self.status],
        ]
        if self.model.routes:
            names = pl.Series("member", [*(member.manifest.name for member in self.model.members), None])
            columns.append(names[self.member])
        taken = {column.name for column in columns}
        for name in self.model.schema.columns.keep:
            columns.append(self.batch.extras[name].alias(f"keep.{name}" if name in taken else name))
        return pl.DataFrame(columns)


@compiled
def _fill_rows(
    at: Int64, rows: Table, found_alerting: Bool, first: int,
    time: Int64, label: Bool, status: UInt8, flags: UInt8, alerting: Bool, sequence: Int64,
) -> None:  # fmt: skip
    for i, line in enumerate(at):
        row = rows[i]
        time[line], label[line], status[line], flags[line] = row.time, row.label, row.status, row.flags
        alerting[line], sequence[line] = found_alerting[i], first + i


def time_column(time: Int64, kind: TimeKind) -> pl.Series:
    """Ticks as dates in UTC, a counter's values, or row numbers."""
    known = pl.Series(
        "time", time / TICKS if kind == "counter" else time if kind == "date" else time // TICKS
    )
    if (unknown := time == NO_TIME).any():
        known = known.scatter(np.flatnonzero(unknown), None)
    return known.cast(pl.Datetime("us", "UTC")) if kind == "date" else known
