"""Chooses each row's member, from the row and the earlier rows of its stream.

1. A row whose --by value the model knows goes to that value's member.
2. A row without a value stays with its stream's member. At first that is the one it had in the history.
3. Any other stream goes to the fallback member that fits the sensors which it has sent so far.

Unless rule 1 applies, a stream also changes member when several rows in a row fit another and not its own.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.rows import WHOLE_ROW, Table, renumbered
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.routes import MAX_MEMBERS, Routes, value_key
from stream_detector.model.file.sensors import NEVER
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.model import Bundle, Model

NO_MEMBER: Final = -1
GROUPS: Final = MAX_MEMBERS + 1
"""A row's group is `GROUPS * round + member + 1`. Its round counts how often its stream has left a member in
this batch, so taking the groups in order keeps each stream's rows in order."""

_NO_VALUE, _OTHER_VALUE = -1, -2
_NEW, _NAMED, _REMEMBERED, _GUESSED = range(4)
_ROWS_TO_CHANGE: Final = 3  # fewer may be a part of a row, or a stray message
_NO_TAGS: Final = np.zeros(0, np.int32)

ROUTE = np.dtype(
    [
        ("line", "i4"),  # its slot among the member's streams
        ("round", "i4"),  # 0 between batches
        ("member", "i2"),  # plus one, so that a new stream has none
        ("basis", "u1"),  # the rule that chose it
        ("strays", "u1"),  # rows in a row that fit another member
    ],
    align=True,
)


class Switch(NamedTuple):
    """A stream gets its first member, or another."""

    round: int
    row: int
    old: int
    new: int
    corrects: int  # 1 if it is the same machine, and only more is known of it now


class Routed(NamedTuple):
    group: Int32  # (n,)
    mixed: bool  # whether there are several
    switches: Int32  # (k, 5) each as a `Switch`, in the order of the rows

    def split_switches(self) -> tuple[Int32, list[Switch]]:
        """Those at which a stream gets its first member, which may be many; and all others, round by round."""
        if not len(self.switches):
            return self.switches, []
        first = (self.switches[:, 0] == 0) & (self.switches[:, 2] == NO_MEMBER)
        return self.switches[first], sorted(map(Switch._make, self.switches[~first].tolist()))

    @property
    def members(self) -> Int32:
        members: Int32 = self.group % GROUPS - 1
        return members


