"""Turns lists of JSON values into columns, by the rules for the cells of a file.

Polars gives a list one type, so values are sorted by type first: none is read differently because of
its neighbours. The commonest cases skip those rules' fixed cost, which a small batch would feel.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import to_text
from stream_detector.inputs.cells.numbers import to_numbers
from stream_detector.inputs.cells.times import iso_ticks, to_ticks
from stream_detector.inputs.messages.documents import Cell
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.files import FileFormat

_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_KNOWN_TEXTS = 100_000
_KNOWN_LENGTH = 200

Found = TypeVar("Found")


class Remembered(Generic[Found]):
    """Applies a rule to texts that come again and again, such as tags or a broken sensor's `Bad`, once each."""

    def __init__(self, rule: Callable[[pl.Series], Iterable[Found]]) -> None:
        self._rule = rule
        self._known: dict[str, Found] = {}

    def __call__(self, texts: Sequence[str]) -> list[Found]:
        known = self._known
        with suppress(KeyError):
            return [known[text] for text in texts]
        new = list({text for text in texts if text not in known})
        known.update(zip(new, self._rule(pl.Series(new)), strict=True))
        found = [known[text] for text in texts]
        if len(known) > _KNOWN_TEXTS or max(map(len, new)) > _KNOWN_LENGTH:
            known.clear()
        return found


class Numbers:
    """Reads sensors' cells: NaN for null and for text such as `Bad`."""

    def __init__(self, decimal: str | None) -> None:
        self._spelled = Remembered(lambda texts: to_numbers(texts, decimal).fill_null(math.nan))

    def __call__(self, cells: Sequence[Cell]) -> Float64:
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False).to_numpy(writable=True)
        unread = [at for at in np.flatnonzero(np.isnan(numbers)).tolist() if type(cells[at]) in (str, int)]
        if unread:
            numbers[unread] = self._spelled([str(cells[at]) for at in unread])
        return numbers


def to_texts(cells: Sequence[Cell]) -> pl.Series:
    """Null where a field is absent, null or empty."""
    texts = None
    for rows, column in _by_type(cells):
        if column.dtype == pl.Int64 and column.has_nulls():  # an id may be longer than 64 bits
            column = pl.Series([str(cells[row]) for row in rows])
        if len(rows) == len(cells):
            return to_text(column)
        texts = (_no_texts(len(cells)) if texts is None else texts).scatter(rows, to_text(column))
    return _no_texts(len(cells)) if texts is None else texts


def _no_texts(count: int) -> pl.Series:
    return pl.Series([None] * count, dtype=pl.String)


def to_times(cells: Sequence[Cell], kind: TimeKind, file_format: FileFormat) -> Int64:
    """NO_TIME where a field is absent, null or unreadable."""
    ticks, rest = np.full(len(cells), NO_TIME), np.arange(len(cells))
    if kind == "date" and "%" not in (file_format.time_format or "") and str in map(type, cells):
        ticks = iso_ticks(cells, file_format.timezone)
        rest = np.flatnonzero(ticks == NO_TIME)
        cells = [cells[row] for row in rest.tolist()]
    for rows, column in _by_type(cells):
        if column.dtype != pl.Boolean:
            ticks[rest[rows]] = to_ticks(column, kind, file_format)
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
