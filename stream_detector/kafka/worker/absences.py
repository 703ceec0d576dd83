"""Raises `silent` for the streams that have stopped sending, and retires those that stay away."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import BrokerTimeout
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.silence import Timeouts, timeouts
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Running

_RETIRE_EVERY_SECONDS = 10.0
"""Retirements are gathered for this long, since each is a change that must be stored."""
_STOPPED_SECONDS = 60.0
"""A stream that was heard within this is never retired by the times in rows, since its clock may be wrong."""


class _Ends(NamedTuple):
    """Where the input ended at one time."""

    state: PartitionState
    time: float
    offsets: dict[Partition, int]


@dataclass
class Absences:
    """A stream is absent only if all that was sent before some time has been read, and none of it was its own.

    So a worker that is behind raises nothing. On a topic that has grown the stream may have moved, so there
    every partition must have been read that far.
    """

    partitions: Partitions
    changes: Changes
    group: Group
    diagnosis: Diagnosis
    running: Running

    def __post_init__(self) -> None:
        self._ends: dict[Partition, _Ends] = {}
        self._next_retirement: dict[Partition, float] = {}
        self._outage = False

    def check(self, state: PartitionState) -> None:
        """Call it for each live partition in turn, after a commit."""
        self._ends = {key: ends for key, ends in self._ends.items() if self.partitions.holds(ends.state)}
        limits = timeouts(state.engine.model, self.running.silent_after, self.running.retire_after)
        if state.partition not in self._ends:
            now = time.monotonic()
            if not (state.silence.any_newly_silent(now, limits.silent) or self._gone(state, now, limits)):
                return
            self._ends[state.partition] = _Ends(state, now, self._look_up_ends(state.partition))
        if self._all_read(ends := self._ends[state.partition]):
            del self._ends[state.partition]
            self._judge(state, ends.time, limits)

    def _look_up_ends(self, partition: Partition) -> dict[Partition, int]:
        try:
            count, asked = self.group.count_partitions(partition.topic), [partition]
            if self.group.has_grown(partition.topic):
                asked = [Partition(partition.topic, number) for number in range(count)]
            ends = {each: self.group.end_of(each) for each in {partition, *asked}}
        except BrokerTimeout:
            self._outage = True
            raise
        if self._outage:  # the producers may have been held up too
            self._outage = False
            for state in self.partitions:
                state.silence.listen(time.monotonic())
        return ends

    def _all_read(self, ends: _Ends) -> bool:
        partition = ends.state.partition
        if ends.state.position < ends.offsets[partition]:
            return False
        others = [(key, end) for key, end in ends.offsets.items() if key != partition and end]
        commits = self.group.commits(partition.topic) if others else {}
        return all(key in commits and commits[key].offset >= end for key, end in others)

    def _judge(self, state: PartitionState, now: float, limits: Timeouts) -> None:
        alerts, short_lived = state.silence.fire(now, limits.silent)
        if short_lived:
            self.diagnosis.short_lived(state.partition, short_lived)
        if gone := self._gone(state, now, limits):
            self._next_retirement[state.partition] = now + min(_RETIRE_EVERY_SECONDS, limits.retire)
            self.changes.retire(state, gone, alerts)
        elif alerts:
            self.partitions.commit_then_publish(state, alerts)

    def _gone(self, state: PartitionState, now: float, limits: Timeouts) -> list[str]:
        """The streams that are unheard of for `--retire-after`.

        That is by the clock, or by the times in the other streams' rows, so that a machine that left long ago
        in a backlog does not stay for that long again.
        """
        if limits.retire == math.inf or now < self._next_retirement.get(state.partition, now):
            return []
        gone = state.silence.unheard_for(now, limits.retire)
        if overdue := set(state.engine.overdue(round(limits.retire * TICKS))):
            gone += filter(
                overdue.__contains__,
                state.silence.unheard_for(now, min(limits.silent.min(), _STOPPED_SECONDS)),
            )
        return list(dict.fromkeys(gone))
