"""Finds the names and the data in a grid of text, among titles, notes and units."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.cells.names import fold, hints_at_time, names_time
from stream_detector.inputs.cells.numbers import NOTHING
from stream_detector.inputs.files.tables.table import no_rows
from stream_detector.settings.files import MAX_HEADER_ROW

HEAD_ROWS = MAX_HEADER_ROW + 100
Row = Sequence[str]

_NUMBER = re.compile(r"[-+\u2212(]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)]?|true|false", re.IGNORECASE)
_TIME = re.compile(
    r"(\w{3,9},? )?(\d{1,4}[-/. \u5e74]+\w{1,9}[-/., \u6708]+\d{1,4}\b(?<!\.\d{3})|\d+:\d\d|\d{8}T\d)"
    r"|\d{4}-\d\d-\d\dT|[a-z]{3,9} \d\d?,? \d{4}",
    re.IGNORECASE,
)
_STATUS = re.compile(
    NOTHING
    + r"|^(#.*|bad.*|no data|calc failed|i/o timeout|comm fail|shutdown|pt created|configure|scan off)$"
)
_NOTE = r"(?i)^\s*(#[^A-Z]|#$|(grand |sub)?(totals?|sum|summe|average|avg|mean|min(imum)?|max(imum)?|count|end)\b)"


class Header(NamedTuple):
    names: list[str]
    row: Row  # as the file has it
    start: int  # rows above the data
    valued: list[int]  # the columns that hold numbers or times


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or is_time(cell)


def is_time(cell: str) -> bool:
    return bool(_TIME.match(cell)) and not re.fullmatch(r"\d{1,3}([ .]\d{3})+([.,]\d+)?", cell)


def find_header(name: str, grid: Sequence[Row], header_row: int | None, wanted: Collection[str]) -> Header:
    """`grid` is the top of a file, with its cells stripped. `wanted` are names that the header may hold."""
    if sum(map(any, grid)) < 2 or (header_row or 0) >= len(grid):
        raise no_rows(name)
    top = _Top(grid)
    at = header_row - 1 if header_row else top.header(wanted)
    if at is None:
        raise UserError(f"{name} has no row of names above its data; add one, or name it with --header-row.")
    start = next((i for i in range(at + 1, len(grid)) if not top.is_units(top.rows[i])), None)
    if start is None:
        raise no_rows(name)
    return Header(_names(top.rows, at), grid[at], start, top.valued)


class _Top:
    """The last rows of the grid show what data looks like; the rows above are judged against them."""

    def __init__(self, grid: Sequence[Row]) -> None:
        width = max(map(len, grid))
        self.rows = [[*row, *[""] * (width - len(row))] for row in grid]
        filled = [row for row in self.rows if any(row)]
        counts = sorted(sum(map(bool, row)) for row in filled[-30:])
        self._usual = counts[len(counts) // 2]
        body = [row for row in filled[1:][-40:] if self._is_wide(row)][-20:] or filled[1:]
        body = body[len(body) // 2 :]
        self.valued = [i for i in range(width) if any(is_value(row[i]) for row in body)]
        self._timed = [i for i in self.valued if any(is_time(row[i]) for row in body)]

    def header(self, wanted: Collection[str]) -> int | None:
        """The row above the data that is most like a row of names."""
        rows = self.rows
        first = next((i for i in range(len(rows)) if self._starts_data(i)), len(rows))
        above = [i for i in range(first) if any(rows[i])]
        if not (above and self.valued):
            return next(iter(above), None)
        folds = set(map(fold, wanted))
        blank = max((i for i in range(above[-1]) if not any(rows[i])), default=-1)

        def merit(i: int) -> tuple[int, ...]:
            known = len(folds.intersection(map(fold, rows[i])))
            titled = self._is_wide(rows[i]) and any(hints_at_time(rows[i][column]) for column in self._timed)
            words = {cell for cell in rows[i] if cell and not is_value(cell)}
            return known, titled and not any(map(is_time, rows[i])), len(words), i > blank, -i

        return max(above, key=merit)

    def is_units(self, row: Row) -> bool:
        """Whether a row below the header is blank or describes the columns, as units and ranges do."""
        if not self.valued or any(is_value(row[i]) for i in self._timed):
            return not any(row)
        cells = [row[i] for i in self.valued if row[i]]
        values = sum(map(is_value, cells))
        if 2 * sum(bool(_STATUS.match(cell)) and cell != "-" for cell in cells) > len(cells):
            return False
        return not values or (2 * values < len(cells) and not is_value(cells[0]))

    def _is_wide(self, row: Row) -> bool:
        return 2 * sum(map(bool, row)) > self._usual

    def _starts_data(self, i: int) -> bool:
        """A line such as `Exported,2024-04-01` looks like data too, but a new row of names follows it.

        One that leaves out columns of the data may be the start of a long preamble.
        """
        if not self._is_data(self.rows[i]):
            return False
        full = all(self.rows[i][column] for column in self.valued)
        below = self.rows[i + 1 : i + (10 if full else 100)]
        return not any(self._is_names(row) and row not in self.rows[:i] for row in below)

    def _is_data(self, row: Row) -> bool:
        if not self._is_wide(row) or row[0].startswith("# ") or any(names_time(row[i]) for i in self.valued):
            return False
        if self._timed:
            return any(is_time(row[i]) for i in self._timed)
        cells = [row[i] for i in self.valued if row[i]]
        return 2 * sum(map(is_value, cells)) > len(cells)

    def _is_names(self, row: Row) -> bool:
        words = {row[i] for i in self.valued if row[i] and not (is_value(row[i]) or _STATUS.match(row[i]))}
        return len(words) == len(self.valued) > 1


def _names(rows: Sequence[Row], at: int) -> list[str]:
    """The row above tells apart columns that share a name, as in a header of two rows."""
    names = [cell.removeprefix("#").strip() or cell if i == 0 else cell for i, cell in enumerate(rows[at])]
    above = rows[at - 1] if at else [""] * len(names)
    groups = pl.Series([cell or None for cell in above], dtype=pl.String).forward_fill().fill_null("")
    shared = {name for name, count in Counter(names).items() if name and count > 1 and not names_time(name)}
    return [f"{group} {name}" if name in shared else name for group, name in zip(groups, names, strict=True)]


def data_rows(cells: pl.DataFrame, header: Header) -> pl.DataFrame:
    """Without blank rows, repeats of the header, and comments or totals where a number or time belongs."""
    first = cells.to_series(header.valued[0] if header.valued else 0)
    if first.dtype == pl.String and header.valued:
        odd = ~first.str.contains(r"^\s*[-+\d]").fill_null(False)
    else:
        odd = first.is_null() if header.valued else pl.repeat(True, len(first), eager=True)
    if not odd.any():
        return cells
    text = pl.all().cast(pl.String).str.strip_chars(" \t,;\x1a\ufeff").fill_null("")
    rows = cells.filter(odd).select(text)
    other = pl.all_horizontal(pl.all() == "")
    if header.valued:
        names = [pl.nth(i) == cell for i, cell in enumerate(header.row[: cells.width]) if cell]
        other |= pl.all_horizontal(names or [False])
        if header.valued[0] == 0:
            other |= pl.first().str.contains(_NOTE)
            if len(header.valued) > 2:  # a footer, which a spreadsheet pads with empty cells
                alone = pl.all_horizontal(pl.exclude(first.name) == "")
                other |= alone & pl.first().str.contains(r"^\D{20}")
    return cells.filter(~odd.scatter(odd.arg_true(), rows.select(other).to_series()))
