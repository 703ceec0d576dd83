"""Each stream's reference level, and how far each row departs from it."""

import hashlib
from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, Int64, UInt8, UInt64
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.file.sensors import CLIP
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.expectation import Expectation, stand_in

START: Final = 1
"""Row flag: the stream is new or was reset, so its state starts again from zeros."""
GAP: Final = 2
"""Row flag: the window was cleared before this row. START implies it."""
RESUMED: Final = 8
"""Row flag: the rows before it were skipped, as while a machine is stopped. It implies GAP."""
LONG_GAP: Final = 16
"""Row flag: so much time has passed unseen that the last rows say little of the load since. It implies GAP."""
FLAGS: Final = START | GAP | RESUMED | LONG_GAP
"""The row flags that the score heeds."""

NONE: Final = -1
"""In place of an index."""

_ONE, _ZERO = np.float32(1), np.float32(0)

# A stream's state is its reference and its votes, with a column a channel each, and then these two numbers.
_SEEN, _SETTLES = -2, -1
_AFTER_RESET = np.float32(2)  # in _SETTLES, which is otherwise 1 or 0: a person has vouched for the machine


class ReferenceSpec(Part):
    """Sizes are in spreads: a channel's standard deviation within a stream of the history."""

    settles: bool  # a new stream's first rows set its reference; otherwise it is the history's mean
    rows: int = Field(ge=1, le=10**6)  # it is fixed once this many more values agree with it than do not
    agreement: float = Field(gt=0)  # a value this near to the reference agrees with it
    reach: float = Field(gt=0)  # a value moves the running means no more than one this far out
    # A machine is like the fleet within so many standard deviations of chi-squared.
    likeness: float = Field(ge=0)
    implies_unread: bool = False  # what the others imply stands in for a channel until its first value
    known: int = Field(0, ge=0)  # how many machines' references are stored


class Departures(NamedTuple):
    """How rows stand against their references. Each array has a line a row; levels are in scaled units."""

    slots: Int32  # (n,)
    flags: UInt8  # (n,) FLAGS, with START also where the stream had no state
    seen: Float32  # (n,) rows since START, this one included
    settles: Bool  # (n,) the stream's reference is its own, and not the history's mean
    reference: Float32  # (n, channels)
    bounded: Float32  # (n, channels) the row less its reference, kept within reach
    replaced: Bool  # (n, channels) what the other channels imply stands in for this one
    correction: Int32  # (n,) the line of `corrections` that was taken off the reference at this row, or NONE
    corrections: Float32  # (m, channels)
    recalled: Int32  # (n,) where a stream starts as a machine that the model knows: which one; else NONE
    stranger: Int32  # (n,) the channel on which a new stream has just settled far outside the fleet, or NONE


class Recognised(NamedTuple):
    """For each stream that goes on from another model: its line among the stored machines, or NONE."""

    known: Int32  # what is stored still describes it
    replaced: Int32  # besides, the stored reference takes the place of its own


