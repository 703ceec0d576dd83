"""Whether a machine often stands, and so has to warm up."""

from typing import Final, NamedTuple

import numpy as np

from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.model.score.decision import GAP, START

_COLDNESS: Final = tuple(
    3.0**power for power in range(6)
)  # together they fit a warm-up of any length up to these
_FEWEST: Final = 2  # stops, so that what one shows can be tried on another


class Stops(NamedTuple):
    """As `ChannelsSpec` has them."""

    coldness: tuple[float, ...] = ()
    stop: int = 2**62


def stops_of(rows: Table) -> Stops:
    """It stands while --where skips its rows. Only a history without such stops can show that a gap is one, and
    then only a gap about as long as those it has: any other is a dropout.
    """
    follows, skipped = np.diff(rows["slot"]) == 0, rows["status"] == Status.SKIPPED
    if np.count_nonzero(follows & skipped[:-1] & ~skipped[1:]) >= _FEWEST:
        return Stops(_COLDNESS)
    gaps = np.diff(rows["time"])[follows & (rows["flags"][1:] & (GAP | START) == GAP)]
    if np.count_nonzero(gaps > 0) >= _FEWEST:
        return Stops(_COLDNESS, max(int(np.median(gaps[gaps > 0])) // 2, 1))
    return Stops()
