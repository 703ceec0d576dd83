"""Finds where a machine's trusted rows moved to a new level for good, as after a change of the plant.

Training looks for such steps too, but only for beyond-doubt ones after the last event, as any other may be a fault.
Here the faults have already been set aside.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np

from stream_detector.arrays import Float32
from stream_detector_training.fit.recipe import SETTLING

_SIDE: Final = 3  # blocks of SETTLING rows, at least, on each side of a step
_CLEAR: Final = 4  # times the spread of the blocks on either side
_LEAST: Final = 2  # times the noise from row to row


class Step(NamedTuple):
    row: int  # just after it. The block at a cut may hold both levels, so this begins the next
    inwards: bool  # the new level is nearer to the expected value


def steps_in(residuals: Float32) -> list[Step]:
    """Of one stream's residuals (n, sensors)."""
    if (count := len(residuals) // SETTLING) < 2 * _SIDE:
        return []
    blocks = residuals[: count * SETTLING].reshape(count, SETTLING, -1)
    noise = np.median(blocks.std(axis=1), axis=0)
    levels = np.median(blocks[:, :, noise > 0], axis=1) / noise[noise > 0]
    # A short stretch shows too little of how far a level wanders, so that is measured over the whole stream.
    wander = 1.05 * np.median(abs(levels[_SIDE:] - levels[:-_SIDE]), axis=0)  # as a standard deviation
    return sorted(_cuts(levels, wander, 0)) if levels.size else []


def _cuts(levels: Float32, wander: Float32, first: int) -> Iterator[Step]:
    """Binary segmentation of (blocks, sensors). Each sensor's best cut is tried, and must be abrupt and clear."""
    count = len(levels)
    if count < 2 * _SIDE:
        return
    before = np.arange(_SIDE, count - _SIDE + 1)
    sums = (levels - levels.mean(axis=0)).cumsum(axis=0)[before - 1]
    explained = sums**2 / (before * (count - before))[:, None]
    for sensor in np.argsort(-explained.max(axis=0)):
        cut = int(before[explained[:, sensor].argmax()])
        earlier, later = np.split(levels[:, sensor], [cut])
        size = np.median(later) - np.median(earlier)
        abrupt = (np.median(later[:_SIDE]) - np.median(earlier[-_SIDE:])) * np.sign(size) > abs(size) / 2
        if abrupt and abs(size) > max(_LEAST, _CLEAR * max(wander[sensor], _spread(earlier), _spread(later))):
            yield Step((first + cut + 1) * SETTLING, bool(abs(np.median(later)) < abs(np.median(earlier))))
            yield from _cuts(levels[:cut], wander, first)
            yield from _cuts(levels[cut + 1 :], wander, first + cut + 1)
            return


def _spread(levels: Float32) -> float:
    """As a standard deviation, but blind to a few stray blocks."""
    return float(np.quantile(abs(levels - np.median(levels)), 0.8)) / 1.28