class Reference:
    """The reference is fixed once it has settled, so that no slow fault is absorbed."""

    def __init__(self, spec: ReferenceSpec, arrays: Arrays, channels: int) -> None:
        self.spec, self.state_width = spec, 2 * channels + 2
        self.spread = stored(arrays, "reference/spread", (channels,))
        self.step = stored(arrays, "reference/step", (channels,))  # the mean change from one row to the next
        # A departure this small counts as none.
        self._deadband = stored(arrays, "reference/deadband", (channels,))
        self._fleet_range = stored(arrays, "reference/fleet_range", (2, channels))
        # A settled mean times `_standardise` is standard normal, for a machine like those of the history.
        # That times `_load_part` is the part of the mean that was only the load of the moment.
        self._standardise = stored(arrays, "reference/standardise", (channels, channels))
        self._load_part = stored(arrays, "reference/load_part", (channels, channels))
        self._known_ids = stored(arrays, "known/id", (spec.known,), np.uint64)  # in rising order
        self._known_until = stored(arrays, "known/until", (spec.known,), np.int64)
        self._known = stored(arrays, "known/reference", (spec.known, channels))
        # Only retraining says that a machine's normal has moved.
        self._replaces = np.zeros(spec.known, np.bool_)
        if "known/replaces" in arrays:
            self._replaces = stored(arrays, "known/replaces", (spec.known,), np.bool_)

    def recall(self, names: Iterable[str], times: Int64) -> Int32:
        """Each starting stream's line among the stored references, or NONE.

        Only rows that follow the machine's history count: a new fleet may reuse its names and its cycle numbers.
        """
        ids = stream_ids(names)
        at = self._known_ids.searchsorted(ids).clip(max=self.spec.known - 1)
        known = (self._known_ids[at] == ids) & (times > self._known_until[at])
        return np.where(known, at, NONE).astype(np.int32)

    def recognise(self, names: Iterable[str], began: Int64, was_reset: Bool, dated: bool) -> Recognised:
        """A stream that `began` again after its history, as after a repair, knows its own levels better.

        Without dates, one that began within the history may be a new machine that reuses the name and the cycles.
        """
        at = self.recall(names, np.full(len(began), np.iinfo(np.int64).max))
        covered = began <= self._known_until[at]
        replaced = covered & self._replaces[at]
        chosen = np.where(covered, replaced | dated, ~was_reset), replaced
        return Recognised(*(np.where(own, at, NONE).astype(np.int32) for own in chosen))

    def was_reset(self, state: Float32) -> Bool:
        was_reset: Bool = state[:, self.state_width + _SETTLES] == _AFTER_RESET
        return was_reset

    def rows_seen(self, state: Float32) -> Float32:
        """Of each stream, since it began or was reset."""
        return state[:, self.state_width + _SEEN]

    def follow(
        self, rows: Float32, faulty: Bool, unread: Bool, slots: Int32, flags: UInt8, recalled: Int32,
        state: Float32, expectation: Expectation, now: Float32,
    ) -> Departures:  # fmt: skip
        """Advance the first `state_width` columns of `state`, and put each row less its reference in `now`."""
        spec, flags = self.spec, flags.copy()
        needed, agreement, reach, likeness = map(
            np.float32, (spec.rows, spec.agreement, spec.reach, spec.likeness)
        )
        limits = spec.settles, needed, agreement, reach, likeness
        fleet = (
            self.spread,
            self._deadband,
            self._fleet_range,
            self._standardise,
            self._load_part,
            self._known,
        )
        implied = expectation.from_others, expectation.range, expectation.rounds
        faulty = faulty | unread if spec.implies_unread else faulty
        found = _follow(rows, faulty, unread, slots, flags, recalled, state, now, *limits, *fleet, *implied)
        return Departures(slots, flags, *found)

    def settled(self, state: Float32) -> tuple[Bool, Float32]:
        """Of each stream: whether it has a reference of its own that is fixed, and the reference."""
        k = len(self.spread)
        own = state[:, : self.state_width]
        return (own[:, _SETTLES] > 0) & (own[:, k : 2 * k] >= self.spec.rows).all(axis=1), own[:, :k]

    def carry(
        self, old: Reference, before: Float32, after: Float32, shared: Int64, factor: Float32, offset: Float32,
        replacements: Int32,
    ) -> Float32:  # fmt: skip
        """Fill `after` from another model's state. Channel `shared[1]` is `offset` + `factor` times its `shared[0]`.

        Returns (streams, shared) what to add to levels that count from the reference, where that has moved.
        """
        (source, target), k, old_k = shared, len(self.spread), len(old.spread)
        own, had_own = after[:, : self.state_width], before[:, old.state_width + _SETTLES, None] > 0
        own[:, _SEEN] = before[:, old.state_width + _SEEN]
        settles = np.maximum(before[:, old.state_width + _SETTLES], self.spec.settles)
        own[:, _SETTLES] = settles * (own[:, _SEEN] > 0)
        reference, votes = (before[:, source] * factor + offset).clip(-CLIP, CLIP), before[:, old_k + source]
        own[:, target] = reference * (own[:, _SETTLES, None] > 0)
        own[:, k + target] = np.where(had_own & (votes < old.spec.rows), votes, self.spec.rows)
        replaced = np.flatnonzero((replacements != NONE) & (own[:, _SEEN] > 0))
        own[replaced, :k], own[replaced, k : 2 * k] = self._known[replacements[replaced]], self.spec.rows
        moved: Float32 = reference - own[:, target]
        return moved


def stream_ids(names: Iterable[str]) -> UInt64:
    """Model files hold these, so they must never change."""
    return np.frombuffer(
        b"".join(hashlib.blake2b(ascii(n).encode(), digest_size=8).digest() for n in names), "<u8"
    )


@inlined
def _unsettled(votes: Float32, needed: np.float32) -> bool:
    count = 0
    for s in range(len(votes)):
        count += votes[s] < needed
    return count > 0


