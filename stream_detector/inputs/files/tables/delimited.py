"""CSV and its relatives. Polars parses regular blocks; the `csv` module evens out the others."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.cells.numbers import plain_numbers
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.inputs.files.tables import text as lines
from stream_detector.inputs.files.tables.header import HEAD_ROWS, Row, data_rows, find_header, is_value
from stream_detector.inputs.files.tables.table import NO_NUMERIC, Numeric, Table, check_width, no_rows
from stream_detector.settings.files import FileFormat

_log = logging.getLogger(__name__)
_SKIPPED = "\0"  # keeps a skipped row from being taken for a blank one
_FILLER = " \t,;\x1a"  # all that a stray cell holds


class Delimited(Table):
    local = True

    def __init__(self, path: Path, file_format: FileFormat, wanted: Collection[str]) -> None:
        self._path, self._format = path, file_format
        with lines.opened(path, file_format.encoding) as text:
            head = lines.read_block(path, text, lines.HEAD)
            if head.count("\n") < 30:
                head += lines.read_block(path, text, 20 * lines.HEAD)
        self.separator = file_format.separator or _separator(path, head)
        self.semicolons = self.separator in ";\t"
        top = islice(_rows(path, head, self.separator), HEAD_ROWS)
        grid = [[cell.strip() for cell in row] for row in top]
        check_width(str(path), max(map(len, grid), default=0))
        header = find_header(str(path), grid, file_format.header_row, wanted)
        self._named = _width(header.row)
        self._header = header._replace(valued=[i for i in header.valued if i < self._named])
        widths = Counter(len(row) for row in grid[self._header.start :] if any(row))
        self._width = max(self._named, widths.most_common(1)[0][0])
        super().__init__(str(path), header.names[: self._named])
        self._spare = [f"\0{i}" for i in range(self._width - self._named)]
        self._warned: set[str] = set()
        self.sample = next(self.chunks(self.columns, size=lines.HEAD), pl.DataFrame())
        if self.sample.is_empty():
            raise no_rows(self.name)

    def chunks(
        self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC, size: int | None = None
    ) -> Iterator[pl.DataFrame]:
        done = 0
        with lines.opened(self._path, self._format.encoding) as text:
            skipped = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            for _ in range(self._header.start):
                next(skipped)
            while block := self._block(text, size or lines.BLOCK):
                cells = self._regular(block, numeric)
                if cells is None and numeric.columns:  # some column holds text; from here on, read it as text
                    cells = self._regular(block, NO_NUMERIC)
                    if cells is not None:
                        plain = plain_numbers(cells[list(numeric.columns)], numeric.decimal_comma)
                        numeric = numeric._replace(columns=plain)
                if cells is None:
                    cells = data_rows(self._evened(block, done), self._header)
                    cells = cells.select(pl.all().replace(["", _SKIPPED], None))
                else:
                    cells = data_rows(cells.drop(self._spare), self._header)
                done += len(cells)
                if len(cells):
                    yield cells

    def _block(self, text: TextIO, size: int) -> str:
        """Whole rows: a quoted cell may go on over several lines."""
        parts = [lines.read_block(self._path, text, size)]
        quotes = parts[0].count('"') if '"' in parts[0] else 0
        while quotes % 2 and len(parts) <= 1000 and (line := lines.read_block(self._path, text, 0)):
            parts.append(line)
            quotes += line.count('"')
        return "".join(parts)

    def _regular(self, block: str, numeric: Numeric) -> pl.DataFrame | None:
        """None unless every row has the same cells, every quote is in place and `numeric` holds numbers."""
        data = block.encode()
        schema = {c: pl.Float64 if c in numeric.columns else pl.String for c in self.columns + self._spare}
        separators = _count_separators(data, ord(self.separator))
        if separators is None or self.separator == " ":
            return None
        try:
            cells = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema=schema,
                decimal_comma=numeric.decimal_comma,
            )
        except pl.exceptions.PolarsError:
            return None
        if numeric.decimal_comma:  # polars takes a point among numbers for a decimal mark too
            in_text = (c.str.count_matches(".", literal=True).sum() for c in cells if c.dtype == pl.String)
            if b"." in data and np.count_nonzero(np.frombuffer(data, np.uint8) == ord(".")) > sum(in_text):
                return None
        spare = any((cells[c].str.strip_chars(_FILLER) != "").any() for c in self._spare)
        return cells if separators == len(cells) * (self._width - 1) and not spare else None

    def _evened(self, block: str, done: int) -> pl.DataFrame:
        """Each row with one cell for each name."""
        rows = []
        for row in _rows(self._path, block, self.separator):
            if len(row) >= self._named >= _width(row):
                rows.append(row[: self._named])
            elif _width(row):
                rows += self._ragged(row, done + len(rows) + 1, block)
        columns = zip(*rows, strict=True) if rows else [()] * self._named
        return pl.DataFrame([pl.Series(n, c, pl.String) for n, c in zip(self.columns, columns, strict=True)])

    def _ragged(self, row: list[str], number: int, block: str) -> list[list[str]]:
        """Which of its cells belongs to which name cannot be known, so none is used unless the user says."""
        short, choice = len(row) < self._named, self._format.ragged_rows
        if row[0].startswith("# ") or (_width(row) == 1 and not re.match(r"\s*[-+]?\d", row[0])):
            self._warn("%s: skipped the line %s, which is no row of data.", quoted(row[0], 40))
            return []
        if short and choice == "pad":
            return [row + [""] * (self._named - len(row))]
        last = block.rpartition("\n")[2]
        unfinished = short and last and row == next(_rows(self._path, last, self.separator))
        if choice == "skip" or unfinished:
            self._warn("%s: row %s of the data is cut or ragged, so its cells are skipped.", number)
            return [[_SKIPPED] * self._named]
        cause = f"{self.name}: row {number} of the data has {len(row)} cells under {self._named} names."
        choices = [{"ragged_rows": "pad"}] * short + [{"ragged_rows": "skip"}]
        raise Unsettled(cause, choices, "check --separator and --header-row")

    def _warn(self, text: str, detail: object) -> None:
        if text not in self._warned:
            self._warned.add(text)
            _log.warning(text, self.name, detail)


def _width(row: Row) -> int:
    """The cells of a row, up to the last that holds anything."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip(_FILLER)), 0)