class Router:
    def __init__(self, model: Bundle) -> None:
        self._schema = model.schema
        self._routes = routes = model.routes or Routes(values={}, streams={}, fallbacks=())
        self._fallbacks = np.array(routes.fallbacks, np.int64)
        self._of_value = lru_cache(4096)(
            lambda text: _NO_VALUE if text is None else routes.values.get(value_key(text), _OTHER_VALUE)
        )
        sensors = len(model.schema.sensors) if model.routes else 0
        # (members, sensors) 0 if the member lacks it, 1 if it often has no value, and 2 otherwise
        self._needs = np.zeros((len(model.members), sensors), np.uint8)
        for needs, member, own in zip(self._needs, model.members, model.sensors_of, strict=True):
            if sensors:
                needs[own] = 1 + (member.sensors.absent_limit < NEVER)
        self.layout = {"route": ROUTE, "sent": np.dtype((np.bool_, (sensors or 1,)))}

    def route(self, batch: Batch, values: Float64, slots: Int32, streams: Streams) -> Routed:
        """`values` are the batch's. A stream's `line` is left for the caller to set at each switch."""
        state, tags = (
            streams["route"],
            _NO_TAGS if batch.tag is None else np.require(batch.tag, np.int32, ["C", "W"]),
        )
        named = known = self._named(batch)
        if self._routes.streams and len(new := np.flatnonzero(state["basis"][slots] == _NEW)):
            names, known = [*batch.names, ""], np.full(len(batch), NO_MEMBER, np.int32)
            new_names = map(names.__getitem__, batch.stream[new].tolist())
            known[new] = list(map(self._routes.streams.get, new_names, repeat(NO_MEMBER)))
        group, switches = np.empty(len(batch), np.int32), np.empty((len(batch), 5), np.int32)
        count, mixed = _route(
            slots, named, known, values, tags, state, streams["sent"], self._needs, self._fallbacks, group, switches
        )  # fmt: skip
        return Routed(group, mixed, switches[:count])

    def _named(self, batch: Batch) -> Int32:
        if not self._schema.columns.by:
            return np.zeros(len(batch), np.int32)
        if self._schema.by_stream:
            return np.full(len(batch), _NO_VALUE, np.int32)
        texts = batch.extras[self._schema.columns.by].to_list()
        return np.fromiter(map(self._of_value, texts), np.int32, len(texts))

    def routes_as(self, other: Router) -> bool:
        """Whether both choose alike, as after `calibrate`."""
        reads = [(router._schema.sensors, router._schema.columns.by) for router in (self, other)]
        return (
            self._routes == other._routes
            and reads[0] == reads[1]
            and np.array_equal(self._needs, other._needs)
        )

    def adopt(self, streams: Streams, slots: Int32, was: Model, heard: Bool) -> None:
        """After a change of model, choose the members of one old member's streams, until their rows say more.

        `heard` (streams, sensors) has those of its sensors that each has sent.
        """
        members, basis = np.zeros(len(slots), np.int64), np.full(len(slots), _REMEMBERED)
        if self._schema.columns.by:
            sent = np.zeros((len(slots), len(self._schema.sensors)), np.bool_)
            for at, sensor in enumerate(self._schema.sensors):
                sent[:, at] = sensor in was.schema.sensors and heard[:, was.schema.sensors.index(sensor)]
            streams["sent"][slots] = sent
            if (namesake := self._routes.values.get(value_key(was.manifest.name))) is not None:
                members[:] = namesake
            else:
                members[:] = [
                    self._routes.streams.get(str(streams.names[slot]), NO_MEMBER) for slot in slots.tolist()
                ]
            for at in np.flatnonzero(members == NO_MEMBER).tolist():
                members[at], basis[at] = _best_fit(sent[at], self._needs, self._fallbacks), _GUESSED
        streams["route"]["member"][slots], streams["route"]["basis"][slots] = members + 1, basis


def members_of_rows(model: Bundle, batch: Batch) -> Int32:
    """(n,) each row's member in an engine that has seen nothing else, or NO_MEMBER."""
    router = Router(model)
    streams = Streams(router.layout)
    slots = streams.place_batch(batch, model.schema.columns.records)
    return router.route(batch, np.require(batch.values, np.float64, ["C", "W"]), slots, streams).members


def rows_of_member(batch: Batch, own: Bool, sensors: Int64) -> Batch:
    """These rows with only these sensors, as a member's own schema would have read them."""
    rows = batch[np.flatnonzero(own)]
    if rows.tag is None:
        return replace(rows, values=rows.values.take(sensors, axis=1))
    return replace(rows, tag=renumbered(rows.tag, sensors))


@inlined
def _fit(sent: Bool, needs: Any) -> float:
    """The share of both's sensors that they have in common; 0 if over a quarter of the member's are lacking."""
    common = either = needed = lacking = 0
    for sensor in range(len(needs)):
        has, uses, must = sent[sensor], needs[sensor] > 0, needs[sensor] > 1
        common, either = common + (has and uses), either + (has or uses)
        needed, lacking = needed + must, lacking + (must and not has)
    return common / either if 4 * lacking <= needed else 0.0


@inlined
def _best(sent: Bool, needs: Any, fallbacks: Int64) -> int:
    best, highest = NO_MEMBER, 0.0
    for member in fallbacks:
        fit = _fit(sent, needs[member])
        if fit > highest:
            best, highest = member, fit
    return best


