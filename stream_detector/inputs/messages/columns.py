"""Turns lists of JSON values into columns, by the rules for the cells of a file.

Polars gives a list one type, so values are sorted by type first: none is read differently because of its neighbours.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import to_text
from stream_detector.inputs.cells.numbers import to_readings
from stream_detector.inputs.cells.times import iso_ticks, to_ticks
from stream_detector.inputs.messages.documents import Cell
from stream_detector.model.file.schema import Schema

_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_KNOWN_TEXTS = 100_000
_KNOWN_LENGTH = 200


class Numbers:
    """Reads sensors' cells: NaN for null and for text such as `Bad`."""

    def __init__(self, schema: Schema) -> None:
        self._units = [*(schema.units.get(sensor, "") for sensor in schema.sensors), ""]
        self._decimal = schema.file_format.decimal
        self._known: dict[str, float] = {}  # by unit and text, as a broken sensor's `Bad` keeps coming

    def __call__(self, cells: Sequence[Cell], sensor_of: Callable[[int], int]) -> Float64:
        """`sensor_of` gives the index of a cell's sensor, or -1, from the index of the cell."""
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False).to_numpy(writable=True)
        unread = [at for at in np.flatnonzero(np.isnan(numbers)).tolist() if type(cells[at]) in (str, int)]
        if unread:
            units = [self._units[sensor_of(at)] for at in unread] if any(self._units) else [""] * len(unread)
            numbers[unread] = self._spelled([f"{u} {cells[at]}" for u, at in zip(units, unread, strict=True)])
        return numbers

    def _spelled(self, texts: list[str]) -> list[float]:
        known = self._known
        if new := list({text for text in texts if text not in known}):
            units, cells = pl.Series(new).str.splitn(" ", 2).struct.unnest()
            known.update(zip(new, to_readings(cells, self._decimal, units).fill_null(math.nan), strict=True))
            if len(known) > _KNOWN_TEXTS or max(map(len, new)) > _KNOWN_LENGTH:
                self._known = {}
        return [known[text] for text in texts]


def to_texts(cells: Sequence[Cell]) -> pl.Series:
    """Null where a field is absent, null or empty."""
    texts = pl.Series(dtype=pl.String).clear(len(cells))
    for rows, column in _by_type(cells):
        if column.dtype == pl.Int64 and column.has_nulls():  # an id may be longer than 64 bits
            column = pl.Series([str(cells[row]) for row in rows])
        texts = to_text(column) if len(rows) == len(cells) else texts.scatter(rows, to_text(column))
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
