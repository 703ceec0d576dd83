"""What each sensor should read, given the others."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import inlined
from stream_detector.model.network.network import Affine

_ROUNDS = 8  # when several sensors are faulty, each one's expectation depends on the others'


class Expectation:
    """It counts from the stream's reference level, and stays in the normal range."""

    def __init__(self, arrays: Arrays, sensors: int) -> None:
        self.from_others = stored(arrays, "expected/from_others", (sensors, sensors))
        self.range = stored(arrays, "expected/range", (2, sensors))
        self._predict = Affine(self.from_others)

    def __call__(self, rows: Float32, now: Float32) -> Float32:
        """`now` is `rows` less their references. All are (n, sensors), scaled."""
        usual = self._predict(now.clip(*self.range))[:, : rows.shape[1]]
        expected: Float32 = rows - now + usual.clip(*self.range)
        return expected


class StandIn(NamedTuple):
    """What it takes to put a faulty sensor's expectation in the place of its stale value."""

    faulty: Bool  # (n, sensors); no rows if no sensor is ever faulty
    from_others: Float32
    range: Float32


NO_STAND_IN = StandIn(np.zeros((0, 0), np.bool_), *np.zeros((2, 0, 0), np.float32))


@inlined
def stand_in(given: StandIn, i: int, spread: Float32, now: Float32, replaced: Bool) -> bool:
    """Replace row i's faulty sensors in `now`, and mark them. Returns whether there are any.

    A sensor that stopped outside its normal range keeps its value: it may be telling the truth.
    """
    k, count = len(spread), 0
    for s in range(k if i < len(given.faulty) else 0):
        count += given.faulty[i, s]
    if not count:
        return False
    low, high = given.range[0], given.range[1]
    for s in range(k):
        replaced[s] = given.faulty[i, s] and low[s] - spread[s] <= now[s] <= high[s] + spread[s]
    for _ in range(_ROUNDS if count > 1 else 1):
        for s in range(k):
            if replaced[s]:
                usual = np.float32(0)
                for other in range(k):
                    usual += min(max(now[other], low[other]), high[other]) * given.from_others[other, s]
                now[s] = min(max(usual, low[s]), high[s])
    return True
