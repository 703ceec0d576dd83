"""Healthy states from false alarms that keep coming back, such as a rinse or a curtailment.

They are too rare to shape a covariance, so without a state of their own they would alert for ever.
"""

from collections.abc import Callable
from typing import Final, NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector_training.data.limits import OFTEN
from stream_detector_training.data.sample import thinned
from stream_detector_training.measures.timeline import spans

RECURS: Final = 3
"""A state must explain so many false alarms, and as many more for each real event that it would hide."""


class Episodes(NamedTuple):
    """Rows that lie in episodes of one kind."""

    rows: Int64  # (n,) their places among all rows
    numbers: Int64  # (n,) of their episodes

    @classmethod
    def of(cls, marked: Bool, slots: Int32) -> Self:
        rows, starts = thinned(np.flatnonzero(marked)), spans(marked, np.diff(slots, prepend=-1) != 0)[0]
        return cls(rows, starts.searchsorted(rows, "right"))


class Far(NamedTuple):
    """The rows of some episodes that one view finds beyond its edge of normal."""

    z: Float64  # (n, columns) whitened
    size: Float64  # (n,) how far from normal
    numbers: Int64  # (n,) of their episodes


def harmless_states(false: Far, real: Far, size_of: Callable[[Float32 | Float64], Float64]) -> Float64:
    """(k, columns) the centres of the false rows that recur. A state explains a row if it halves the row's size."""
    lengths = np.bincount(false.numbers)
    if np.count_nonzero(lengths) < RECURS:
        return false.z[:0]
    clusters = KMeans(min(OFTEN, len(np.unique(false.z, axis=0))), n_init=1, random_state=0)
    centres: Float64 = clusters.fit(false.z, sample_weight=1 / lengths[false.numbers]).cluster_centers_

    def explained(far: Far, centre: Float64) -> int:
        return len(np.unique(far.numbers[2 * size_of(far.z - centre) < far.size]))

    return centres[[explained(false, centre) >= RECURS * (1 + explained(real, centre)) for centre in centres]]