@compiled
def _best_fit(sent: Bool, needs: Any, fallbacks: Int64) -> int:
    return _best(sent, needs, fallbacks)


@inlined
def _is_foreign(sent: Bool, needs: Any) -> bool:
    """Whether it holds a sensor that the member lacks."""
    foreign = False
    for sensor in range(len(needs)):
        foreign |= sent[sensor] & (needs[sensor] == 0)
    return foreign


@inlined
def _note_sensors(values: Float64, tag: int, here: Bool, sent: Bool) -> bool:
    """Mark the row's sensors in `here`, and add them to `sent`. Returns whether any is new there."""
    grew = False
    for sensor in range(len(here)):
        here[sensor] = values[sensor] == values[sensor] if tag == WHOLE_ROW else sensor == tag
        grew |= here[sensor] & ~sent[sensor]
        sent[sensor] |= here[sensor]
    return grew


@inlined
def _by_sensors(
    route: Any, member: int, grew: bool, here: Bool, sent: Bool, needs: Any, fallbacks: Int64
) -> int:
    """The stream's member after a row that names none. `route.strays` is 0 unless the row is not for it."""
    if route.basis == _GUESSED and grew:
        better = _best(sent, needs, fallbacks)
        if better != NO_MEMBER and (member == NO_MEMBER or not _is_foreign(sent, needs[better])):
            member = better
    strays, route.strays = route.strays, 0
    if member == NO_MEMBER or not _is_foreign(here, needs[member]) or _fit(here, needs[member]):
        return member
    other = _best(here, needs, fallbacks)
    if other == NO_MEMBER:
        return member
    route.strays = strays + 1
    return other if route.strays >= _ROWS_TO_CHANGE else member


@compiled
def _route(
    slots: Int32, named: Int32, known: Int32, values: Float64, tags: Int32, routes: Table, sent: Bool, needs: Any,
    fallbacks: Int64, group: Int32, switches: Int32,
) -> tuple[int, bool]:  # fmt: skip
    """Fills `group` and the first lines of `switches`. Returns how many of those, and whether the groups differ."""
    here, count, mixed = np.zeros(needs.shape[1], np.bool_), 0, False
    for i in range(len(slots)):
        slot = slots[i]
        route = routes[slot]
        old = member = route.member - 1
        corrects = route.basis != _NAMED
        if named[i] >= 0:
            member, route.basis, route.strays = named[i], _NAMED, 0
        else:
            if route.basis == _NEW and named[i] == _NO_VALUE and known[i] >= 0:
                member, route.basis = known[i], _REMEMBERED
            elif route.basis == _NEW or (named[i] == _OTHER_VALUE and route.basis != _GUESSED):
                if route.basis != _REMEMBERED:
                    sent[slot] = False
                member, route.basis = _best(sent[slot], needs, fallbacks), _GUESSED
            grew = _note_sensors(values[i], tags[i] if len(tags) else WHOLE_ROW, here, sent[slot])
            member = _by_sensors(route, member, grew, here, sent[slot], needs, fallbacks)
            if route.strays >= _ROWS_TO_CHANGE:
                route.basis, route.strays, corrects = _GUESSED, 0, False
                for sensor in range(len(here)):
                    sent[slot, sensor] = here[sensor]
        if member != old and slot != NO_SLOT:
            route.member, route.round = member + 1, route.round + (old != NO_MEMBER)
            switch, count = switches[count], count + 1
            switch[0], switch[1], switch[2], switch[3], switch[4] = route.round, i, old, member, corrects
        group[i] = GROUPS * route.round + (0 if route.strays else member + 1)
        mixed |= group[i] != group[0]
        if slot == NO_SLOT:  # each such row stands alone
            route.basis, route.strays = _NEW, 0
    for at in range(count):
        routes[slots[switches[at, 1]]].round = 0
    sent[NO_SLOT] = False
    return count, mixed
