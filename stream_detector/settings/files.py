"""How a file is spelled, where the file itself cannot say. The model remembers what was chosen."""

import io
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stream_detector.settings.base import Repeated, Settings

Order = Literal["day_first", "month_first", "year_first"]
ORDERS: tuple[Order, ...] = ("day_first", "month_first", "year_first")
MAX_HEADER_ROW = 500


def _checked_zone(name: str) -> str:
    """Asks polars, which does the converting: the system's list of zones differs, and Windows has none."""
    import polars as pl

    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(name)
    except pl.exceptions.PolarsError, ValueError:
        raise ValueError("expected a zone such as Europe/Oslo, America/Chicago or UTC") from None
    return name


def _checked_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError, ValueError:
        raise ValueError("expected an encoding such as cp1252, utf-16 or shift_jis") from None
    return name


def _checked_separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("expected one character, tab or space")
    return character


def _checked_time_format(text: str) -> str:
    if "%" not in text and text not in ("excel", "counter"):
        raise ValueError("expected strptime codes such as '%d.%m.%Y %H:%M', excel or counter")
    return text


class FileFormat(Settings):
    """File format"""

    timezone: Annotated[str, AfterValidator(_checked_zone)] | None = Field(
        None, description="Zone of times that have none, such as Europe/Oslo. Default: UTC."
    )
    day_first: bool = Field(False, description="01/02/03 is 1 February 2003.")
    month_first: bool = Field(False, description="01/02/03 is 2 January 2003.")
    year_first: bool = Field(False, description="01/02/03 is 3 February 2001.")
    time_format: Annotated[str, AfterValidator(_checked_time_format)] | None = Field(
        None, description="strptime codes, such as '%d.%m.%Y %H:%M'; or, for numbers, excel or counter."
    )
    missing: Repeated = Field((), description="A number that means no reading, such as -200. Repeatable.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, point or comma, where 1,234 or 1.234 could be either."
    )
    encoding: Annotated[str, AfterValidator(_checked_encoding)] | None = Field(
        None, description="Encoding of text that is not UTF-8, such as cp1252 or utf-16."
    )
    separator: Annotated[str, AfterValidator(_checked_separator)] | None = Field(
        None, description="The character between cells, or tab or space. Default: from the file."
    )
    header_row: int | None = Field(
        None, ge=1, le=MAX_HEADER_ROW, description="The row that names the columns, counted from 1."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook that holds the rows.")
    ragged_rows: Literal["skip", "pad"] | None = Field(
        None, description="For a row with too few or too many cells: skip its cells, or pad a short one."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, order) for order in ORDERS) > 1:
            raise ValueError("Give only one of --day-first, --month-first and --year-first")
        try:
            _ = self.sentinels
        except ValueError:
            raise ValueError("--missing: expected one number, such as -99.9; repeat it for more") from None
        return self

    @property
    def order(self) -> Order | None:
        return next((order for order in ORDERS if getattr(self, order)), None)

    @property
    def sentinels(self) -> list[float]:
        return [float(text) for text in self.missing if any(map(str.isdigit, text))]  # text is always missing

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def ordered(self, order: Order | None) -> Self:
        return self.but(**{name: name == order for name in ORDERS})


Moment = Annotated[str, BeforeValidator(str)]
"""A date, a counter's value or a row number. Only the data can say which, so `Span` reads it."""


class Period(Settings):
    """Period"""

    since: Moment | None = Field(None, description="Use only rows from this time on.")
    until: Moment | None = Field(None, description="Use only rows before this time.")


class EventLog(Settings):
    """Labels"""

    events: Path | None = Field(
        None, description="Maintenance log to take labels from: a time or a start and end, and a stream."
    )
