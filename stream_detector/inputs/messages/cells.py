"""Turns lists of JSON values into columns, by the rules for the cells of a file.

Polars gives a list one type, so values are sorted by type first: none is read differently because of
its neighbours. The commonest cases skip those rules' fixed cost, which a small batch would feel.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import sub
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import to_text
from stream_detector.inputs.cells.numbers import to_numbers
from stream_detector.inputs.cells.times import to_ticks
from stream_detector.inputs.messages.documents import Cell
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat

_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_EXACT_SECONDS = 2**32  # up to here, a float of seconds still tells microseconds apart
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
    ticks = np.full(len(cells), NO_TIME)
    rest = np.arange(len(cells))
    if kind == "date":
        plain_utc = not (file_format.timezone or file_format.time_format)
        seconds = _iso_seconds(cells, plain_utc)
        read = np.abs(seconds) < _EXACT_SECONDS
        if read.all():
            return np.rint(seconds * TICKS).astype(np.int64)
        if read.any():
            ticks[read] = np.rint(seconds[read] * TICKS)
            rest = rest[~read]
            cells = [cells[row] for row in rest.tolist()]
    for rows, column in _by_type(cells):
        if column.dtype != pl.Boolean:
            ticks[rest[rows]] = to_ticks(column, kind, file_format)
    return ticks


def _iso_seconds(cells: Sequence[Cell], plain_utc: bool) -> Float64:
    """Seconds since the epoch of each ISO 8601 time whose zone is known, and NaN for anything else."""
    with suppress(TypeError, ValueError):
        spans = map(sub, map(datetime.fromisoformat, cells), repeat(_EPOCH))  # type: ignore[arg-type]
        return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(cells))
    seconds = np.full(len(cells), np.nan)
    if str in set(map(type, cells)):
        for row, cell in enumerate(cells):
            if type(cell) is str:
                try:
                    time = datetime.fromisoformat(cell)
                except ValueError:
                    continue
                if time.tzinfo:
                    seconds[row] = (time - _EPOCH).total_seconds()
                elif plain_utc and cell[4] == "-":  # digits alone may be an epoch number
                    seconds[row] = (time - _NAIVE_EPOCH).total_seconds()
    return seconds


def _by_type(cells: Sequence[Cell]) -> Iterator[tuple[Int64, pl.Series]]:
    """For each type that occurs, the rows that hold it and their values."""
    kinds = set(map(type, cells))
    for kind in kinds & _DTYPES.keys():
        if len(kinds) == 1:
            yield np.arange(len(cells)), pl.Series(cells, dtype=_DTYPES[kind], strict=False)
        else:
            rows = [row for row, cell in enumerate(cells) if type(cell) is kind]
            yield np.array(rows), pl.Series([cells[row] for row in rows], dtype=_DTYPES[kind], strict=False)
