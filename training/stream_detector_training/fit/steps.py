"""Steps in a history, as an overhaul leaves: some sensors leap to a level that is new, and stay there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector_training.data.limits import CLEAR, OFTEN, RARE
from stream_detector_training.fit.moments import second_moments, whitening
from stream_detector_training.fit.recipe import FAST, SETTLING

_NEAR = OFTEN * SETTLING  # rows on each side of a step that give its size


class Step(NamedTuple):
    first: int  # the stream's first row
    row: int  # the first row at the new level
    size: Float64  # (channels,) scaled; 0 for the channels that did not move
    shares: Float64  # (row - first,) of the size: how far each earlier row lies from the new level


def find_steps(
    rows: Float32, slots: Int32, normal: Bool, calm: Bool, watched: Int64, floor: Float64
) -> Iterator[Step]:
    """A step before an event may be its warning, so only the rows after a stream's last event are searched.

    The rows before that event still show whether a level is new.
    """
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    for first, end in zip(starts.tolist(), [*starts[1:].tolist(), len(slots)], strict=True):
        begin = first + int(np.flatnonzero(~normal[first:end]).max(initial=-1)) + 1
        at = begin + np.flatnonzero(calm[begin:end])
        margin = max(2 * SETTLING, len(at) // OFTEN)  # a later step may be a fault that has just begun
        stream, past = (
            rows[own].astype(np.float64) for own in (at, first + np.flatnonzero(calm[first:begin]))
        )
        for _ in range(OFTEN if len(at) > margin + SETTLING else 0):
            steps = (_step_at(cut, stream, past, floor) for cut in _likely_cuts(stream, floor, margin))
            step = next(filter(None, steps), None)
            if step is None or np.delete(step.size, watched).any():  # a context that moved explains the rest
                break
            stream[: step.row] += np.outer(step.shares, step.size)
            past += step.shares[0] * step.size
            row = int(at[step.row])
            yield Step(first, row, step.size, np.interp(np.arange(first, row), at[: step.row], step.shares))


def _likely_cuts(rows: Float64, floor: Float64, margin: int) -> list[int]:
    """The cut whose two sides differ most, and the one with the sharpest leap. Wear draws the first one off."""
    count, centred = len(rows), rows - rows.mean(axis=0)
    sums, cuts = centred.cumsum(axis=0), np.arange(SETTLING, count - margin + 1)
    apart = sums[cuts - 1] / np.sqrt(cuts * (count - cuts))[:, None]
    leaps = (sums[cuts + SETTLING - 1] - 2 * sums[cuts - 1] + sums[cuts - SETTLING]) / SETTLING
    return [
        int(cuts[np.square(change @ whitening(second_moments(usual), floor)).sum(axis=1).argmax()])
        for change, usual in ((apart, centred), (leaps, leaps))
    ]


def _step_at(cut: int, rows: Float64, past: Float64, floor: Float64) -> Step | None:
    """The change must be abrupt, and the later side must never go back.

    The earlier side must have kept away from the new level, or have left it slowly and for good, as wear does.
    Without such wear, the `past` rows before it must have kept away too, or the level is one of several that come
    and go, as with a set point.
    """
    sides, few = np.split(rows, [cut]), RARE * len(rows)
    covariances = [second_moments(side - side.mean(axis=0)) for side in sides]
    whiten = whitening(np.average(covariances, axis=0, weights=list(map(len, sides))), floor)
    direction = whiten @ whiten.T @ (sides[1].mean(axis=0) - sides[0].mean(axis=0))
    smoothing = int(np.clip(len(rows) // _NEAR, 1, FAST))  # a longer history vouches for a smaller step
    earlier, later = (uniform_filter1d(side @ direction, smoothing) for side in sides)
    last, next_ = earlier[-SETTLING:], later[:SETTLING]
    leap, middle = next_.mean() - last.mean(), (last.mean() + next_.mean()) / 2
    noise = np.sqrt((last.var() + next_.var()) / 2 + np.square(floor * direction).sum())
    if leap < CLEAR * noise or np.count_nonzero(later < middle) > few:
        return None
    change, shares = sides[1][:_NEAR].mean(axis=0) - sides[0][-_NEAR:].mean(axis=0), np.ones(cut)
    if np.count_nonzero(earlier > middle) > few:
        wear = uniform_filter1d(earlier, _NEAR // 2, mode="nearest")
        turns_back = (wear - np.minimum.accumulate(wear)).max() > leap / 2
        if turns_back or np.count_nonzero(abs(earlier - wear) > leap / 3) > few or cut < _NEAR:
            return None
        whiten, shares = (
            whitening(covariances[1], floor),
            (later[:_NEAR].mean() - wear) / (change @ direction),
        )
    elif len(past) and (uniform_filter1d(past @ direction, smoothing) > middle).mean() > RARE:
        return None
    size = _fewest_channels(change, whiten)
    return Step(0, cut, size, shares) if size.any() else None


def _fewest_channels(change: Float64, whiten: Float64) -> Float64:
    """The change of as few channels as explain it. The rest of it is the load of the moment."""
    target, chosen, size = change @ whiten, list[int](), np.zeros_like(change)
    while len(chosen) < len(change):
        gains = abs(whiten @ (target - size @ whiten)) / np.linalg.norm(whiten, axis=1)
        if gains.max() < CLEAR / 2:
            break
        chosen.append(int(gains.argmax()))
        size[chosen] = np.linalg.lstsq(whiten[chosen].T, target)[0]
    return size
