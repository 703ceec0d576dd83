"""What each column of the history means. The model remembers these."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from stream_detector.settings.base import Duration, Names, Repeated, Settings

_COMPARISON = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|==|!=|<|>|=)\s*([^<>=\s].*?)\s*")


class Comparison(NamedTuple):
    """One `--where` condition. `value` is a number unless it was quoted or is not one."""

    column: str
    operator: str
    value: float | str


def parse_comparison(text: str) -> Comparison:
    match = _COMPARISON.fullmatch(text)
    if not match:
        raise ValueError("expected one comparison, such as 'speed>100' or 'type==pump'")
    column, operator, value = match[1].strip("\"'"), "==" if match[2] == "=" else match[2], match[3]
    try:
        return Comparison(column, operator, float(value))
    except ValueError:
        if operator not in ("==", "!="):
            raise ValueError(f"{operator} compares with one number; repeat --where for more") from None
        if value[0] not in "\"'" and re.search(r"[<>=]", value):
            raise ValueError("expected one comparison; repeat --where for more") from None
        return Comparison(column, operator, value.strip("\"'"))


def _checked_comparisons(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        parse_comparison(text)
    return texts


class Columns(Settings):
    """Columns"""

    time: Names = Field(
        (), description="Column of dates, epoch numbers or a counter; or two columns, as Date,Time."
    )
    stream: str | None = Field(None, description="Column that names the machine.")
    by: str | None = Field(
        None,
        description="Column, such as the type of machine, for each value of which a member is trained with its own "
        "sensors and threshold; or stream, for a member for each machine.",
    )
    label: str | None = Field(None, description="Column that marks events: 0/1, true/false or yes/no.")
    cause: str | None = Field(
        None,
        description="Column, of the history or the --events log, that says which failure each event was.",
    )
    events_where: Annotated[Repeated, AfterValidator(_checked_comparisons)] = Field(
        (),
        description="Only the log's entries that meet this comparison, such as 'type==failure', are events. The others "
        "are repairs, after which a stream's levels settle again. Repeatable.",
    )
    ignore: Names = Field((), description="Columns that are not sensors.")
    keep: Names = Field((), description="Columns that are never scored and are copied to scores and alerts.")
    context: Names = Field(
        (),
        description="Columns, of text or numbers, that say what the machine was asked to do or stood in, such as a "
        "grade or the weather. They change what is expected of the sensors, and are never blamed.",
    )
    where: Annotated[Repeated, AfterValidator(_checked_comparisons)] = Field(
        (), description="Score only rows that meet this comparison, such as 'speed>100'. Repeatable."
    )
    reset_on: str | None = Field(
        None, description="Column whose change, as after maintenance, lets a stream's levels settle again."
    )
    records: bool = Field(False, description="Rows are unordered records: no windows and no TensorFlow.")
    tag: str | None = Field(None, description="With one tag a row, the column that names the sensor.")
    value: str | None = Field(None, description="With one tag a row, the column that holds the reading.")
    resample: Duration | None = Field(None, description="Average faster rows onto this interval, such as 2m.")
    max_age: Duration | None = Field(
        None,
        description="With one tag a row, how long a reading is carried forward. Default: from the history.",
    )

    @property
    def comparisons(self) -> list[Comparison]:
        return [parse_comparison(text) for text in self.where]