@inlined
def _settle(
    row: Float32, unread: Bool, own: Float32, spread: Float32, needed: np.float32, agreement: np.float32
) -> None:
    """The running mean of the values that agree with the majority, so that a spike leaves no trace."""
    reference, votes = own, own[len(row) :]
    for s in range(len(row)):
        if votes[s] >= needed or unread[s] or abs(row[s]) >= CLIP:
            continue
        if abs(row[s] - reference[s]) <= agreement * spread[s]:
            votes[s] += _ONE
            reference[s] += (row[s] - reference[s]) / votes[s]
        elif votes[s] > 1:
            votes[s] -= _ONE
        else:
            reference[s], votes[s] = row[s], _ONE


@inlined
def _is_like_the_fleet(reference: Float32, standardise: Float32, likeness: np.float32, z: Float32) -> bool:
    """z = reference @ standardise. For such a machine, |z|^2 is chi-squared with k degrees of freedom."""
    k, size = len(z), _ZERO
    for j in range(k):
        z[j] = _ZERO
        for s in range(k):
            z[j] += reference[s] * standardise[s, j]
        size += z[j] ** 2
    return bool(size < k + likeness * np.sqrt(2 * k))


@inlined
def _take_out_load(reference: Float32, z: Float32, load_part: Float32, correction: Float32) -> None:
    """reference -= z @ load_part"""
    for s in range(len(z)):
        correction[s] = _ZERO
        for j in range(len(z)):
            correction[s] += z[j] * load_part[j, s]
        reference[s] -= correction[s]


@inlined
def _furthest_outside(reference: Float32, fleet_range: Float32) -> int:
    worst, furthest = NONE, _ZERO
    for s in range(fleet_range.shape[1]):
        beyond = max(fleet_range[0, s] - reference[s], reference[s] - fleet_range[1, s])
        if beyond > furthest:
            worst, furthest = s, beyond
    return worst


@inlined
def _depart(
    row: Float32, unread: Bool, own: Float32, deadband: Float32, reference: Float32, now: Float32
) -> None:
    for s in range(len(row)):
        departure = row[s] - own[s]
        departs = (abs(departure) > deadband[s]) & ~unread[s]
        reference[s], now[s] = own[s], departure if departs else _ZERO


@inlined
def _bound(now: Float32, spread: Float32, reach: np.float32, bounded: Float32) -> None:
    for s in range(len(bounded)):
        bounded[s] = min(max(now[s], -reach * spread[s]), reach * spread[s])


@compiled
def _follow(
    rows: Float32, faulty: Bool, unread: Bool, slots: Int32, flags: UInt8, recalled: Int32,
    state: Float32, now: Float32,
    settles: bool, needed: np.float32, agreement: np.float32, reach: np.float32, likeness: np.float32,
    spread: Float32, deadband: Float32, fleet_range: Float32, standardise: Float32, load_part: Float32,
    known: Float32, from_others: Float32, usual_range: Float32, rounds: int,
) -> tuple[Float32, Bool, Float32, Float32, Bool, Int32, Float32, Int32, Int32]:  # fmt: skip
    n, k = rows.shape
    seen, has_own, z, count = np.empty(n, np.float32), np.zeros(n, np.bool_), np.empty(k, np.float32), 0
    reference, bounded = np.empty((n, k), np.float32), np.empty((n, k), np.float32)
    replaced, corrections = np.zeros((n, k), np.bool_), np.empty((n, k), np.float32)
    correction, started_as, stranger = np.full((3, n), NONE, np.int32)
    for i in range(n):
        own = state[slots[i], : 2 * k + 2]
        if flags[i] & START or not own[_SEEN] >= _ONE:
            was_reset = own[_SEEN] >= _ONE
            flags[i] |= START | GAP
            own[:] = _ZERO
            own[_SETTLES] = _AFTER_RESET if was_reset else np.float32(settles)
            started_as[i] = NONE if was_reset else recalled[i]
            for s in range(k if started_as[i] != NONE else 0):
                own[s], own[k + s] = known[started_as[i], s], needed
        own[_SEEN] = seen[i] = own[_SEEN] + _ONE
        has_own[i] = own[_SETTLES] > 0
        if has_own[i] and _unsettled(own[k : 2 * k], needed):
            _settle(rows[i], unread[i], own, spread, needed, agreement)
            if seen[i] == needed:
                stranger[i] = NONE if own[_SETTLES] == _AFTER_RESET else _furthest_outside(own, fleet_range)
                if _is_like_the_fleet(own, standardise, likeness, z):
                    _take_out_load(own, z, load_part, corrections[count])
                    correction[i], count = count, count + 1
        _depart(rows[i], unread[i], own, deadband, reference[i], now[i])
        stand_in(faulty[i], from_others, usual_range, rounds, spread, now[i], replaced[i])
        _bound(now[i], spread, reach, bounded[i])
    return seen, has_own, reference, bounded, replaced, correction, corrections, started_as, stranger
