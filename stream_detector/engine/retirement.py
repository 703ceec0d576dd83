"""How long each stream has been unheard of, in the time of the other streams' rows.

The streams' clocks need not agree, and one may jump. So time is measured by how far each has advanced:

    heard[stream] = max(elapsed, heard[stream] + min(the stream's step, _LONGEST_STEP))
    elapsed       = max(elapsed, heard[stream])
"""

from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Int32, Int64
from stream_detector.engine.rows import Table
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.times import DAY
from stream_detector.model.jit import compiled
from stream_detector.model.model import Bundle

ESTABLISHED: Final = 3
"""A key with fewer messages may be no stream's id at all."""

_RETIRE_AFTER: Final = 30 * DAY  # longer than a plant's usual shutdown
_LONGEST_STEP: Final = DAY  # or the model's gap; a longer step may be a wrong date

_ACTIVITY = np.dtype(
    [
        ("time", "i8"),  # the latest of its recent rows
        ("heard", "i8"),  # `Streams.elapsed` when its last row arrived
        ("messages", "u1"),  # up to ESTABLISHED
    ],
    align=True,
)

ACTIVITY_LAYOUT: Final = {"activity": _ACTIVITY, "position": np.dtype(np.int64)}
"""`position` is that of the last row to arrive."""


def default_retire_after(model: Bundle) -> int | None:
    """In ticks. Only dates say how long a stream has been away."""
    return max(_RETIRE_AFTER, 10 * model.gap) if model.schema.time_kind == "date" else None


def note_arrivals(position: Int64, time: Int64, slots: Int32, streams: Streams, gap: int) -> None:
    longest = max(_LONGEST_STEP, gap)
    state = streams["activity"], streams["position"]
    streams.elapsed = _note(slots, position, time, *state, streams.elapsed, longest)


def unheard_of(streams: Streams, ticks: int) -> Int64:
    """The slots of streams for which so long has elapsed, and whose last row is that much older than the newest."""
    slots = np.fromiter(streams.slots.values(), np.int64)
    if not len(slots):
        return slots
    activity = streams["activity"][slots]
    now = activity["time"][streams["last_seen"][slots].argmax()]
    overdue: Bool = (streams.elapsed - activity["heard"] >= ticks) & (now - activity["time"] >= ticks)
    return np.sort(slots[overdue])


@compiled
def _note(
    slots: Int32, position: Int64, time: Int64, activities: Table, last: Int64, elapsed: int, longest: int
) -> int:
    for i in range(len(slots)):
        if slots[i] == NO_SLOT:
            continue
        activity = activities[slots[i]]
        step = time[i] - activity.time if activity.messages and time[i] != NO_TIME else 0
        if time[i] != NO_TIME and not -longest < step < 0:  # rows out of order must not count twice
            activity.time = time[i]
        activity.heard = elapsed = max(elapsed, activity.heard + min(step, longest))
        if activity.messages < ESTABLISHED and (position[i] != last[slots[i]] or not activity.messages):
            activity.messages += 1
        last[slots[i]] = position[i]
    return elapsed
