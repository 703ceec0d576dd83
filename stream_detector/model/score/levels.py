"""Each stream's levels, and the signals that say how a row stands against them."""

from typing import Any, Final, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Float32, Int32, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.sensors import CLIP, Sensors
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.score.expectation import NO_STAND_IN, StandIn, stand_in

START: Final = 1
"""Row flag: the stream is new or was reset, so its state starts again from zeros."""
GAP: Final = 2
"""Row flag: the window was cleared before this row. START implies it."""
RESUMED: Final = 8
"""Row flag: the rows before it were skipped, as while a machine is stopped. It implies GAP."""

SIGNALS: Final = 6
NOW: Final = 0  # the row less the reference level
WEAR: Final = 1  # the same, smoothed
SHIFT: Final = 2  # the last few rows less the recent level
ROUGHNESS: Final = 3  # the mean size of the last few changes
JUMP: Final = 4  # the row less the few before it
LEVEL: Final = 5  # the smoothed row itself
"""A row's signals are SIGNALS blocks with a column a sensor, and then its age: rows since the last gap."""

SETTLING: Final = 40
"""A sensor's reference is fixed once this many more of its values agree with it than do not."""

_FAST_ROWS, _ROUGHNESS_ROWS, _WEAR_ROWS, _RECENT_ROWS = map(np.float32, (3, 4, 12, 200))
_AGREEMENT = np.float32(6)  # spreads
_REACH = np.float32(20)  # spreads: a value moves the levels no more than one this far out
_ONE, _ZERO = np.float32(1), np.float32(0)

_BLOCKS: Final = 7
_REFERENCE, _VOTES, _PREVIOUS, _FAST, _RECENT, _WEAR, _ROUGHNESS = range(_BLOCKS)
_SEEN, _AGE, _SETTLES = -3, -2, -1
"""A stream's state is _BLOCKS blocks with a column a sensor, and three numbers. Levels count from the reference."""


class Habits(NamedTuple):
    """How each sensor moved within a stream in training, in scaled units."""

    spread: Float32  # (sensors,) its standard deviation
    step: Float32  # (sensors,) its mean change from one row to the next
    tolerance: Float32  # (sensors,) the recent level does not follow a larger shift
    surprise: Float32  # (sensors, sensors) a settled mean times this is standard normal, for a machine like the rest
    passing: (
        Float32  # (sensors, sensors) and that times this is the part of it that will pass, such as the load
    )

    @classmethod
    def from_arrays(cls, arrays: Arrays, count: int) -> Self:
        vectors = [stored(arrays, f"levels/{name}", (count,)) for name in ("spread", "step", "tolerance")]
        matrices = [stored(arrays, f"levels/{name}", (count, count)) for name in ("surprise", "passing")]
        return cls(*vectors, *matrices)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {f"levels/{name}": array for name, array in self._asdict().items()}


class Levels:
    """A stream's first rows set its reference, with `settles` or after a reset. Else it is the history's mean."""

    def __init__(self, habits: Habits, settles: bool) -> None:
        self.habits, self.settles = habits, settles
        self.state_width = _BLOCKS * len(habits.spread) + 3

    def follow(
        self, rows: Float32, slots: Int32, flags: UInt8, state: Float32, given: StandIn = NO_STAND_IN
    ) -> Float32:
        """Advance `state`, of which a line's first `state_width` floats are ours, and return each row's signals."""
        return _follow(rows, slots, flags, state, self.habits, self.settles, given)

    def carry(self, state: Float32, before: Sensors, after: Sensors) -> Float32:
        """Another model's state (streams, state_width), in this model's scale."""
        carried = state.astype(np.float64)
        blocks = carried[:, :_SEEN].reshape(len(state), _BLOCKS, -1)
        reference = (blocks[:, _REFERENCE] * before.scale + before.centre - after.centre) / after.scale
        blocks[:, _PREVIOUS:] *= before.scale / after.scale
        blocks[:, _REFERENCE] = reference * state[:, _SETTLES, None]
        blocks[:, _PREVIOUS:_ROUGHNESS] += (reference - blocks[:, _REFERENCE])[:, None]
        carried[:, :_SEEN] = blocks.reshape(len(state), -1).clip(-CLIP, CLIP)
        return carried.astype(np.float32)


