"""The streams that a worker holds: how many are in each state, and the highest of their scores."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
from prometheus_client.core import Metric

from stream_detector.arrays import Float32, Int32, Int64, UInt8
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.engine.routing import NO_MEMBER
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.inputs.batch import Partition
from stream_detector.metrics.families import gauge
from stream_detector.model.jit import compiled

_STATES = ("normal", "alerting", "warming", "skipped")
_LATEST = np.dtype([("score", "f4"), ("member", "i4"), ("status", "u1"), ("alerting", "?")], align=True)
_NOTHING_YET = np.array((np.nan, NO_MEMBER, Status.SCORED, False), _LATEST)


class LatestScores:
    """The latest score and state of each stream in one partition, by slot.

    A scrape calls `highest` and `states` from another thread without a lock, so they ask the engine nothing: it may
    be halfway through a change. They may be a batch out of date, but stop nothing.
    """

    def __init__(self, engine: Engine, earlier: Self | None = None) -> None:
        """What `earlier` knew is kept for the streams that are still held, if the model is the same."""
        self.engine, self._model = engine, engine.model
        self._names, self._held = engine.names_by_slot, engine.stream_names
        self._latest = latest = np.full(engine.slot_count, _NOTHING_YET)
        slots = engine.slots_of(self._held)
        if earlier and earlier.engine is engine and earlier._model.id == self._model.id:
            known = slots[slots < len(earlier._latest)]
            latest[known] = earlier._latest[known]
        latest["member"][slots], latest["alerting"][slots] = engine.members_of(slots), engine.alerting(slots)

    def add(self, results: Results) -> None:
        engine, slots = self.engine, results.slot
        if engine.slot_count > len(self._latest):
            room = np.full(2 * engine.slot_count, _NOTHING_YET)
            room[: len(self._latest)] = self._latest
            self._latest = room
        if results.evicted:
            slots = self._without_evicted(results)
        _keep_latest(slots, results.score, results.status, engine.members_of(slots), self._latest)
        if results.alerts or results.evicted:
            changed = slots if results.evicted else engine.slots_of(str(one.stream) for one in results.alerts)
            self._latest["alerting"][changed] = engine.alerting(changed)

    def _without_evicted(self, results: Results) -> Int32:
        """Clear the slots that may have changed hands, and give NO_SLOT to rows of the streams that left."""
        engine, batch = self.engine, results.batch
        cleared = np.ones(len(self._latest), np.bool_)
        cleared[engine.slots_of(self._held)] = False
        cleared[results.slot] = True
        self._latest[cleared] = _NOTHING_YET
        now = np.append(engine.slots_of(batch.names), np.int32(NO_SLOT))
        return np.where(now[batch.stream] == results.slot, results.slot, np.int32(NO_SLOT))

    def highest(self, count: int) -> list[tuple[float, float, str, str]]:
        """The score in thresholds, which is what counts; the score; the stream; and its member's name."""
        latest = self._latest.copy()
        score, members = latest["score"], latest["member"]
        ratio = score / self._model.thresholds.clip(min=1e-30)[members]
        slots = np.flatnonzero(~np.isnan(ratio))
        if len(slots) > count:
            slots = slots[np.argpartition(-ratio[slots], count)[:count]]
        called = dict(enumerate(member.manifest.name for member in self._model.members))
        return [
            (float(ratio[slot]), float(score[slot]), name, called.get(members[slot], ""))
            for slot in slots.tolist()
            if (name := self._names[slot]) is not None
        ]

    def states(self) -> dict[str, int]:
        latest, held = self._latest.copy(), len(self._held)
        quiet = latest["status"][~latest["alerting"]]
        counts = {state: int(np.count_nonzero(quiet == Status[state.upper()])) for state in _STATES[2:]}
        counts["alerting"] = len(latest) - len(quiet)
        if self._model.routes:
            counts["no_member"] = max(held - int(np.count_nonzero(latest["member"] != NO_MEMBER)), 0)
        return counts | {"normal": max(held - sum(counts.values()), 0)}


def stream_families(partitions: dict[Partition, LatestScores], cap: int) -> Iterator[Metric]:
    states = Counter(dict.fromkeys(_STATES, 0))
    scores: list[tuple[tuple[float, float, str, str], str]] = []
    for partition, latest in partitions.items():
        states.update(latest.states())
        scores += [(stream, partition.topic) for stream in latest.highest(cap)]
    yield gauge("streams", "Streams held, by state.", states, "state")
    highest: dict[tuple[str, ...], float] = {}
    for (_, score, name, member), topic in heapq.nlargest(cap, scores):
        key = (topic, name, member) if member else (topic, name)  # a label without a value is left out
        highest.setdefault(key, score)  # a split stream is in two partitions
    meaning = "The latest score of the highest streams."
    yield gauge("stream_score", meaning, highest, "topic", "stream", "member")


@compiled
def _keep_latest(slots: Int32, score: Float32, status: UInt8, members: Int64, latest: Table) -> None:
    """A late, repeated, held or merged row says nothing new of its stream. A skipped one takes its score away."""
    for i in range(len(slots)):
        if slots[i] != NO_SLOT:
            stream = latest[slots[i]]
            stream.member = members[i]
            if status[i] <= Status.SKIPPED.value:
                stream.score, stream.status = score[i], status[i]
