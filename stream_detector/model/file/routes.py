"""Which member of a model file is for which rows."""

from typing import Annotated

from pydantic import Field

from stream_detector.model.file.schema import Part

MAX_MEMBERS = 1000

Index = Annotated[int, Field(ge=0, lt=MAX_MEMBERS)]


class Routes(Part):
    """Each number is a member's place in the file. `engine/routing.py` applies them."""

    values: dict[str, Index]  # by the --by column's text, case-folded; empty if that is the stream
    streams: dict[str, Index]  # the history's streams, for rows that lack that column
    fallbacks: tuple[Index, ...]  # one for each set of sensors, for all other rows
