"""Reads a file's sensor columns as numbers, settling its decimal mark from what its cells show."""

import logging
from collections.abc import Sequence

import polars as pl

from stream_detector.arrays import Float64
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.cells.numbers import (
    decimal_marks,
    mask_missing,
    plain_numbers,
    reads_either_way,
    to_numbers,
)
from stream_detector.inputs.files.tables.table import NO_NUMERIC, Numeric, Table
from stream_detector.settings.files import FileFormat

_log = logging.getLogger(__name__)
_WITH_UNIT = r"^\s*[-+]?\d[\d.,]*(\s*[%\p{So}]\S*|\s+[^\d\s]\S*)\s*$"  # 12 kW or 45%, but not the id 12A
_LOOKED_AT = 20_000  # cells


def as_values(cells: pl.DataFrame, file_format: FileFormat) -> Float64:
    """(rows, columns) in C order, NaN where missing."""
    if set(cells.dtypes) != {pl.Float64}:
        cells = pl.DataFrame(
            [c if c.dtype == pl.Float64 else to_numbers(c, file_format.decimal) for c in cells]
        )
    values: Float64 = cells.to_numpy(order="c", writable=True)
    mask_missing(values, file_format)
    return values


class Readings:
    """Options come first, then what the file itself shows, then what was settled for the history."""

    def __init__(
        self, table: Table, columns: Sequence[str], given: FileFormat, remembered: FileFormat
    ) -> None:
        self._table, self._columns, self._format = table, list(columns), given
        self._remembered = remembered.decimal
        self._shown: dict[str, set[str]] = {}  # the marks that each column with a comma has shown
        self._units: dict[str, str] = {}
        self._warned: set[str] = set()
        self.decimal: str | None = given.decimal
        self.numeric = NO_NUMERIC
        schema = table.sample.schema
        names = [column for column in columns if schema[column] == pl.String]
        if not names:
            return
        text = table.sample[names]
        plain = plain_numbers(text)
        for column in set(text.columns) - plain:
            units = text[column].str.extract(_WITH_UNIT).str.strip_chars().drop_nulls()
            if 2 * len(units) > text[column].count():
                self._units[column] = units.mode().sort()[0]
        if not given.decimal:
            self._settle(self._bare(text))
        if self.decimal != "comma":
            self.numeric = Numeric(plain)
        elif table.semicolons:
            self.numeric = Numeric(plain_numbers(text, decimal_comma=True), decimal_comma=True)

    def read(self, cells: pl.DataFrame) -> Float64:
        chosen = cells[self._columns]
        if pl.String in chosen.dtypes:
            chosen = pl.DataFrame(
                [self._numbers(c) if c.dtype == pl.String else c for c in self._bare(chosen)]
            )
        return as_values(chosen, self._format)

    def _bare(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Without the unit that most cells of a column carry. A cell in another unit stays text."""
        units = {name: unit for name, unit in self._units.items() if cells.schema[name] == pl.String}
        return cells.with_columns(cells[n].str.strip_chars().str.strip_suffix(u) for n, u in units.items())

    def _numbers(self, cells: pl.Series) -> pl.Series:
        mark = self._format.decimal or self._mark(cells)
        numbers = to_numbers(cells, mark, local=self._table.local and self.decimal != "point")
        if numbers.null_count() > cells.null_count() and cells.name not in self._warned:
            unread = cells.filter(numbers.is_null())
            for cell in unread.filter(unread.str.contains(r"^\W*\d"))[:1] if numbers.count() else ():
                self._warned.add(cells.name)
                place = self._table.name, quoted(cells.name), quoted(cell, 40)
                _log.warning("%s: in %s, cells such as %s are no numbers, and count as missing.", *place)
        return numbers

    def _settle(self, cells: pl.DataFrame) -> None:
        """Looks through the file for a cell that shows the mark, if the first rows need one and show none."""
        shown = _marks(cells)
        doubt = None if len(shown) == 1 else self._doubtful(cells)
        for chunk in self._table.chunks(self._columns) if doubt and not shown else ():
            if shown := _marks(self._bare(chunk).select(cells.columns)):
                break
        if len(shown) == 1:
            self.decimal = shown.pop()
        elif doubt:
            self.decimal = self._unshown(*doubt)

    def _doubtful(self, cells: pl.DataFrame) -> tuple[str, str] | None:
        """A cell such as 1,234; or such as 1.234 where it stands as thousands would, beside 987."""
        for column in cells:
            either = reads_either_way(column, ",")
            if (
                either.is_empty()
                and self._table.semicolons
                and column.str.contains(r"^\s*-?[1-9]\d\d\s*$").any()
            ):
                either = reads_either_way(column, ".")
            if len(either) and not decimal_marks(column):
                return column.name, either[0]
        return None

    def _mark(self, cells: pl.Series) -> str | None:
        """A column's own mark outranks its file's."""
        shown = self._shown.setdefault(cells.name, set())
        if not shown:
            if not cells.str.contains(",", literal=True).any():
                return self.decimal
            shown |= decimal_marks(cells)
        if len(shown) == 1 or self.decimal:
            return next(iter(shown)) if len(shown) == 1 else self.decimal
        either = reads_either_way(cells, ",")
        return self._unshown(cells.name, either[0]) if len(either) else None

    def _unshown(self, column: str, cell: str) -> str:
        if self._remembered:
            return self._remembered
        raise UserError(
            f"{self._table.name}: {quoted(cell)} in {quoted(column)} may be a fraction or thousands. "
            "Name the decimal mark with --decimal comma or --decimal point."
        )


def _marks(cells: pl.DataFrame) -> set[str]:
    spread = cells.gather_every(cells.height * cells.width // _LOOKED_AT + 1)
    return decimal_marks(pl.concat(column.cast(pl.String) for column in spread))
