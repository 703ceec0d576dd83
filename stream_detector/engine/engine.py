"""The engine: batches in, scores and alerts out."""

from collections import deque
from collections.abc import Iterable, Iterator, KeysView, Sequence
from itertools import pairwise, repeat
from operator import attrgetter
from typing import Self

import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.alerting.alerts import Alert, Reason
from stream_detector.engine.alerting.episodes import OpenEpisode
from stream_detector.engine.alerting.reporting import Raised
from stream_detector.engine.intake.arrivals import Arrivals, stable_order
from stream_detector.engine.lane import Lane
from stream_detector.engine.results import Results
from stream_detector.engine.retirement import ACTIVITY_LAYOUT, ESTABLISHED, note_arrivals, unheard_of
from stream_detector.engine.routing import GROUPS, NO_MEMBER, Router, Switch
from stream_detector.engine.snapshot import State, pack, unpack
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.model.model import Bundle
from stream_detector.settings.base import MAX_STREAMS


class Engine:
    """Holds the streams of one partition or file, and hands each row to the `Lane` of its member.

    A row's result depends only on the model and the rows of its stream that have arrived, until there are more
    than `max_streams`. Then the least recently seen are evicted, at the same row however the rows are batched.
    """

    def __init__(self, model: Bundle, max_streams: int = MAX_STREAMS) -> None:
        self.several_topics = False  # whether a stream's other sensors may be on another topic
        self._turns = 0
        self._use(model, max_streams)

    def _use(self, model: Bundle, max_streams: int) -> None:
        self.model, self._router = model, Router(model)
        self.streams = Streams(ACTIVITY_LAYOUT | self._router.layout, max_streams)
        self._lanes: dict[int, Lane] = {}

    def _lane(self, member: int) -> Lane:
        if member not in self._lanes:
            self._lanes[member] = Lane(self.model, member)
        return self._lanes[member]

    def process(self, batch: Batch, *, explain: bool = False, threads: int = 1) -> Results:
        """Score a batch. With `explain`, the results also hold every row's expected values."""
        streams, done, count = self.streams, 0, len(batch)
        results = Results.empty(
            self.model, batch, np.arange(streams.rows_seen, streams.rows_seen + count), explain
        )
        while done < count:
            slots = streams.place_batch(batch[done:] if done else batch, self.model.schema.columns.records)
            if len(slots):
                part = batch if len(slots) == count else batch[done : done + len(slots)]
                self._process(part, slots, results, slice(done, done + len(slots)), threads)
            done += len(slots)
            if done < count:
                stalest = list(map(str, self.names_of(np.array(streams.stalest()))))
                closed = self._close_and_forget(stalest, "evicted")
                results.alerts += closed
                results.causes += [-1] * len(closed)
                results.evicted += stalest
        return results

    def _process(self, batch: Batch, slots: Int32, results: Results, lines: slice, threads: int) -> None:
        """Score rows whose streams all have a slot, and fill these `lines` of the results."""
        streams = self.streams
        arrivals = Arrivals(batch, self.model.schema, streams.rows_seen - len(slots), self._turns)
        note_arrivals(arrivals.position, arrivals.time, slots, streams, self.model.gap)
        group, mixed, _ = routed = self._router.route(batch, arrivals.values, slots, streams)
        results.slot[lines], results.member[lines] = slots, routed.members
        order, edges = stable_order(slots), [0, len(slots)]
        if mixed:
            order = order[stable_order(group[order])]
            edges[1:1] = (np.flatnonzero(np.diff(group[order])) + 1).tolist()
        firsts, later = routed.split_switches()
        if len(firsts):
            self._find_lines(slots[firsts[:, 1]], firsts[:, 3])
        raised, switches = list[Raised](), deque(later)
        for start, end in pairwise(edges):
            own = order[start:end]
            this_round, member = divmod(int(group[own[0]]), GROUPS)
            while switches and switches[0].round <= this_round:
                switch = switches.popleft()
                alerts = self._switch(int(slots[switch.row]), switch)
                raised += [Raised(switch.row, arrivals.first + switch.row, alert) for alert in alerts]
            if member:
                in_lane = streams["route"]["line"][slots[own]]
                lane = self._lane(member - 1)
                raised += lane.process(arrivals, own, in_lane, results, self.several_topics, threads)
            else:
                results.leave_out(own + lines.start)
        self._turns = arrivals.turns(0)
        raised.sort(key=attrgetter("turn"))
        results.alerts += [one.alert for one in raised]
        results.causes += [one.number for one in raised]

    def _switch(self, slot: int, switch: Switch) -> list[Alert]:
        name, alerts = str(self.streams.names[slot]), []
        if switch.old != NO_MEMBER:
            alerts = self._lanes[switch.old].interrupt(name, "model_changed")
        if switch.new != NO_MEMBER:
            lane = self._lane(switch.new)
            if switch.old != NO_MEMBER and switch.corrects and name not in lane.streams.slots:
                lane.carry_over(self._lanes[switch.old], [name])
            self.streams["route"]["line"][slot] = lane.streams.slots_for([name])[0]
        return alerts

    def _held(self, streams: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(streams) if name in self]

    def _lanes_of(self, stream: str) -> list[Lane]:
        """Its own, and those that it has left."""
        return [lane for lane in self._lanes.values() if stream in lane.streams.slots]

    def _close(self, streams: list[str], reason: Reason) -> list[Alert]:
        members = zip(streams, self.members_of(self.slots_of(streams)).tolist(), strict=True)
        return [
            alert for name, at in members if at != NO_MEMBER for alert in self._lanes[at].close(name, reason)
        ]

    def _close_and_forget(self, streams: list[str], reason: Reason) -> list[Alert]:
        alerts = self._close(streams, reason)
        for lane in self._lanes.values():
            lane.forget(streams)
        self.streams.evict(self.slots_of(streams).tolist())
        return alerts

    def _find_lines(self, slots: Int32 | Int64, members: Int32 | None = None) -> None:
        """Note where these streams lie in the lanes of their members, or of these `members`."""
        for member, own in _by_member(self.members_of(slots) if members is None else members):
            names = list(map(str, self.names_of(slots[own])))
            self.streams["route"]["line"][slots[own]] = self._lane(member).streams.slots_for(names)

    # Changes that no row causes.

    def reset(self, stream: str) -> list[Alert]:
        """After maintenance: close the stream's episodes, and let its levels settle again."""
        return [alert for lane in self._lanes_of(stream) for alert in lane.reset(stream)]

    def retire(self, streams: Iterable[str]) -> list[Alert]:
        """Close the episodes of streams that are gone for good, and forget them."""
        return self._close_and_forget(self._held(streams), "retired")

    def abandon(self, stream: str, episode: str) -> None:
        """Forget an open episode without an alert, so that a fault which is still there fires anew."""
        for lane in self._lanes_of(stream):
            lane.abandon(stream, episode)

    def set_critical(self, stream: str, episode: str, critical: bool) -> None:
        """Say whether an open episode's critical alert has been sent, so that it is sent exactly once."""
        for lane in self._lanes_of(stream):
            lane.set_critical(stream, episode, critical)

    def swap(self, model: Bundle) -> list[Alert]:
        """Go on with another model. Streams keep their slots, and all that their new member can use of their state.

        If only the member's policy differs, episodes stay open and are judged by it. Otherwise they close, and a
        fault that is still there fires again.
        """
        old, before, lanes, router = self.model, self.streams, self._lanes, self._router
        if model.id == old.id:
            return []
        dropped = list(filter(None, before.names)) if model.schema.columns.records else []
        alerts, slots = (
            self._close_and_forget(dropped, "model_changed"),
            np.sort(self.slots_of(self.stream_names)),
        )
        was = self.members_of(slots)
        self._use(model, before.limit)
        self.streams.adopt(before.names, before.rows_seen)
        self.streams.elapsed, alike = before.elapsed, self._router.routes_as(router)
        for array in ("last_seen", *ACTIVITY_LAYOUT, *(self._router.layout if alike else ())):
            self.streams[array][slots] = before[array][slots]
        for member, own in _by_member(was):
            lane, held = lanes[member], slots[own]
            if not alike:
                heard = lane.heard(before["route"]["line"][held])
                self._router.adopt(self.streams, held, lane.model, heard)
            for now in np.unique(members := self.members_of(held)).tolist():
                names = list(map(str, self.names_of(held[members == now])))
                if now == NO_MEMBER:
                    alerts += [alert for name in names for alert in lane.close(name, "model_changed")]
                else:
                    alerts += self._lane(now).carry_over(lane, names)
        self._find_lines(slots)
        return alerts

    def split_off(self, streams: Iterable[str]) -> Self:
        """Move these streams, with all their state and their open episodes, to an engine of their own."""
        other = type(self)(self.model, self.max_streams)
        other._take_over(self, self._held(sorted(streams)))
        return other

    def merge(self, other: Self) -> list[Alert]:
        """Take all of another engine's streams. Of one that both hold, the other's is evicted."""
        alerts = other.swap(self.model)
        alerts += other._close(sorted(other.stream_names & self.stream_names), "evicted")
        self._take_over(other, sorted(other.stream_names - self.stream_names))
        return alerts

    def _take_over(self, other: Self, names: list[str]) -> None:
        streams, moving = self.streams, other.slots_of(names).astype(np.int64)
        own = streams.copy_in(other.streams, moving)
        streams["last_seen"][own] = np.arange(streams.rows_seen, streams.rows_seen + len(own))
        streams["activity"]["heard"][own] = streams.elapsed
        streams.rows_seen += len(own)
        for member, lane in other._lanes.items():
            if held := list(filter(lane.streams.slots.__contains__, names)):
                self._lane(member).take_over(lane, held)
        other.streams.evict(moving.tolist())
        self._find_lines(own)

    def snapshot(self) -> bytes:
        return pack(self.model, State(self.streams, self._lanes, self.several_topics))

    @classmethod
    def restore(cls, model: Bundle, data: bytes, place: str = "The snapshot") -> Self:
        """The engine that wrote `data`, with the stream limit it had. `model` must be the one it had."""
        engine = cls(model)
        engine.streams, engine._lanes, engine.several_topics = unpack(model, engine.streams, data, place)
        engine._find_lines(engine.slots_of(engine.stream_names))
        return engine

    # What other packages may ask. They do not read the arrays.

    def __contains__(self, stream: str) -> bool:
        return stream in self.streams.slots

    @property
    def stream_names(self) -> KeysView[str]:
        """A live view of the streams that are held, in the order in which they first came."""
        return self.streams.slots.keys()

    @property
    def names_by_slot(self) -> Sequence[str | None]:
        """None for a slot that is free. It never shrinks, and like `stream_names` it is live until a `swap`."""
        return self.streams.names

    @property
    def max_streams(self) -> int:
        return self.streams.limit

    @max_streams.setter
    def max_streams(self, limit: int) -> None:
        self.streams.limit = limit

    @property
    def state_bytes(self) -> int:
        """About the size of a snapshot."""
        return self.streams.nbytes + sum(lane.streams.nbytes for lane in self._lanes.values())

    @property
    def slot_count(self) -> int:
        """Every slot is below this. A stream keeps its slot, as in `Results.slot`, for as long as it is held."""
        return len(self.streams.names)

    @property
    def members_in_use(self) -> int:
        return len(self._lanes)

    def slots_of(self, streams: Iterable[str]) -> Int32:
        """NO_SLOT for a stream that is not held."""
        return np.fromiter(map(self.streams.slots.get, streams, repeat(NO_SLOT)), np.int32)

    def names_of(self, slots: Int32 | Int64) -> list[str | None]:
        """None for a slot that is free."""
        return list(map(self.streams.names.__getitem__, slots.tolist()))

    def members_of(self, slots: Int32 | Int64 | slice) -> Int64:
        """Each stream's place in `model.members`, or NO_MEMBER."""
        return self.streams["route"]["member"][slots].astype(np.int64) - 1

    def _by_lane(self, slots: Int32 | Int64) -> Iterator[tuple[Lane, Int64, Int32]]:
        """Each lane, which of these streams are its own, and their lines in it."""
        for member, own in _by_member(self.members_of(slots)):
            yield self._lanes[member], own, self.streams["route"]["line"][slots[own]]

    def last_rows(self, slots: Int32 | Int64) -> tuple[Int64, Int64]:
        """Of each stream: the position of the last row that arrived, and the time of the last one in order."""
        times = np.full(len(slots), NO_TIME)
        for lane, own, lines in self._by_lane(slots):
            times[own] = lane.streams["clock"]["time"][lines]
        return self.streams["position"][slots], times

    def last_values(self, slots: Int32 | Int64) -> Float64:
        """(slots, sensors) each stream's last scored row, in the user's units."""
        values = np.full((len(slots), len(self.model.schema.sensors)), np.nan)
        for lane, own, lines in self._by_lane(slots):
            values[np.ix_(own, lane.sensors)] = lane.last_values(lines)
        return values

    def established(self, slots: Int32 | Int64) -> Bool:
        """Whether each stream has had a few messages, as a key that is not a stream's id never has."""
        established: Bool = self.streams["activity"]["messages"][slots] >= ESTABLISHED
        return established

    def overdue(self, ticks: int) -> list[str]:
        """The streams that have sent nothing while the dates of the others' rows advanced by so much."""
        dated = self.model.schema.time_kind == "date"
        return list(map(str, self.names_of(unheard_of(self.streams, ticks)))) if dated else []

    def first_waiting(self) -> int:
        """The `Results.number` of the oldest row that waits, or else of the next row to come."""
        waiting = (lane.waiting.used() for lane in self._lanes.values() if len(lane.waiting.rows))
        upcoming = self.streams.rows_seen
        return min((int(rows.sources["number"].min(initial=upcoming)) for rows in waiting), default=upcoming)

    def alerting(self, slots: Int32 | Int64) -> Bool:
        """Whether each stream's score has an open episode."""
        alerting = np.zeros(len(slots), np.bool_)
        for lane, own, lines in self._by_lane(slots):
            alerting[own] = lane.streams["episode"]["alerting"][lines]
        return alerting

    def open_episodes(self) -> Iterator[OpenEpisode]:
        for lane in self._lanes.values():
            yield from lane.open_episodes()


def _by_member(members: Int32 | Int64) -> Iterator[tuple[int, Int64]]:
    """Each member that occurs, and where."""
    for member in np.unique(members[members != NO_MEMBER]).tolist():
        yield member, np.flatnonzero(members == member)
