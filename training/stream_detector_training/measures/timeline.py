"""Events, and the rows that should raise the alarm for each."""

from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np

from stream_detector.arrays import Bool, Int32, Int64, UInt8
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status

NO_EVENT: Final = -1
NEAR: Final = 3
"""Within so many horizons of an event, a high score may be its build-up or its aftermath."""

_OUT_OF_LINE = [
    Status.MERGED, Status.LATE, Status.DUPLICATE, Status.NO_TIME, Status.NO_STREAM, Status.OTHER_TAG, Status.HELD,
    Status.NO_MEMBER,
]  # fmt: skip


def on_timeline(status: UInt8) -> Bool:
    """The rows that have a place in their stream. A skipped row does: the event is often a stopped machine."""
    return ~np.isin(status, _OUT_OF_LINE)


def spans(marked: Bool, begins: Bool) -> tuple[Int64, Int64]:
    """The first row of each stretch of marked rows, and the row after its last. `begins` cuts a stretch."""
    goes_on = np.zeros(len(marked) + 1, np.bool_)
    goes_on[1:-1] = marked[1:] & marked[:-1] & ~begins[1:]
    return np.flatnonzero(marked & ~goes_on[:-1]), np.flatnonzero(marked & ~goes_on[1:]) + 1


@dataclass(frozen=True)
class Timeline:
    """Rows with each stream's together and in order, and the events among them."""

    time: Int64  # (n,) ticks
    firsts: Bool  # (n,) a stream's first row, or a record: no episode reaches across it
    begins: Bool  # (n,) those, and where a clock was set back: no horizon reaches across it
    events: Int64  # (events,) the first row of each
    target: Int64  # (n,) the event that an alert on this row would be right about, or NO_EVENT
    judged: Bool  # (n,) false on an event's own rows when there is a horizon: an alert there is no warning

    @classmethod
    def of(cls, stream: Int32 | Int64, time: Int64, label: Bool, horizon: int | None) -> Self:
        """Consecutive labelled rows are one event.

        With a horizon (ticks) this is the curve shift: the rows up to that long before an event become its
        positives. Without one, the labelled rows are.

        >>> label = np.array([0, 0, 0, 1, 1, 0], bool)
        >>> Timeline.of(np.zeros(6, int), np.arange(6), label, horizon=2).positive.astype(int).tolist()
        [0, 1, 1, 0, 0, 0]
        """
        firsts, begins = np.ones((2, len(time)), np.bool_)
        firsts[1:] = stream[1:] != stream[:-1]
        begins[1:] = firsts[1:] | (time[1:] < time[:-1])
        events, rows = spans(label, begins)[0], np.arange(len(time))
        if horizon is None or not len(events):
            target = np.where(label, events.searchsorted(rows, "right") - 1, NO_EVENT)
            return cls(time, firsts, begins, events, target, np.ones(len(time), np.bool_))
        coming = events.searchsorted(rows).clip(max=len(events) - 1)
        run, event_row = begins.cumsum(), events[coming]
        wait = time[event_row] - time
        due = ~label & (rows < event_row) & (run[event_row] == run) & (wait <= horizon)
        at_event = label | (due & (wait == 0))
        return cls(time, firsts, begins, events, np.where(due & ~at_event, coming, NO_EVENT), ~at_event)

    @classmethod
    def of_records(cls, label: Bool) -> Self:
        """Each labelled record is an event, and each alerting one an episode."""
        return cls.of(np.arange(len(label)), np.zeros(len(label), np.int64), label, None)

    def without(self, rows: Bool) -> Self:
        """The same events, with these rows no longer judged."""
        return replace(self, target=np.where(rows, NO_EVENT, self.target), judged=self.judged & ~rows)

    def within(self, rows: Bool) -> Self:
        """Only these rows and their events: those with a positive row among them, or with none and their own."""
        count = len(self.events)
        has_positives = np.bincount(self.target[self.positive], minlength=count) > 0
        reached = np.bincount(self.target[self.positive & rows], minlength=count) > 0
        kept, rest = np.where(has_positives, reached, rows[self.events]), self.without(~rows)
        renumbered = np.append(kept.cumsum() - 1, NO_EVENT)
        return replace(rest, events=self.events[kept], target=renumbered[rest.target])

    @property
    def positive(self) -> Bool:
        return self.target > NO_EVENT

    @property
    def normal(self) -> Bool:
        return self.judged & ~self.positive

    def wait(self, rows: Int64, events: Int64) -> Int64:
        """The ticks from each of these rows to its event, leaving out where a clock was set back."""
        elapsed = np.where(self.begins, 0, np.diff(self.time, prepend=0)).cumsum()
        wait: Int64 = elapsed[self.events[events]] - elapsed[rows]
        return wait

    def after_events(self, length: int) -> Bool:
        """The rows up to so many ticks after an event's first, in its stream."""
        if not len(self.events):
            return np.zeros(len(self.time), np.bool_)
        rows, run = np.arange(len(self.time)), self.begins.cumsum()
        last = self.events[(self.events.searchsorted(rows, "right") - 1).clip(0)]
        after: Bool = (last <= rows) & (run[last] == run) & (self.time - self.time[last] <= length)
        return after

    def before_events(self, length: int) -> Bool:
        """The same before an event."""
        if not len(self.events):
            return np.zeros(len(self.time), np.bool_)
        rows, run = np.arange(len(self.time)), self.begins.cumsum()
        coming = self.events[self.events.searchsorted(rows).clip(max=len(self.events) - 1)]
        before: Bool = (rows <= coming) & (run[coming] == run) & (self.time[coming] - self.time <= length)
        return before

    def duration(self, gap: int) -> float:
        """The ticks that the judged rows cover, summed over streams. A spacing over `gap` is a stoppage."""
        spacing = np.diff(self.time)[~self.begins[1:]]
        running = spacing[spacing <= gap]
        return float(running.mean()) * int(self.judged.sum()) if len(running) else 0.0


def timeline_of(rows: Table, horizon: int | None, records: bool, stream: str = "slot") -> Timeline:
    """The timeline of rows with the fields time, label, status and `stream`.

    A row that --where skips may be an event, but is not judged.
    """
    skipped, label = rows["status"] == Status.SKIPPED, rows["label"]
    if records:
        return Timeline.of_records(label & ~skipped).without(skipped)
    return Timeline.of(rows[stream], rows["time"], label, horizon).without(skipped)
