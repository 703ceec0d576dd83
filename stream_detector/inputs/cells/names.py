"""How names are matched, and how a cell becomes a stream id or other text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from stream_detector.arrays import Int32

_TIME_NAME = re.compile(
    r"(unix|epoch|event|sample|local|utc|elapsed)?(time|timestamp|datetime|date|epoch|ts|zeit|datum)"
    r"(utc|local|unix|epoch|string|[mun]?s|secs?|seconds|millis|min|h)?"
)
FEW_CELLS = 100  # Python reads so few sooner than polars starts
_UNTIDY = r"^[\s']|\s$|^$"
_GUARDED = r"^'([=+@-])"  # the apostrophe that keeps a spreadsheet from running text as a formula


@lru_cache(maxsize=16384)
def fold(name: str) -> str:
    """What is left of a name without its case, spaces and underscores. Equal folds are one name."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=16384)
def tidy(name: str) -> str:
    """A column's name as it is shown and stored."""
    plain = " ".join(name.replace("\ufeff", "").split())
    if plain == "*" or (plain.startswith("^") and plain.endswith("$")):
        return f"[{plain}]"  # polars would take it for a pattern
    return re.sub(_GUARDED, r"\1", plain) if plain.startswith("'") else plain


def names_time(name: str) -> bool:
    """Whether a name such as `Timestamp` or `time (s)` says that its column is the time."""
    return bool(_TIME_NAME.fullmatch(re.sub(r"\W", "", fold(name))))


def hints_at_time(name: str) -> bool:
    """Whether a name such as `cycle_time` or `read_at` may be that of the time."""
    return names_time(name) or bool(re.search(r"(?i)time|date|stamp|epoch|_ts$|_at$", name))


def to_text(cells: pl.Series) -> pl.Series:
    """Text without outer spaces, null where empty. The number 7.0 is "7"; the text "007" stays."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells], pl.String)
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells if cells.dtype == pl.String else cells.cast(pl.String)
    if cells.dtype.is_integer() or not _any_untidy(text):
        return text
    text = text.str.strip_chars().str.replace(_GUARDED, "$1")
    return text.set(text == "", None)


def _any_untidy(text: pl.Series) -> bool:
    if len(text) < FEW_CELLS:
        return any(cell is not None and re.search(_UNTIDY, cell) for cell in text.to_list())
    return text.str.contains(_UNTIDY).any()


def distinct(text: pl.Series) -> tuple[list[str], Int32]:
    """The distinct texts in order of appearance, and each cell's index among them, or -1 for null."""
    if len(text) == 1:
        return ([], np.array([-1], np.int32)) if text[0] is None else ([text[0]], np.zeros(1, np.int32))
    names = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(names)).to_physical().cast(pl.Int32).fill_null(-1)
    return names.to_list(), codes.to_numpy(writable=True)


def tag_indexes(tags: pl.Series, sensors: Sequence[str]) -> Int32:
    """Each tag's index among the sensors, or -1."""
    index = {fold(sensor): i for i, sensor in enumerate(sensors)}
    names, codes = distinct(to_text(tags))
    return np.array([*(index.get(fold(name), -1) for name in names), -1], np.int32)[codes]
