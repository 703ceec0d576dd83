"""How a cell becomes a number. Each cell is judged alone, but for the decimal mark of 1,234 and 1.234."""

import numpy as np
import polars as pl

from stream_detector.arrays import Float64
from stream_detector.inputs.cells.names import distinct, to_text
from stream_detector.inputs.cells.units import factor, split_unit
from stream_detector.settings.files import FileFormat

NOTHING = r"(?i)^(nan?|nat|#?n/a|null|none|<na>|-+|\?)$"
"""Ways to write an empty cell."""

_EITHER = r"^[-+]?[1-9]\d{0,2}%s\d{3}$"  # a decimal mark, or a mark between thousands
_GROUPED = r"[1-9]\d{0,2}(%s\d{2,3})*%s\d{3}"
_SPELLING = r"^[-+]?(\d*|%s)(%s\d*)?([eE][-+]?\d+)?$"
_WITH_POINT = _SPELLING % (_GROUPED % ("[, ']", "[, ']"), r"\.")
_WITH_COMMA = _SPELLING % (_GROUPED.replace("2,3", "3") % ("[. ']", "[. ']"), ",")


def to_readings(
    cells: pl.Series, decimal: str | None, unit: str | pl.Series, *, local: bool = False
) -> pl.Series:
    """The one reader of sensors' cells, in files, frames and messages. `unit` is their sensor's, or empty."""
    numbers = to_numbers(cells, decimal, local=local)
    if numbers.null_count() == cells.null_count():
        return numbers
    amounts, units = split_unit(to_text(cells).set(numbers.is_not_null(), None))
    pairs, codes = distinct(units + " " + unit)
    factors = pl.Series([*(factor(*pair.split(" ", 1)) for pair in pairs), None], dtype=pl.Float64)
    return numbers.fill_null(to_numbers(amounts, decimal, local=local) * factors.gather(codes))


def to_numbers(cells: pl.Series, decimal: str | None = None, *, local: bool = False) -> pl.Series:
    """Float64, null for text such as `Bad`, and for 1,234 unless `decimal` says what it is.

    1.234 is a fraction, except among decimal commas in a `local` text: one that a locale has spelled whole.
    """
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    text = plain = cells if cells.dtype == pl.String else to_text(cells)
    if decimal == "comma":
        plain = text.set(text.str.contains(".", literal=True), None) if local else text
        plain = plain.str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    rest = (numbers.is_null() & text.is_not_null()).arg_true()
    spellings, codes = distinct(text.gather(rest))
    return numbers.scatter(rest, _spelled(_tidy(pl.Series(spellings)), decimal).gather(codes))


def _tidy(text: pl.Series) -> pl.Series:
    """Plain digits and spaces, and the sign in front: (1.5) and 1.5- are -1.5."""
    plain = text.str.normalize("NFKC").str.strip_chars().str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    return plain.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")


def _spelled(text: pl.Series, decimal: str | None) -> pl.Series:
    cell = pl.first()
    point = pl.when(cell.str.contains(_WITH_POINT)).then(cell.str.replace_all("[, ']", ""))
    comma = pl.when(cell.str.contains(_WITH_COMMA)).then(
        cell.str.replace_all("[. ']", "").str.replace(",", ".", literal=True)
    )
    switch = cell.str.to_lowercase().replace_strict({"true": "1", "false": "0"}, default=None)
    number = pl.coalesce(*((comma, point) if decimal == "comma" else (point, comma)), switch)
    if decimal is None:
        number = pl.when(~cell.str.contains(_EITHER % ",")).then(number)
    return text.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()


def plain_numbers(text: pl.DataFrame, decimal_comma: bool = False) -> frozenset[str]:
    """The columns in which every cell is empty or a number as programs write it."""
    plain = text.select(pl.all().str.replace_many([",", "."], [".", "?"])) if decimal_comma else text
    unread = plain.cast(pl.Float64, strict=False).null_count().row(0)
    return frozenset(c.name for c, count in zip(text, unread, strict=True) if c.null_count() == count)


def decimal_marks(text: pl.Series) -> set[str]:
    """The decimal marks shown by cells that can be read in only one way, such as 0,5 or 1,234.5."""
    tidy = _tidy(split_unit(text.filter(text.str.contains(r"[.,]\d")))[0])
    point, comma = tidy.str.contains(_WITH_POINT), tidy.str.contains(_WITH_COMMA)
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def reads_either_way(text: pl.Series, mark: str) -> pl.Series:
    """The cells that are like 1,234 or 1.234, with this mark."""
    marked = text.filter(text.str.contains(mark, literal=True))
    return marked.filter(_tidy(split_unit(marked)[0]).str.contains(_EITHER % f"[{mark}]"))


def mask_missing(values: Float64, file_format: FileFormat) -> None:
    """Turn infinities and the sentinels of `--missing` into NaN, in place."""
    missing = np.isinf(values)
    for sentinel in file_format.sentinels:
        missing |= values == sentinel
        if abs(sentinel) < np.finfo(np.float32).max:  # as a column of 32-bit floats holds it
            missing |= values == float(np.float32(sentinel))
    if missing.any():
        values[missing] = np.nan


def filled(cells: pl.Series) -> pl.Series:
    """The text of the cells that are not empty."""
    text = to_text(cells).drop_nulls()
    return text.filter(~text.str.contains(NOTHING))


def is_text(cells: pl.Series) -> bool:
    """Whether most cells that hold anything hold no number."""
    return 2 * to_numbers(cells, "point").count() < len(filled(cells))


def to_labels(cells: pl.Series) -> pl.Series:
    """Boolean; false where empty, and null where the cell is no label."""
    text = to_text(cells).str.to_lowercase().str.replace(NOTHING, "0").fill_null("0")
    numbers = to_numbers(text.replace({"yes": "1", "y": "1", "no": "0", "n": "0"}))
    return numbers.replace_strict({0.0: False, 1.0: True}, default=None, return_dtype=pl.Boolean)
