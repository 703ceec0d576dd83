"""Finds the names and the data in a grid of text, among titles, notes and units."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.names import fold, names_time
from stream_detector.inputs.numbers import NOTHING
from stream_detector.inputs.tables.table import no_rows
from stream_detector.settings.files import MAX_HEADER_ROW

HEAD_ROWS = MAX_HEADER_ROW + 100
Row = Sequence[str]

_NUMBER = re.compile(r"[-+\u2212(]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)]?|true|false", re.IGNORECASE)
_TIME = re.compile(
    r"(\w{3,9},? )?(\d{1,4}[-/. \u5e74]+\w{1,9}[-/., \u6708]+\d{1,4}\b(?<!\.\d{3})|\d+:\d\d|\d{8}T\d)"
    r"|\d{4}-\d\d-\d\dT|[a-z]{3,9} \d\d?,? \d{4}",
    re.IGNORECASE,
)
_STATUS = re.compile(NOTHING + r"|^(#.*|bad.*|no data|calc failed|i/o timeout|comm fail|shutdown)$")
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
    width = max(map(len, grid), default=0)
    rows = [[*row, *[""] * (width - len(row))] for row in grid]
    filled = [row for row in rows if any(row)]
    if len(filled) < 2 or (header_row or 0) >= len(rows):
        raise no_rows(name)
    widest = sorted(sum(map(bool, row)) for row in filled[-30:])[-min(len(filled), 30) // 2]
    body = [row for row in filled[1:] if 2 * sum(map(bool, row)) > widest][-20:] or filled[1:]
    valued = [i for i in range(width) if any(is_value(row[i]) for row in body[len(body) // 2 :])]
    timed = [i for i in valued if any(is_time(row[i]) for row in body[len(body) // 2 :])]

    def is_data(row: Row) -> bool:
        if timed:
            return any(is_time(row[i]) for i in timed) and sum(map(bool, row)) > 1
        cells = [row[i] for i in valued if row[i]]
        return 2 * sum(map(is_value, cells)) > len(cells) and not row[0].startswith("#")

    if header_row:
        at = header_row - 1
    else:
        wide = (i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > widest)
        first = next((i for i in wide if is_data(rows[i])), len(rows))
        above = [i for i in range(first) if any(rows[i])]
        if not above:
            raise UserError(
                f"{name} has no row of names above its data; add one, or name it with --header-row."
            )
        folds = set(map(fold, wanted))
        blank = max((i for i in range(above[-1]) if not any(rows[i])), default=-1)

        def merit(i: int) -> tuple[int, ...]:
            words = {fold(cell) for cell in rows[i] if cell and not is_value(cell)}
            titled = any(names_time(rows[i][column]) for column in timed)
            known = len(folds.intersection(map(fold, rows[i])))
            return known, titled and 2 * sum(map(bool, rows[i])) > widest, len(words), i > blank, -i

        at = max(above, key=merit) if valued else above[0]
    start = at + 1
    while valued and start < len(rows) and _is_units(rows[start], valued, timed):
        start += 1
    if start == len(rows):
        raise no_rows(name)
    return Header(_names(rows, at), grid[at], start, valued)


def _is_units(row: Row, valued: list[int], timed: list[int]) -> bool:
    cells = [row[i] for i in valued if row[i]]
    if any(is_value(row[i]) for i in timed):
        return False
    if timed and 2 * sum(map(is_value, cells)) < len(cells):
        return True
    statuses = [cell for cell in cells if _STATUS.match(cell) and cell != "-"]
    return not any(map(is_value, cells)) and 2 * len(statuses) <= len(cells)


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
