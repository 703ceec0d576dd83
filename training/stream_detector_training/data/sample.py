"""The rows that training works on: admitted as serving admits them, labelled, and bounded in number."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Self

import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.errors import UserError
from stream_detector.model.score.decision import GAP, START
from stream_detector_training.measures.timeline import Timeline

MAX_ROWS = 200_000
MAX_VALUES = 12_000_000
_ENOUGH_ROWS = 20_000  # to estimate a covariance or a quantile from
_FEWEST_BLOCKS = 32
_SHORTEST_BLOCK = 1000  # rows; blocks shrink towards this so that more events fit


CLEARED: Final = 1
"""A row's review: it raised an alert that a person called false. It is normal. 0 is a row that nothing is said of."""
DOUBTFUL: Final = 2
"""A row's review: it may show a fault. It is scored, so that its stream has no gap, but is never learnt as normal."""


class TooFewRows(UserError):
    """A part of the history is too small to fit on."""


@dataclass(frozen=True)
class Sample:
    """Rows from `Intake` that have a place in time, each stream's together and in order."""

    rows: Table  # (n,) ROW
    values: Float64  # the whole history's, shared between samples; `rows["line"]` points into it
    positive: Bool  # (n,) before an event, or labelled when there is no horizon
    normal: Bool  # (n,) neither positive, nor an event's own row, nor DOUBTFUL
    cleared: Bool  # (n,) normal, and CLEARED
    pauses: Int64  # (n,) from `pauses_of` the whole history, where no cut looks like a stop
    records: bool

    @cached_property
    def usable(self) -> Bool:
        usable: Bool = self.rows["status"] == Status.SCORED
        return usable

    def only(self, keep: Bool) -> Self:
        """These rows, with a gap wherever others were taken out, so that no window spans the cut."""
        at = np.flatnonzero(keep)
        rows, due = self.rows[at], self.usable[at]
        starts = (self.rows["flags"] & START).cumsum(dtype=np.int32)[at[due]]
        cuts = (at - np.arange(len(at)))[due]
        restarts, after_cut = np.diff(starts, prepend=-1) > 0, np.diff(cuts, prepend=0) > 0
        rows["flags"][due] |= np.where(restarts, START | GAP, after_cut * GAP).astype(np.uint8)
        marks = self.positive[at], self.normal[at], self.cleared[at], self.pauses[at]
        return type(self)(rows, self.values, *marks, self.records)

    def readings(self, which: Bool) -> Float64:
        """The values of these usable rows, in the user's units, thinned; NaN where missing."""
        return self.values[thinned(self.rows["line"][which & self.usable])]

    def numbered(self) -> Table:
        """A copy of the rows for the engine's stages, with the streams numbered from 1."""
        rows = self.rows.copy()
        rows["slot"] = 0 if self.records else (np.diff(rows["slot"], prepend=-1) != 0).cumsum()
        # An empty row must not count as a missing value of every sensor.
        rows["status"][rows["status"] == Status.NO_VALUES] = Status.MERGED
        return rows


def empty_state(layout: Mapping[str, np.dtype[Any]], rows: Table) -> dict[str, Table]:
    """The state of these rows' streams before any row."""
    return {name: np.zeros(rows["slot"].max(initial=0) + 1, kind) for name, kind in layout.items()}


def thinned(indexes: Int64, most: int = _ENOUGH_ROWS) -> Int64:
    """At most so many, in order. They are drawn at random, since a stride could beat with a machine's cycle."""
    if len(indexes) <= most:
        return indexes
    return indexes[np.sort(np.random.default_rng(0).choice(len(indexes), most, replace=False))]


def stream_blocks(slots: Int32 | Int64, counts: Int64 | int) -> tuple[Int64, Int64]:
    """Cut each stream into equal blocks. For each row: its stream's number, and its block's within the stream."""
    stream = (np.diff(slots, prepend=slots[:1]) != 0).cumsum()
    lengths = np.bincount(stream)
    within = np.arange(len(slots)) - (lengths.cumsum() - lengths)[stream]
    return stream, within * np.broadcast_to(counts, len(lengths))[stream] // lengths[stream]


def with_their_events(groups: Int64, timeline: Timeline) -> Int64:
    """Move each event's positive rows to the group of its first row."""
    groups[timeline.positive] = groups[timeline.events[timeline.target[timeline.positive]]]
    return groups


def bounded(sample: Sample, timeline: Timeline) -> Sample:
    """Whole blocks of a long history, drawn from all over it. Those with events get up to half of the room."""
    room, count = min(MAX_ROWS, MAX_VALUES // sample.values.shape[1]), len(sample.rows)
    if count <= room:
        return sample
    blocks = np.arange(count)
    if not sample.records:
        length = max(
            room // max(2 * len(timeline.events), _FEWEST_BLOCKS),
            min(_SHORTEST_BLOCK, room // _FEWEST_BLOCKS),
        )
        lengths = np.unique(sample.rows["slot"], return_counts=True)[1]
        stream, within = stream_blocks(sample.rows["slot"], np.maximum(lengths // length, 1))
        blocks = (np.diff(stream * count + within, prepend=0) != 0).cumsum()
        whole = np.bincount(timeline.target[timeline.positive]).max(initial=0) <= room // 8
        blocks = with_their_events(blocks, timeline) if whole else blocks
    sizes = np.bincount(blocks, sample.usable)
    order = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
    eventful = order[np.bincount(blocks, sample.positive)[order] > 0]
    chosen = np.zeros(len(sizes), np.bool_)
    chosen[eventful[sizes[eventful].cumsum() <= room // 2]] = True
    rest = order[~chosen[order]]
    chosen[rest[sizes[rest].cumsum() <= room - sizes[chosen].sum()]] = True
    # One row stands for a stoppage.
    telling = sample.usable | sample.rows["label"] | np.roll(sample.usable, 1)
    return sample.only(chosen[blocks] & telling)