def _rows(path: Path, block: str, separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(io.StringIO(block), delimiter=separator, skipinitialspace=True)
    except csv.Error:
        raise UserError(
            f"{path} has a cell of more than {csv.field_size_limit():,} characters; "
            "look for a quote that is never closed."
        ) from None


def _separator(path: Path, head: str) -> str:
    """The one that splits the last lines of the head into the largest share of numbers and times."""
    tail = [line[:2000] for line in head.split("\n")[:HEAD_ROWS] if re.search(r"\w", line)][-20:]

    def merit(separator: str) -> float:
        rows = [next(_rows(path, line, separator)) for line in tail]
        if 3 * sum(len(row) > 1 for row in rows) < 2 * len(rows):
            return -1
        cells = [cell.strip() for row in rows for cell in row if cell.strip(_FILLER)]
        values = [cell for cell in cells if is_value(cell) and not re.search(r"[;\t|]|:.*,.*,", cell)]
        return len(values) / max(len(cells), 1)

    best = max("\t;|,", key=merit)
    return best if merit(best) >= 0 else ","


def _count_separators(data: bytes, separator: int) -> int | None:
    """Those outside quotes. None if a quote opens in the middle of a cell, or never closes."""
    codes = np.frombuffer(data, np.uint8)
    marks = codes == separator
    if b'"' not in data:
        return int(np.count_nonzero(marks))
    quotes = np.flatnonzero(codes == ord('"'))
    opening = quotes[::2][quotes[::2] > 0]
    if len(quotes) % 2 or not np.isin(codes[opening - 1], (separator, ord("\n"), ord('"'))).all():
        return None
    before = np.searchsorted(np.flatnonzero(marks), quotes)
    return int(np.count_nonzero(marks) - (before[1::2] - before[::2]).sum())
