"""What every kind of file or frame offers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from stream_detector.errors import UserError, no_column, quoted
from stream_detector.inputs.cells.names import fold, tidy
from stream_detector.inputs.files.choices import Unsettled

MAX_COLUMNS = 5000


class Numeric(NamedTuple):
    """The columns that have held plain numbers so far, which a parser may try to read as such."""

    columns: frozenset[str] = frozenset()
    decimal_comma: bool = False


NO_NUMERIC = Numeric()


class Table(ABC):
    sample: pl.DataFrame
    """The first data rows."""
    semicolons = False
    """Whether cells are separated as in the locales that have decimal commas."""
    local = False
    """Whether a locale has spelled every cell, so that 1.234 may be a thousand and more."""

    def __init__(self, name: str, header: Sequence[str | None]) -> None:
        check_width(name, len(header))
        self.name = name
        self.columns: list[str] = []  # unique: a second "Date" is "Date (2)"
        self.unnamed: set[str] = set()
        self.repeats: dict[str, str] = {}  # "Date (2)" -> "Date"
        self._exact: set[str] = set()
        self._by_fold: dict[str, str] = {}
        seen = Counter[str]()
        for number, cell in enumerate(header, 1):
            column = first = tidy(cell or "")
            if not column or column.startswith(("Unnamed: ", "__index_level_")):
                column = first = f"column {number}"
                self.unnamed.add(column)
            while column in self._exact:
                seen[first] += 1
                column = f"{first} ({seen[first] + 1})"
                self.repeats[column] = first
            self._exact.add(column)
            self._by_fold.setdefault(fold(column), column)
            self.columns.append(column)

    @abstractmethod
    def chunks(self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC) -> Iterator[pl.DataFrame]:
        """The data rows, with at least these columns. Those in `numeric` may come parsed already."""

    def get(self, name: str) -> str | None:
        """The column of this name, or else the first that differs from it only in case and spaces."""
        return name if name in self._exact else self._by_fold.get(fold(name))

    def count(self, names: Collection[str]) -> int:
        """How many of these columns it has."""
        return sum(self.get(name) is not None for name in names)

    def find(self, name: str) -> str:
        column = self.get(name)
        if column is None:
            raise no_column(self.name, name, [c for c in self.columns if c not in self.unnamed])
        return column

    def find_each(self, names: Sequence[str]) -> list[str]:
        """A column of its own for each name: `t` does not stand in for `T` as well."""
        columns = [self.find(name) for name in names]
        if len(set(columns)) < len(columns):
            lost = next(n for n, c in zip(names, columns, strict=True) if n != c and columns.count(c) > 1)
            raise no_column(self.name, lost, self.columns)
        return columns

    def check_repeats(self, used: Collection[str], ignored: Collection[str], kept: Collection[str]) -> None:
        """Refuse to choose between two columns of one name, unless the user has named the second."""
        for second, first in self.repeats.items():
            if first in used and fold(second) not in map(fold, (*ignored, *kept)):
                cause = f"{self.name} has two columns named {quoted(first)}."
                raise Unsettled(cause, [{"ignore": (*ignored, *self.repeats)}], "rename one")


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}; export fewer.")


def no_rows(name: str) -> UserError:
    return UserError(f"{name} has no rows of data; it needs a row of names with readings below it.")


def flattened[Frame: (pl.DataFrame, pl.LazyFrame)](frame: Frame) -> Frame:
    """Nested fields as columns named by their path, such as `motor.temperature`."""
    while pl.Struct in frame.collect_schema().dtypes():
        frame = frame.unnest(pl.selectors.struct(), separator=".")
    return frame
