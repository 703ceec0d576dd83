"""Turns lists of JSON values into columns, by the rules for the cells of a file.

Polars gives a list one type, so values are sorted by type first: none is read differently because of
its neighbours. The commonest cases skip those rules' fixed cost, which a small batch would feel.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import repeat
from operator import sub

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.messages.documents import Cell
from stream_detector.inputs.names import to_text
from stream_detector.inputs.numbers import to_numbers
from stream_detector.inputs.times import to_ticks
from stream_detector.model.schema import TimeKind
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat

_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_EXACT_SECONDS = 2**32  # up to here, a float of seconds still tells microseconds apart
_KNOWN_WORDS = 1000

_words: dict[str, float] = {}
"""Texts that are not plain numbers. A broken sensor sends the same one for days."""


def to_floats(cells: Sequence[Cell]) -> Float64:
    """NaN for null and for text such as `Bad`. 1.234 is a fraction, however the history wrote numbers."""
    numbers = pl.Series(cells, dtype=pl.Float64, strict=False).to_numpy(writable=True)
    unread = {
        i: cell for i in np.flatnonzero(np.isnan(numbers)).tolist() if type(cell := cells[i]) in (str, int)
    }
    if unread:
        texts = list(map(str, unread.values()))
        known = _words
        if new := list(set(texts) - known.keys()):
            known = known | dict(zip(new, to_numbers(pl.Series(new)).fill_null(math.nan), strict=True))
            if len(_words) > _KNOWN_WORDS:
                _words.clear()
            _words.update((text, known[text]) for text in new[:_KNOWN_WORDS] if len(text) < 100)
        numbers[list(unread)] = [known[text] for text in texts]
    return numbers


def to_texts(cells: Sequence[Cell]) -> pl.Series:
    """Null where a field is absent, null or empty."""
    texts = None
    for rows, column in _by_type(cells):
        if column.dtype == pl.Int64 and column.has_nulls():  # an id may be longer than 64 bits
            column = pl.Series([str(cells[row]) for row in rows])
        if len(rows) == len(cells):
            return to_text(column)
        texts = (no_texts(len(cells)) if texts is None else texts).scatter(rows, to_text(column))
    return no_texts(len(cells)) if texts is None else texts


def no_texts(count: int) -> pl.Series:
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
        return np.array([span.total_seconds() for span in spans])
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
