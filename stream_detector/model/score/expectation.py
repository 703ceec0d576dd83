"""What each channel should read, given the others."""

import numpy as np

from stream_detector.arrays import Bool, Float32
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import inlined
from stream_detector.model.network.network import Affine


class Expectation:
    """expected = reference + clip(clip(now) @ from_others), where both are clipped to the normal range."""

    def __init__(self, arrays: Arrays, channels: int, rounds: int) -> None:
        self.rounds = (
            rounds  # when several channels are faulty, each one's expectation depends on the others'
        )
        self.from_others = stored(arrays, "expected/from_others", (channels, channels))
        self.range = stored(arrays, "expected/range", (2, channels))
        self._predict = Affine(self.from_others)

    def __call__(self, rows: Float32, now: Float32) -> Float32:
        """`now` is `rows` less their references. All are (n, channels), scaled."""
        usual = self._predict(now.clip(*self.range))[:, : rows.shape[1]]
        expected: Float32 = rows - now + usual.clip(*self.range)
        return expected


@inlined
def stand_in(
    faulty: Bool, from_others: Float32, usual_range: Float32, rounds: int, spread: Float32,
    now: Float32, replaced: Bool,
) -> None:  # fmt: skip
    """Put each faulty channel's expectation in the place of its stale value in `now`, and mark it in `replaced`.

    A channel that stopped outside its normal range keeps its value: it may be telling the truth.
    """
    k, count = len(spread), 0
    for s in range(k):
        count += faulty[s]
    if not count:
        return
    low, high = usual_range[0], usual_range[1]
    for s in range(k):
        replaced[s] = faulty[s] and low[s] - spread[s] <= now[s] <= high[s] + spread[s]
    for _ in range(rounds if count > 1 else 1):
        for s in range(k):
            if replaced[s]:
                usual = np.float32(0)
                for other in range(k):
                    usual += min(max(now[other], low[other]), high[other]) * from_others[other, s]
                now[s] = min(max(usual, low[s]), high[s])
