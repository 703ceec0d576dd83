"""What the alert topic and people's notes say of the streams, in the rows' own time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from stream_detector.inputs.batch import Batch


class Mark(NamedTuple):
    """An episode, and the verdict on it if it has one."""

    stream: str | None  # None for a record without a key
    start: int  # ticks
    end: int | None  # None if it is open, or its end is no longer known
    verdict: Literal["real", "false"] | None = None
    cause: str = ""
    open: bool = False


class Repair(NamedTuple):
    """The stream was reset after this time, so its levels settled again."""

    stream: str
    time: int  # ticks


def with_repairs(rows: Batch, repairs: Sequence[Repair]) -> Batch:
    """Each row with the number of its stream's repairs before it, beside those of a maintenance log."""
    codes, counts = {name: code for code, name in enumerate(rows.names)}, np.zeros(len(rows), np.int64)
    for stream, time in set(repairs):
        if stream in codes:
            own = rows.stream == codes[stream]
            counts += own & (rows.time > time) & (rows.time[own] <= time).any()
    if not counts.any():
        return rows
    return replace(rows, repairs=counts if rows.repairs is None else counts + rows.repairs)
