"""Turns lists of JSON values into columns, by the rules for the cells of a file.

Polars gives a list one type, so values are sorted by type first: none is read differently because of its neighbours.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import to_text
from stream_detector.inputs.cells.numbers import to_readings
from stream_detector.inputs.cells.times import iso_ticks, to_ticks
from stream_detector.inputs.messages.decoded import MAX_NAME_LENGTH
from stream_detector.inputs.messages.documents import Cell
from stream_detector.inputs.messages.mapping.plan import Plan
from stream_detector.model.file.schema import MAX_SENSORS, Schema

_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_KNOWN_TEXTS = 100_000
_KNOWN_LENGTH = 200

Cells = NDArray[Any]
"""A `Cell` for each row. If all are fractions, it may be an array of floats."""


class Rows(NamedTuple):
    message: Int64  # (n,) the index of each row's message; ascending
    values: Float64  # (n, sensors)
    labels: list[Cells]  # the time, the stream and all else that is not a sensor

    def where(self, rows: Bool | Int64) -> Self:
        return type(self)(self.message[rows], self.values[rows], [cells[rows] for cells in self.labels])


def merged(parts: list[Rows]) -> Rows:
    filled = [part for part in parts if len(part.message)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    messages, values, labels = zip(*filled, strict=True)
    whole = Rows(
        np.concatenate(messages), np.concatenate(values), list(map(np.concatenate, zip(*labels, strict=True)))
    )
    return whole.where(np.argsort(whole.message, kind="stable"))


def as_cells(cells: Sequence[Cell]) -> Cells:
    return np.fromiter(cells, object, len(cells))


class Tags(dict[Cell, int]):
    """Remembers how each tag splits, as one number, since a batch may hold tens of thousands."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._machines = plan, {"": 0}

    def split(self, tags: Sequence[Cell]) -> tuple[Int32, Cells]:
        """Each tag's sensor, or -1, and its machine."""
        machine, sensor = np.divmod(
            np.fromiter(map(self.__getitem__, tags), np.int64, len(tags)), MAX_SENSORS + 1
        )
        machines = as_cells(list(self._machines))[machine]
        if len(self) > _KNOWN_TEXTS:
            self.clear()
            self._machines = {"": 0}
        return sensor.astype(np.int32) - 1, machines

    def __missing__(self, tag: Cell) -> int:
        if type(tag) is not str:
            return 0
        sensor, machine = self._plan.split_tag(tag)
        number = self._machines.setdefault(machine, len(self._machines)) * (MAX_SENSORS + 1) + sensor + 1
        return self.setdefault(tag, number) if len(tag) <= MAX_NAME_LENGTH else number


class Numbers:
    """Reads sensors' cells: NaN for null and for text such as `Bad`."""

    def __init__(self, schema: Schema, plan: Plan) -> None:
        self._units = as_cells([*(schema.units.get(sensor, "") for sensor in schema.sensors), ""])
        self._decimal, self.tags = schema.file_format.decimal, Tags(plan)
        self._known: dict[str, float] = {}  # as a broken sensor's `Bad` comes again and again

    def __call__(self, cells: list[Cell], row: Int64, sensor: Int64, tags: Cells | None) -> Float64:
        """Each cell has its `row` and its `sensor`, unless the rows have `tags` that name it."""
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False).to_numpy(writable=True)
        unread = [at for at in np.flatnonzero(np.isnan(numbers)).tolist() if type(cells[at]) in (str, int)]
        if unread:
            owners = sensor[unread] if tags is None else self.tags.split([*map(str, tags[row[unread]])])[0]
            units = zip(self._units[owners], unread, strict=True)
            numbers[unread] = self._spelled([f"{unit} {cells[at]}" for unit, at in units])
        return numbers

    def _spelled(self, texts: list[str]) -> list[float]:
        known = self._known
        if new := list({text for text in texts if text not in known}):
            units, cells = pl.Series(new).str.splitn(" ", 2).struct.unnest()
            known.update(zip(new, to_readings(cells, self._decimal, units).fill_null(math.nan), strict=True))
            if len(known) > _KNOWN_TEXTS or max(map(len, new)) > _KNOWN_LENGTH:
                self._known = {}
        return [known[text] for text in texts]


def to_texts(column: Cells) -> pl.Series:
    """Null where a field is absent, null or empty."""
    if column.dtype != object:
        return to_text(pl.Series(column))
    cells = column.tolist()
    texts = pl.Series(dtype=pl.String).clear(len(cells))
    for rows, alike in _by_type(cells):
        if alike.dtype == pl.Int64 and alike.has_nulls():  # an id may be longer than 64 bits
            alike = pl.Series([str(cells[row]) for row in rows])
        texts = to_text(alike) if len(rows) == len(cells) else texts.scatter(rows, to_text(alike))
    return texts


def to_times(cells: Sequence[Cell], schema: Schema) -> Int64:
    """NO_TIME where a field is absent, null or unreadable."""
    spelling = schema.file_format
    if schema.time_kind == "date" and str in map(type, cells[:9]) and "%" not in (spelling.time_format or ""):
        ticks = iso_ticks(cells, spelling.timezone)  # only sooner than `to_ticks` would
        if not len(rest := (ticks == NO_TIME).nonzero()[0]):
            return ticks
        cells = [cells[row] for row in rest.tolist()]
    else:
        ticks, rest = np.full(len(cells), NO_TIME), np.arange(len(cells))
    for rows, column in _by_type(cells):
        if column.dtype != pl.Boolean:
            ticks[rest[rows]] = to_ticks(column, schema.time_kind, spelling)
    return ticks


def _by_type(cells: Sequence[Cell]) -> Iterator[tuple[Int64, pl.Series]]:
    """For each type that occurs, the rows that hold it and their values."""
    kinds = set(map(type, cells))
    for kind in kinds & _DTYPES.keys():
        if len(kinds) == 1:
            yield np.arange(len(cells)), pl.Series(cells, dtype=_DTYPES[kind], strict=False)
        else:
            rows = [row for row, cell in enumerate(cells) if type(cell) is kind]
            yield np.array(rows), pl.Series([cells[row] for row in rows], dtype=_DTYPES[kind], strict=False)
