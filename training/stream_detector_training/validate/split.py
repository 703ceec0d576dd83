"""The one split of a history into rows to fit on and rows to judge on."""

from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float64, Int64
from stream_detector.model.file.schema import TimeKind
from stream_detector_training.data.sample import Sample, stream_blocks
from stream_detector_training.measures.timeline import Timeline, spans

FOLDS: Final = 4
FEWEST_EVENTS: Final = 5
"""To learn a risk from."""

_FIRST_PAST: Final = 0.4  # the share of the rows, and of the events, that the first forward fold is fitted on
_WARM_UP: Final = 1000  # rows


class Fold(NamedTuple):
    fit: Bool  # (n,) the rows that its model sees
    held: Bool  # (n,) the rows that it is judged on


class Split(NamedTuple):
    way: Literal["forward", "machines", "random"]
    folds: list[Fold]
    learns: bool  # there are events enough for a risk, and every fold has some to learn from


def split(sample: Sample, timeline: Timeline, time_kind: TimeKind, horizon: int | None, seed: int) -> Split:
    """Forward in time wherever the rows share a clock. Whole machines are held out only where they do not, or where
    the events all come together at the end. Records without a time are drawn at random.
    """
    rng, stream = np.random.default_rng(seed), stream_blocks(sample.rows["slot"], 1)[0]
    events = timeline.events[np.unique(timeline.target[sample.positive & sample.usable])]
    enough, time = len(events) >= FEWEST_EVENTS, sample.rows["time"]
    if sample.records and (time_kind == "none" or len(np.unique(time)) < FOLDS**2):
        return _shared_out(
            "random", np.lexsort((rng.random(len(time)), sample.positive, sample.usable)).argsort(), enough
        )
    sizes = np.bincount(stream, sample.usable)
    one_clock, many = sample.records or time_kind == "date", sizes.max() * (FOLDS - 1) <= sizes.sum()
    # One stream's own order is its past, even where its clock was set back.
    when = time if one_clock and (sample.records or len(sizes) > 1) else stream_blocks(stream, len(time))[1]
    first, learns = _first_cut(when[sample.usable], np.sort(when[events]) if enough else events[:0])
    if many and (not one_clock or learns != enough):
        order = np.lexsort(
            (rng.random(len(sizes)), np.bincount(stream[events], minlength=len(sizes)), sizes > 0)
        )
        by_machine = _shared_out("machines", order.argsort()[stream], enough)
        return by_machine._replace(learns=enough and all(fold.fit[events].any() for fold in by_machine.folds))
    calendar = np.zeros_like(stream) if one_clock else stream
    return Split("forward", list(_forward(sample, timeline, when, first, calendar, horizon)), learns)


def warmed(sample: Sample, held: Bool, unfit: Bool) -> Bool:
    """These rows, and some before them in their streams, which only warm the state.

    Not all before them: the stream would settle on the very reference that the model was fitted with. Nor does a
    stream begin in a stretch of rows that are `unfit` to settle on, unless that reaches its held rows.
    """
    if sample.records:
        return held
    # Streams are spaced so that no warm-up reaches from one into the next.
    place = np.arange(len(held)) + stream_blocks(sample.rows["slot"], 1)[0] * _WARM_UP
    taken = place[held]
    near: Bool = taken.searchsorted(place + _WARM_UP, "right") > taken.searchsorted(place)
    for start, stop in zip(*spans(near & unfit, np.diff(place, prepend=0) > 1), strict=True):
        begins = start == 0 or not near[start - 1] or place[start] - place[start - 1] > 1
        near[start:stop] = not begins or held[start:stop].any()
    return near


def _shared_out(way: Literal["machines", "random"], rank: Int64, learns: bool) -> Split:
    return Split(way, [Fold(rank % FOLDS != fold, rank % FOLDS == fold) for fold in range(FOLDS)], learns)


def _first_cut(rows: Int64, events: Int64) -> tuple[int, bool]:
    """Where the first past ends, and whether it has events to learn from that still leave rows to judge on."""
    usual, latest = np.quantile(rows, [_FIRST_PAST, 1 - _FIRST_PAST / FOLDS], method="higher").tolist()
    in_time = events[: int(np.ceil(_FIRST_PAST * len(events)))]
    in_time = in_time[in_time < latest]
    return (max(usual, int(in_time[-1]) + 1), True) if len(in_time) >= 2 else (usual, False)


def _forward(
    sample: Sample, timeline: Timeline, when: Int64, first: int, calendar: Int64, horizon: int | None
) -> Iterator[Fold]:
    """The last horizon of each past is left out but for the rows of known events: its labels are yet to come."""
    later, time = when[sample.usable & (when >= first)], sample.rows["time"]
    shares: Float64 = np.arange(FOLDS) / FOLDS
    cuts = np.unique(np.quantile(later, shares, method="higher")).tolist()
    for cut, end in zip(cuts, [*cuts[1:], when.max() + 1], strict=True):
        past = when < cut
        if horizon:
            now = np.full(calendar.max() + 1, time.min())
            np.maximum.at(now, calendar[past], time[past])
            known = np.append(past[timeline.events], False)[timeline.target] | sample.rows["label"]
            past &= known | (~timeline.positive & (time <= now[calendar] - horizon))
        yield Fold(past, (when >= cut) & (when < end))
