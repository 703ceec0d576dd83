"""Turns one table's cells into batches, in the order in which the rows happened."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import NO_TIME, Batch, File
from stream_detector.inputs.cells.names import distinct, names_time, tag_indexes, to_text
from stream_detector.inputs.cells.numbers import to_labels
from stream_detector.inputs.files.readings import FileReadings, Readings
from stream_detector.inputs.files.tables.table import Table
from stream_detector.inputs.files.time_column import (
    checked_ticks,
    find_time,
    holds_clock,
    settle_time,
    time_cells,
)
from stream_detector.model.file.schema import Schema, TimeKind
from stream_detector.settings.files import FileFormat

_NO_EXTRAS = pl.DataFrame()


class MatchedTable:
    """A table matched to a schema. `run` names its stream if the schema has no stream column."""

    def __init__(
        self, table: Table, schema: Schema, run: str, label: str | None = None, cause: str | None = None
    ) -> None:
        """Until `settle` is called, each cell is read alone and as the model remembers, like a message's.

        The table may lack the `cause` column, which is then in another file or in the log.
        """
        columns = schema.columns
        self.table, self._schema, self._run = table, schema, run
        self.format = schema.file_format
        # With --by, a table may lack what only other types of machine have.
        present = [at for at, name in enumerate(schema.sensors) if not columns.by or table.get(name)]
        sensors = tuple(schema.sensors[at] for at in present)
        wide = not columns.tag or (not table.get(columns.tag) and sensors and all(map(table.get, sensors)))
        self.tag = None if wide else table.find(str(columns.tag))
        self._present = present if wide and len(present) < len(schema.sensors) else None
        self._own = schema if self._present is None else schema.model_copy(update={"sensors": sensors})
        self._sensors = table.find_each(sensors if wide else [str(columns.value)])
        self.readings = Readings(self._sensors, self._own)
        self._stream = table.find(columns.stream) if columns.stream else None
        self._label = table.find(label) if label else None
        self._wants_cause, self._cause = bool(cause), table.get(cause) if cause else None
        self._extras = {name: (table.get if columns.by else table.find)(name) for name in schema.extras}
        self._time = self._find_time()
        self._kind: TimeKind = schema.time_kind if self._time else "none"
        self._keys = [column for column in (*self._time, self._stream) if column]
        others = self.tag, self._label, self._cause, *self._extras.values()
        self._text = {*self._keys, *filter(None, others)}
        table.check_repeats({*self._sensors, *self._text} - {*self._time}, columns.ignore, columns.keep)

    def _find_time(self) -> Sequence[str]:
        """A later file may name its dates otherwise, and records need no time."""
        named = self._schema.columns.time
        dated = self._schema.time_kind == "date"
        if all(map(self.table.get, named)):
            found = [self.table.find(name) for name in named]
            if not (dated and len(found) == 1 and holds_clock(self.table.sample[found[0]])):
                return found
        others = [c for c in self.table.columns if not (names_time(c) or c in self.table.unnamed)]
        obvious = find_time(self.table, {*others, *self._sensors}) if dated else ()
        return obvious if obvious or not self._schema.timed else [self.table.find(n) for n in named]

    def settle(self, given: FileFormat, units: dict[str, str]) -> Self:
        """Settle how the table is spelled, from the options given now and from the table as a whole."""
        remembered = self._schema.file_format
        zone, missing = given.timezone or remembered.timezone, given.missing or remembered.missing
        given = given.but(timezone=zone, missing=missing)
        self.readings = FileReadings(self.table, self._sensors, self._own, given, units)
        self.format = self.readings.format
        if self._kind == "date":
            kind, self.format = settle_time(self.table, self._time, self.format, remembered)
            if kind != "date":
                raise UserError(
                    f"{self.table.name}: {quoted(self._time[0])} holds no dates, as the history's time did. "
                    "Give --time-format excel for a spreadsheet's day numbers, or else strptime codes."
                )
        return self

    def batch(self, cells: pl.DataFrame, done: int = 0) -> Batch:
        """`done` rows of the table came before these."""
        tag = tag_indexes(cells[self.tag], self._schema.sensors) if self.tag else None
        extras = {name: _texts(cells, column) for name, column in self._extras.items()}
        return replace(
            self._keyed(cells, done),
            values=self._values(cells, tag),
            extras=pl.DataFrame(extras) if extras else _NO_EXTRAS,
            tag=tag,
            label=self._labels(cells[self._label], done) if self._label else None,
            cause=np.array(_texts(cells, self._cause).to_list(), object) if self._wants_cause else None,
        )

    def _values(self, cells: pl.DataFrame, tag: Int32 | None) -> Float64:
        if self._present is None:
            return self.readings.read(cells, tag)
        values = np.full((len(cells), len(self._schema.sensors)), np.nan)
        if self._present:
            values[:, self._present] = self.readings.read(cells, tag)
        return values

    def batches(self, keys_only: bool = False) -> Iterator[Batch]:
        """Oldest first. With `keys_only`, the rows have their stream and time and nothing else."""
        batches = self._as_stored(keys_only)
        if not self._schema.timed:
            return batches
        if self._newest_first():
            batches = _reversed(batches)
        elif not (self.tag and self._out_of_order()):
            return batches
        return _by_time(batches) if self.tag else batches

    def first_times(self) -> dict[str | None, int]:
        """A time of each stream that the top of the table shows."""
        keys = self._keyed(self.table.sample, 0)
        return {s: int(t) for s, t in zip(keys.stream_column(), keys.time, strict=True) if t != NO_TIME}

    def _as_stored(self, keys_only: bool) -> Iterator[Batch]:
        done, numeric = 0, self.readings.numeric
        wanted = self._keys if keys_only else list({*self._sensors, *self._text}) or self.table.columns[:1]
        for cells in self.table.chunks(wanted, numeric._replace(columns=numeric.columns - self._text)):
            yield self._keyed(cells, done) if keys_only else self.batch(cells, done)
            done += len(cells)

    def _keyed(self, cells: pl.DataFrame, done: int) -> Batch:
        count = len(cells)
        names, stream, time = [self._run], np.zeros(count, np.int32), np.full(count, NO_TIME)
        if self._stream:
            names, stream = distinct(to_text(cells[self._stream]))
        if self._time:
            times = time_cells(cells, self._time)
            time = checked_ticks(self.table.name, times, self._kind, self.format, done)
        position = np.arange(done + 1, done + count + 1)
        return Batch(File(self.table.name), position, names, stream, time, np.empty((count, 0)))

    def _labels(self, cells: pl.Series, done: int) -> Bool:
        labels = to_labels(cells)
        for i in labels.is_null().arg_true()[:1]:
            raise UserError(
                f"{self.table.name}: the label {quoted(cells[i])} in row {done + i + 1} of the data is not "
                "0/1, true/false or yes/no; correct it, or take labels from a log with --events."
            )
        return labels.to_numpy(writable=True)

    def _newest_first(self) -> bool:
        """Whether time mostly falls from one row of a stream to its next."""
        rises, falls = _directions(self._keyed(self.table.sample, 0))
        if rises <= falls or not rises:  # rare, so the whole file may be asked
            for keys in self._as_stored(keys_only=True):
                up, down = _directions(keys)
                rises, falls = rises + up, falls + down
                if rises + falls > 10_000:
                    break
        return falls > 2 * rises

    def _out_of_order(self) -> bool:
        """Whether many readings are behind their stream's clock, as when a file lists tag after tag."""
        latest, behind, rows = pl.DataFrame(schema={"stream": pl.String, "time": pl.Int64}), 0, 0
        for keys in self._as_stored(keys_only=True):
            part = pl.DataFrame({"stream": keys.stream_column(), "time": keys.time})
            both = pl.concat([latest, part.filter(pl.col("time") != NO_TIME)])
            behind += both.select((pl.col("time") < pl.col("time").cum_max().over("stream")).sum()).item()
            latest, rows = both.group_by("stream").max(), rows + len(keys)
        return 20 * behind > rows