def block(signals: Float32, signal: int) -> Float32:
    """One signal's columns, (n, sensors)."""
    sensors = (signals.shape[1] - 1) // SIGNALS
    return signals[:, signal * sensors : (signal + 1) * sensors]


@inlined
def _unsettled(votes: Float32) -> bool:
    count = 0
    for s in range(len(votes)):
        count += votes[s] < SETTLING
    return count > 0


@inlined
def _settle(row: Float32, reference: Float32, votes: Float32, spread: Float32, step: Float32) -> None:
    """The running mean of the values that agree with the majority, so that a spike leaves no trace."""
    for s in range(len(row)):
        unread = row[s] == 0 and step[s] > 0  # a sensor that has not reported yet stands at its centre
        if votes[s] >= SETTLING or unread or abs(row[s]) >= CLIP:
            continue
        if votes[s] > 1 and abs(row[s] - reference[s]) > _AGREEMENT * spread[s]:
            votes[s] -= _ONE
        elif abs(row[s] - reference[s]) > _AGREEMENT * spread[s]:
            reference[s], votes[s] = row[s], _ONE
        else:
            votes[s] += _ONE
            reference[s] += (row[s] - reference[s]) / votes[s]


@inlined
def _hold(now: Float32, spread: Float32, held: Float32) -> None:
    for s in range(len(held)):
        held[s] = min(max(now[s], -_REACH * spread[s]), _REACH * spread[s])


@inlined
def _smooth(held: Float32, level: Float32, rate: np.float32, surprise: Float32) -> None:
    for s in range(len(held)):
        surprise[s] = held[s] - level[s]
        level[s] += rate * surprise[s]


@inlined
def _wear(held: Float32, wear: Float32, reference: Float32, worn: Float32, level: Float32) -> None:
    for s in range(len(held)):
        wear[s] += (held[s] - wear[s]) * (_ONE / _WEAR_ROWS)
        worn[s], level[s] = wear[s], wear[s] + reference[s]


@inlined
def _roughen(held: Float32, previous: Float32, roughness: Float32, rate: np.float32, out: Float32) -> None:
    for s in range(len(held)):
        roughness[s] += rate * (abs(held[s] - previous[s]) - roughness[s])
        out[s], previous[s] = roughness[s], held[s]


@inlined
def _track(fast: Float32, recent: Float32, habits: Habits, seen: np.float32, shift: Float32) -> None:
    """The recent level stands still while a sensor is far from it, unless the sensor is on its way back."""
    rate, spread, tolerance = _ONE / seen, habits.spread, habits.tolerance
    for s in range(len(tolerance)):
        shift[s] = fast[s] - recent[s]
        starting = (seen <= SETTLING) & (abs(fast[s]) < _AGREEMENT * spread[s])
        follows = starting | (abs(shift[s]) < tolerance[s]) | (abs(fast[s]) < abs(recent[s]))
        recent[s] += (rate if follows else _ZERO) * shift[s]


@inlined
def _flush(levels: Float32) -> None:
    """A flat sensor's levels decay towards zero, and arithmetic on the tiniest floats is very slow."""
    for at in range(len(levels)):
        levels[at] = levels[at] if abs(levels[at]) > np.float32(1e-12) else _ZERO


