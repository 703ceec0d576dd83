"""Excel workbooks. A sheet is read whole, as the format demands, so its size is limited."""

import zipfile
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.cells.names import fold
from stream_detector.inputs.cells.numbers import decimal_marks
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.inputs.files.tables.frames import InMemory
from stream_detector.inputs.files.tables.header import HEAD_ROWS, data_rows, find_header
from stream_detector.inputs.files.tables.table import Table, check_width, no_rows
from stream_detector.settings.files import FileFormat

MAX_UNPACKED = 500_000_000  # bytes; about ten million cells


def open_workbook(path: Path, file_format: FileFormat, wanted: Collection[str]) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED:
            raise UserError(
                f"{path} unpacks to {unpacked / 1e6:,.0f} MB, and the limit for a workbook is "
                f"{MAX_UNPACKED / 1e6:.0f} MB; save it as CSV."
            )
        return _choose_sheet(path, fastexcel.read_excel(path), file_format, wanted)
    except zipfile.BadZipFile, fastexcel.FastExcelError:
        raise UserError(f"{path} is damaged, has a password or is no xlsx workbook; save it again.") from None


def _choose_sheet(
    path: Path, book: fastexcel.ExcelReader, file_format: FileFormat, wanted: Collection[str]
) -> Table:
    """The sheet that was named, or else the only one with a table of readings."""
    names = book.sheet_names
    sheets = [sheet for sheet in names if fold(sheet) == fold(file_format.sheet or sheet)]
    if not sheets:
        raise UserError(f"{path} has no sheet {quoted(file_format.sheet)}. Sheets: {listed(names)}.")
    tables, errors = {}, []
    for sheet in sheets:
        try:
            tables[sheet] = _table(str(path), _cells(book, sheet), file_format.header_row, wanted)
        except UserError as error:
            errors.append(error)
    if not tables:
        raise errors[0]
    merits = {s: (t.count(wanted), len(t.sample) > 20) for s, t in tables.items()}
    best = [sheet for sheet, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise Unsettled(f"{path} has tables on the sheets {listed(best)}.", [{"sheet": s} for s in best])
    return tables[best[0]]


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """As text. The library rounds numbers when it writes them as text, so those are read again."""

    def load(dtype: fastexcel.DType) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    text = load("string")
    cells = text.select(
        pl.when(pl.col(exact.name).cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(pl.col(exact.name).str.replace(r"^1899-12-3[01] ", ""))
        for exact in load("float")
    )
    if not any(column.str.contains(r"\d,\d").any() for column in text):
        return cells
    typed = load("boolean")  # null where a cell is text
    if decimal_marks(pl.concat(text[c.name].filter(c.is_null()) for c in typed)) != {"comma"}:
        return cells
    # Among decimal commas the text 1.234 is thousands, so true numbers are given commas too.
    return cells.select(
        pl.when(column.is_not_null())
        .then(pl.col(column.name).str.replace(".", ",", literal=True))
        .otherwise(pl.col(column.name))
        for column in typed
    )


def _table(name: str, cells: pl.DataFrame, header_row: int | None, wanted: Collection[str]) -> Table:
    check_width(name, cells.width)
    grid = [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
    header = find_header(name, grid, header_row, wanted)
    rows = data_rows(cells[header.start :], header)
    if rows.is_empty() or not header.valued:
        raise no_rows(name)
    table = InMemory(name, header.names, rows)
    table.local = True
    return table