def _texts(cells: pl.DataFrame, column: str | None) -> pl.Series:
    """All null if the table lacks the column."""
    return to_text(cells[column]) if column else pl.Series(dtype=pl.String).clear(len(cells))


def stream_steps(stream: Int32 | Int64, time: Int64) -> Int64:
    """The ticks from each row of a stream to its next."""
    order = np.argsort(stream, kind="stable")
    stream, time = stream[order], time[order]
    del order  # a long history leaves little memory to spare
    if (time == NO_TIME).any():
        stream, time = stream[time != NO_TIME], time[time != NO_TIME]
    steps: Int64 = np.diff(time)[stream[1:] == stream[:-1]]
    return steps


def _directions(rows: Batch) -> tuple[int, int]:
    steps = stream_steps(rows.stream, rows.time)
    return int((steps > 0).sum()), int((steps < 0).sum())


def _reversed(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches wait in a nameless temporary file, which keeps memory bounded."""
    with tempfile.TemporaryFile() as spill:
        starts = []
        for batch in batches:
            starts.append(spill.tell())
            pickle.dump(batch[np.arange(len(batch))[::-1]], spill, pickle.HIGHEST_PROTOCOL)
        for start in reversed(starts):
            spill.seek(start)
            yield pickle.load(spill)


def _by_time(batches: Iterable[Batch]) -> Iterator[Batch]:
    whole = joined(batches)
    order = np.argsort(whole.time, kind="stable")
    for start in range(0, len(order), 250_000):
        yield whole[order[start : start + 250_000]]


def joined(batches: Iterable[Batch]) -> Batch:
    """One batch of all, of which there is at least one. Its arrays grow in place, so none is held twice."""
    codes: dict[str, int] = {}
    arrays: dict[str, Any] = {}
    extras, origin = [], None
    for batch in batches:
        origin = origin or batch.origin
        recoded = np.array([*(codes.setdefault(name, len(codes)) for name in batch.names), -1], np.int32)
        extras.append(batch.extras)
        for field, part in (batch.arrays() | {"stream": recoded[batch.stream]}).items():
            whole = arrays.setdefault(field, part[:0].copy())
            whole.resize((len(whole) + len(part), *part.shape[1:]), refcheck=False)
            whole[len(whole) - len(part) :] = part
    return Batch(origin or File(""), names=list(codes), extras=pl.concat(extras), **arrays)
