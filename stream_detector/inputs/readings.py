"""Reads a file's sensor columns as numbers, settling its decimal mark from what its cells show."""

from collections.abc import Sequence

import polars as pl

from stream_detector.arrays import Float64
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.numbers import decimal_marks, mask_missing, reads_either_way, to_numbers
from stream_detector.inputs.tables.table import Table
from stream_detector.settings.files import FileFormat


class Readings:
    def __init__(
        self, table: Table, columns: Sequence[str], given: FileFormat, remembered: FileFormat
    ) -> None:
        self._table, self._columns, self._format = table, list(columns), given
        self._remembered = remembered.decimal
        self._shown: dict[str, set[str]] = {}  # the marks that each column, and "" for the file, has shown
        self.decimal: str | None = given.decimal
        self.plain: list[str] = []  # the columns that the parser may read as numbers by itself
        text = [column for column in columns if table.sample.schema[column] == pl.String]
        if not text:
            return
        cells = table.sample.select(text)
        if not given.decimal:
            self._settle(cells)
        if self.decimal != "comma":
            numbers = cells.cast(pl.Float64, strict=False)
            self.plain = [c.name for c in numbers if c.null_count() == cells[c.name].null_count()]

    def read(self, cells: pl.DataFrame) -> Float64:
        """(rows, columns), in C order."""
        chosen = cells[self._columns]
        if any(dtype != pl.Float64 for dtype in chosen.dtypes):
            chosen = pl.DataFrame([c if c.dtype == pl.Float64 else self._numbers(c) for c in chosen])
        values: Float64 = chosen.to_numpy(order="c", writable=True)
        mask_missing(values, self._format)
        return values

    def _numbers(self, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return to_numbers(cells)
        mark = self._format.decimal or self._mark(cells)
        return to_numbers(cells, mark, local=self._table.local)

    def _settle(self, cells: pl.DataFrame) -> None:
        """Looks through the file for a cell that shows the mark, if the first rows need one and show none."""
        shown = _marks(cells)
        doubt = None if shown else self._doubtful(cells)
        if doubt:
            for chunk in self._table.chunks(self._columns):
                if shown := _marks(chunk.select(cells.columns)):
                    break
        self._shown[""] = shown
        self.decimal = next(iter(shown)) if len(shown) == 1 else None
        if doubt and not shown:
            self.decimal = self._remembered or self._refuse(*doubt)

    def _doubtful(self, cells: pl.DataFrame) -> tuple[str, str] | None:
        """A cell such as 1,234; or such as 1.234 where it stands as thousands would, beside 987."""
        for column in cells:
            either = reads_either_way(column, ",")
            if (
                not either.any()
                and self._table.semicolons
                and column.str.contains(r"^\s*-?[1-9]\d\d\s*$").any()
            ):
                either = reads_either_way(column, ".")
            if either.any():
                return column.name, column.filter(either)[0]
        return None

    def _mark(self, cells: pl.Series) -> str | None:
        if self.decimal or not cells.str.contains(",", literal=True).any():
            return self.decimal
        shown = self._shown.setdefault(cells.name, set())
        shown |= decimal_marks(cells)
        if len(shown) == 1:
            return next(iter(shown))
        for cell in cells.filter(reads_either_way(cells, ","))[:1]:
            return self._remembered or self._refuse(cells.name, cell)
        return None

    def _refuse(self, column: str, cell: str) -> str:
        raise UserError(
            f"{self._table.name}: {quoted(cell)} in {quoted(column)} may be a fraction or thousands. "
            "Name the decimal mark with --decimal comma or --decimal point."
        )


def _marks(cells: pl.DataFrame) -> set[str]:
    text = [column.cast(pl.String) for column in cells]
    return decimal_marks(pl.concat(text))
