"""Steps in a history, as an overhaul leaves: some sensors leap to a level that is new, and stay there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector_training.data.limits import CLEAR, OFTEN, RARE
from stream_detector_training.fit.moments import second_moments, whitening


class Step(NamedTuple):
    first: int  # the stream's first row
    row: int  # the first row at the new level
    size: Float64  # (channels,) scaled; 0 for the channels that did not move


def find_steps(
    rows: Float32, slots: Int32, normal: Bool, calm: Bool, watched: Int64, floor: Float64, settling: int
) -> Iterator[Step]:
    """A step before an event may be its warning, so only the rows after a stream's last event are searched."""
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    for first, end in zip(starts.tolist(), [*starts[1:].tolist(), len(slots)], strict=True):
        begin = first + int(np.flatnonzero(~normal[first:end]).max(initial=-1)) + 1
        at = begin + np.flatnonzero(calm[begin:end])
        margin = max(2 * settling, len(at) // OFTEN)  # a later step may be a fault that has just begun
        stream = rows[at].astype(np.float64)
        for _ in range(OFTEN if len(at) > margin + settling else 0):
            found = _clearest_step(stream, floor, settling, margin)
            if found is None or np.delete(found[1], watched).any():  # a context that moved explains the rest
                break
            stream[: found[0]] += found[1]
            yield Step(first, int(at[found[0]]), found[1])


def _clearest_step(rows: Float64, floor: Float64, near: int, margin: int) -> tuple[int, Float64] | None:
    """The cut whose two sides differ most, if the change there is abrupt and the sides do not overlap."""
    count, centred = len(rows), rows - rows.mean(axis=0)
    sums, before = (centred @ whitening(second_moments(centred), floor)).cumsum(axis=0), np.arange(1, count)
    explained = np.square(sums[:-1]).sum(axis=1) / (before * (count - before))
    cut = near + int(explained[near - 1 : count - margin].argmax())
    sides = np.split(rows, [cut])
    whiten = whitening(second_moments(np.vstack([side - side.mean(axis=0) for side in sides])), floor)
    direction = whiten @ whiten.T @ (sides[1].mean(axis=0) - sides[0].mean(axis=0))
    earlier, later = (side @ direction for side in sides)
    last, next_ = earlier[-near:], later[:near]
    middle, noise = (
        (last.mean() + next_.mean()) / 2,
        np.sqrt((last.var() + next_.var()) / 2 + np.square(floor * direction).sum()),
    )
    overlap = np.count_nonzero(earlier > middle) + np.count_nonzero(later < middle)
    if next_.mean() - last.mean() < CLEAR * noise or overlap > 2 * RARE * count:
        return None
    change = sides[1][: OFTEN * near].mean(axis=0) - sides[0][-OFTEN * near :].mean(axis=0)
    size = _fewest_channels(change, whiten)
    return (cut, size) if size.any() else None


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
