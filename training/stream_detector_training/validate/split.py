"""The one split of a history into rows to fit on and rows to judge on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Final, Self

import numpy as np

from stream_detector.arrays import Bool, Int64
from stream_detector_training.data.sample import Sample, stream_blocks, with_their_events
from stream_detector_training.measures.timeline import Timeline

FOLDS: Final = 5

_WARM_UP = 1000


@dataclass(frozen=True)
class Split:
    """Whole streams when there are many, records at random, and otherwise blocks of time."""

    fold: Int64  # (n,)
    stream: Int64  # (n,)
    margin: int  # rows between held-out rows and the training rows of their stream

    @classmethod
    def of(cls, sample: Sample, timeline: Timeline, margin: int, seed: int) -> Self:
        count, rng = len(sample.rows), np.random.default_rng(seed)
        if sample.records:
            fold = np.empty(count, np.int64)
            fold[np.lexsort((rng.random(count), sample.positive, sample.usable))] = np.arange(count) % FOLDS
            return cls(fold, np.arange(count), 0)
        stream = stream_blocks(sample.rows["slot"], 1)[0]
        sizes = np.bincount(stream, sample.usable)
        if len(sizes) >= 2 * FOLDS and sizes.max() * FOLDS <= sizes.sum():
            events = np.bincount(stream[timeline.events], minlength=len(sizes))
            order = np.lexsort((rng.random(len(sizes)), events, sizes > 0))
            return cls((order.argsort() % FOLDS)[stream], stream, 0)
        usable = np.flatnonzero(sample.usable)  # cut by these, so that a long stoppage does not empty a fold
        block = stream_blocks(sample.rows["slot"][usable], FOLDS)[1]
        fold = block[(sample.usable.cumsum() - 1).clip(0)]
        return cls(with_their_events(fold, timeline), stream, min(margin, int(sizes.max()) // (2 * FOLDS)))

    def hold_out(self, folds: Collection[int]) -> tuple[Bool, Bool]:
        """The rows to fit on, and the rows to judge on."""
        held = np.isin(self.fold, list(folds))
        return ~self._near(held, self.margin, self.margin), held

    def warmed(self, held: Bool) -> Bool:
        """These rows, and some before them in their streams, which only warm the state.

        Not all before them: the stream would settle on the very reference that the model was fitted with.
        """
        return self._near(held, before=_WARM_UP, after=0)

    def _near(self, held: Bool, before: int, after: int) -> Bool:
        # Streams lie out of reach of each other.
        place = np.arange(len(held)) + self.stream * max(before, after)
        taken = place[held]
        near: Bool = taken.searchsorted(place + before, "right") > taken.searchsorted(place - after)
        return near
