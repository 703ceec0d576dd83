"""Whether a machine often stands, and so has to warm up."""

from typing import Final, NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.model.score.channels import NEVER_STOPS
from stream_detector.model.score.decision import GAP, START

_COLDNESS: Final = tuple(3.0**power for power in range(6))  # together they fit any warm-up of up to 243 rows
_FEWEST: Final = 2  # stops, so that what one shows can be tried on another
_AFTER_SKIPPED: Final = -1


class Stops(NamedTuple):
    """As `ChannelsSpec` has them."""

    coldness: tuple[float, ...] = ()
    stop: int = NEVER_STOPS


def pauses_of(rows: Table) -> Int64:
    """What came before each row: the length of a gap, _AFTER_SKIPPED, or 0 for the row before it."""
    skipped, pauses = rows["status"] == Status.SKIPPED, np.zeros(len(rows), np.int64)
    gaps = np.diff(rows["time"]).clip(0) * (rows["flags"][1:] & (GAP | START) == GAP)
    pauses[1:] = np.where(skipped[:-1] & ~skipped[1:], _AFTER_SKIPPED, gaps) * (np.diff(rows["slot"]) == 0)
    return pauses


def stops_of(pauses: Int64) -> Stops:
    """It stands while --where skips its rows. Only a history without such stops can show that a gap is one, and
    then only a gap about as long as those it has: any other is a dropout.
    """
    if np.count_nonzero(pauses == _AFTER_SKIPPED) >= _FEWEST:
        return Stops(_COLDNESS)
    if len(gaps := pauses[pauses > 0]) >= _FEWEST:
        return Stops(_COLDNESS, max(int(np.median(gaps)) // 2, 1))
    return Stops()
