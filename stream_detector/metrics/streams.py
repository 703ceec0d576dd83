"""The streams that a worker holds: how many are in each state, and the highest of their scores."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
from prometheus_client.core import Metric

from stream_detector.arrays import Float32, Int32, UInt8
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.engine.routing import NO_MEMBER
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.inputs.batch import Partition
from stream_detector.metrics.families import gauge
from stream_detector.model.jit import compiled

_STATES = ("normal", "alerting", "warming", "skipped")


class LatestScores:
    """The latest score and status of each stream in one partition, by slot.

    A scrape reads this from another thread without a lock: it may be a batch out of date, but stops nothing.
    """

    def __init__(self, engine: Engine, earlier: Self | None = None) -> None:
        """What `earlier` knew is kept for the streams that are still held, if the model is the same."""
        self.engine, self._model_id = engine, engine.model.id
        self._score = np.full(engine.slot_count, np.nan, np.float32)
        self._status = np.zeros(engine.slot_count, np.uint8)
        if earlier and earlier.engine is engine and earlier._model_id == self._model_id:
            slots = engine.slots_of(engine.stream_names)
            slots = slots[slots < len(earlier._score)]
            self._score[slots], self._status[slots] = earlier._score[slots], earlier._status[slots]

    def add(self, results: Results) -> None:
        slots, count = results.slot, self.engine.slot_count
        if count > len(self._score):
            more = (0, 2 * count - len(self._score))
            self._status = np.pad(self._status, more)
            self._score = np.pad(self._score, more, constant_values=np.nan)
        if results.evicted:
            slots = self._without_evicted(results)
        _keep_latest(slots, results.score, results.status, self._score, self._status)

    def _without_evicted(self, results: Results) -> Int32:
        """Clear the slots that may have changed hands, and give NO_SLOT to rows of the streams that left."""
        engine, batch = self.engine, results.batch
        cleared = np.ones(len(self._score), np.bool_)
        cleared[engine.slots_of(engine.stream_names)] = False
        cleared[results.slot] = True
        self._score[cleared], self._status[cleared] = np.nan, Status.SCORED
        now = np.append(engine.slots_of(batch.names), np.int32(NO_SLOT))
        return np.where(now[batch.stream] == results.slot, results.slot, np.int32(NO_SLOT))

    def highest(self, count: int) -> list[tuple[float, float, str, str]]:
        """The score in thresholds, which is what counts; the score; the stream; and its member's name."""
        model, members = self.engine.model, self.engine.members_of(slice(self.engine.slot_count))
        score = self._score[: len(members)].copy()
        ratio = score / model.thresholds.clip(min=1e-30).take(members[: len(score)], mode="wrap")
        slots = np.flatnonzero(~np.isnan(ratio))
        if len(slots) > count:
            slots = slots[np.argpartition(-ratio[slots], count)[:count]]
        called = dict(enumerate(member.manifest.name for member in model.members))
        return [
            (float(ratio[slot]), float(score[slot]), name, called.get(members[slot], ""))
            for slot, name in zip(slots.tolist(), self.engine.names_of(slots), strict=True)
            if name is not None
        ]

    def states(self) -> dict[str, int]:
        status, alerting = self._status, self.engine.alerting()
        known = min(len(status), len(alerting))
        quiet = status[:known][~alerting[:known]]
        counts = {state: int(np.count_nonzero(quiet == Status[state.upper()])) for state in _STATES[2:]}
        counts["alerting"] = int(np.count_nonzero(alerting))
        if self.engine.model.routes:
            watched = np.count_nonzero(self.engine.members_of(slice(None)) != NO_MEMBER)
            counts["no_member"] = max(len(self.engine.stream_names) - int(watched), 0)
        return counts | {"normal": max(len(self.engine.stream_names) - sum(counts.values()), 0)}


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
def _keep_latest(slots: Int32, score: Float32, status: UInt8, scores: Float32, statuses: UInt8) -> None:
    """A late, repeated, held or merged row says nothing new of its stream. A skipped one takes its score away."""
    for i in range(len(slots)):
        if slots[i] != NO_SLOT and status[i] <= Status.SKIPPED.value:
            scores[slots[i]], statuses[slots[i]] = score[i], status[i]
