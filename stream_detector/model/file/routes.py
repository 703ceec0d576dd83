"""Which member of a model file is for which rows."""

import re
from typing import Annotated

from pydantic import Field

from stream_detector.model.file.schema import Part

MAX_MEMBERS = 1000

Index = Annotated[int, Field(ge=0, lt=MAX_MEMBERS)]

_NEEDLESS_ZEROS = re.compile(r"(-?\d+)(?:\.0+|(\.\d*[1-9])0+)")


def value_key(text: str) -> str:
    """What two spellings of one --by value have in common. Pandas writes a column of codes with a gap as 1.0.

    >>> value_key("Pump"), value_key("10.0"), value_key("2.50"), value_key("010")
    ('pump', '10', '2.5', '010')
    """
    number = _NEEDLESS_ZEROS.fullmatch(text)
    return number.expand(r"\1\2") if number else text.casefold()


class Routes(Part):
    """Each number is a member's place in the file. `engine/routing.py` applies them."""

    values: dict[str, Index]  # by the `value_key` of the --by column; empty if that is the stream
    streams: dict[str, Index]  # the history's streams, for rows that lack that column
    fallbacks: tuple[Index, ...]  # one for each set of sensors, for all other rows