@inlined
def _discount(own: Float32, habits: Habits, surprise: Float32) -> None:
    """Once settled, take out of the reference what was only the load of the moment.

    A machine unlike those in training keeps its mean as it is, since their habits say nothing of it.
    """
    k, size = len(surprise), _ZERO
    for j in range(k):
        surprise[j] = _ZERO
        for s in range(k):
            surprise[j] += own[_REFERENCE * k + s] * habits.surprise[s, j]
        size += surprise[j] ** 2
    if size < k + 4 * np.sqrt(2 * k):
        for s in range(k):
            passing = _ZERO
            for j in range(k):
                passing += surprise[j] * habits.passing[j, s]
            own[_REFERENCE * k + s] -= passing
            for level in (_PREVIOUS, _FAST, _RECENT):
                own[level * k + s] += passing


@inlined
def _restart(own: Float32, flags: int, step: Float32, settles: bool) -> None:
    """After a stop, the last few rows may be those of a fault that has been repaired. The levels stay."""
    k = len(step)
    if flags & START or not own[_SEEN] >= _ONE:
        was_reset = own[_SEEN] >= _ONE
        own[:] = _ZERO
        own[_SETTLES] = settles or was_reset
    for s in range(k):
        own[_FAST * k + s], own[_WEAR * k + s], own[_ROUGHNESS * k + s] = own[_RECENT * k + s], _ZERO, step[s]


@inlined
def _depart(row: Float32, own: Float32, habits: Habits, now: Float32, spare: Float32) -> None:
    """Count the row, let the reference settle on it, and take the reference from it."""
    k = len(row)
    own[_SEEN] = min(own[_SEEN] + _ONE, _RECENT_ROWS)
    reference = own[_REFERENCE * k :]
    if own[_SETTLES] and _unsettled(own[_VOTES * k : (_VOTES + 1) * k]):
        _settle(row, reference, own[_VOTES * k :], habits.spread, habits.step)
        if own[_SEEN] == SETTLING:
            _discount(own, habits, spare)
    for s in range(k):
        now[s] = row[s] - reference[s]


@inlined
def _advance(flags: int, own: Float32, out: Float32, held: Float32, habits: Habits) -> None:
    """A row's other signals, from NOW. A block's length is left to the loops that use it."""
    k, seen, fast = len(held), own[_SEEN], own[_FAST * len(held) :]
    own[_AGE] = out[-1] = _ZERO if flags & GAP else own[_AGE] + _ONE
    _hold(out[NOW * k :], habits.spread, held)
    _smooth(held, fast, _ONE / min(seen, _FAST_ROWS), out[JUMP * k :])
    _wear(held, own[_WEAR * k :], own[_REFERENCE * k :], out[WEAR * k :], out[LEVEL * k :])
    _track(fast, own[_RECENT * k :], habits, seen, out[SHIFT * k :])
    rate = _ZERO if flags & GAP else _ONE / _ROUGHNESS_ROWS  # a change across a gap is not roughness
    _roughen(held, own[_PREVIOUS * k :], own[_ROUGHNESS * k :], rate, out[ROUGHNESS * k :])
    _flush(own[_FAST * k : _BLOCKS * k])


@compiled
def _follow(
    rows: Float32, slots: Int32, flags: UInt8, state: Float32, habits: Habits, settles: bool, given: StandIn
) -> Float32:
    n, k = rows.shape
    signals = np.empty((n, SIGNALS * k + 1), np.float32)
    held, replaced = np.empty(k, np.float32), np.empty(k, np.bool_)
    for i in range(n):
        own, out = state[slots[i], : _BLOCKS * k + 3], signals[i]
        if flags[i] & (START | RESUMED) or not own[_SEEN] >= _ONE:
            _restart(own, flags[i], habits.step, settles)
        _depart(rows[i], own, habits, out[NOW * k :], held)
        any_replaced = stand_in(given, i, habits.spread, out[NOW * k :], replaced)
        _advance(flags[i], own, out, held, habits)
        for s in range(k if any_replaced else 0):
            if replaced[s]:  # an expectation has no noise, and must not pass for a sensor gone quiet
                own[_ROUGHNESS * k + s] = out[ROUGHNESS * k + s] = habits.step[s]
    return signals
