"""The poll loop."""

import logging
from bisect import bisect_left
from dataclasses import dataclass

from confluent_kafka import Message

from stream_detector.kafka.client.clients import BrokerTimeout
from stream_detector.kafka.client.fetch import BATCH, Fetcher, in_order, offset_of
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.state.catalogue import Catalogue
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.member import Member
from stream_detector.kafka.worker.moves import Moves
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.kafka.worker.periodic import PeriodicTasks
from stream_detector.kafka.worker.pipeline import Pipeline
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.05
_ROWS_A_MEMBER = 256
"""A call to a member costs as much as 70 rows, so from a backlog each is given this many at once."""
_QUEUED_MESSAGES, _QUEUED_BYTES = 20_000, 16 << 20  # past either, a partition that is held up is paused


@dataclass(frozen=True)
class Worker:
    fetcher: Fetcher
    member: Member
    partitions: Partitions
    pipeline: Pipeline
    changes: Changes
    moves: Moves
    periodic: PeriodicTasks
    diagnosis: Diagnosis
    catalogue: Catalogue
    metrics: Metrics
    shutdown: Shutdown

    def run(self) -> None:
        """Until a shutdown is requested or the consumer is stuck. What has been scored by then is committed."""
        while not self.shutdown.requested and not self.member.rejoining.stuck:
            try:
                self._step()
            except Undelivered as reason:
                self.member.start_over(reason)
            except BrokerTimeout:
                self.shutdown.keep_waiting("the broker")
        try:
            self.member.hand_over(self.partitions.states)
        except Undelivered as reason:
            log.warning("The last commit failed (%s). The next start goes on from the one before.", reason)

    def _step(self) -> None:
        self.metrics.alive()
        self.catalogue.follow()
        busy = self.member.restore_one()
        self.metrics.ready(self.member.ready)
        self._fetch(0 if busy else _IDLE_SECONDS)
        for state in self.partitions:
            if state.position < state.fetched:
                self._work_off(state)
        self.moves.run_due()
        self.periodic.run_due()

    def _fetch(self, timeout: float) -> None:
        most = _ROWS_A_MEMBER * sum(state.engine.members_in_use - 1 for state in self.partitions)
        runs, ends = self.fetcher.fetch(timeout, most)
        for partition, messages in runs.items():
            if state := self.partitions.states.get(partition):
                self._enqueue(state, messages, offset_of(messages[0]), offset_of(messages[-1]) + 1)
        for partition, end in ends.items():
            if (state := self.partitions.states.get(partition)) and end > state.fetched:
                self._enqueue(state, [], end, end)

    def _enqueue(self, state: PartitionState, messages: list[Message], first: int, end: int) -> None:
        """Offsets may have holes, as between transactions. One that retention made is reported."""
        if first > state.fetched:
            deleted = min(first, self.fetcher.watermarks(state.partition)[0]) - state.fetched
            if deleted > 0 and not state.replaying:
                self.diagnosis.rows_deleted(state.partition, deleted)
            elif deleted > 0:
                first = -1  # the replay cannot be exact any more
        if first < state.fetched or not in_order(messages):  # restoring the partition finds out what is left
            self.partitions.commit()
            self.partitions.drop(state.partition)
            return
        held_up = bool(state.queue)
        state.queue += messages
        state.fetched = end
        if held_up and (len(state.queue) > _QUEUED_MESSAGES or sum(map(len, state.queue)) > _QUEUED_BYTES):
            self.fetcher.pause(state.partition)
            state.paused = True

    def _work_off(self, state: PartitionState) -> None:
        """Score a partition's queue, and stop wherever a change or a moved stream comes between two messages."""
        while state.position < state.fetched and not state.waiting and self.partitions.holds(state):
            due = self.changes.next_due(state)
            if due <= state.position:
                self.changes.apply_due(state)
                continue
            stop = int(min(due, state.fetched))
            most = max(BATCH + 1, 2 * _ROWS_A_MEMBER * state.engine.members_in_use)
            messages = state.queue[: min(bisect_left(state.queue, stop, key=offset_of), most)]
            scored = self.pipeline.score(state, messages) if messages else 0
            if not self.partitions.holds(state):
                return
            del state.queue[:scored]
            self.partitions.advance(state, min(offset_of(state.queue[0]), stop) if state.queue else stop)
            if scored < len(messages):
                self.moves.ask(state)
                return
        if state.paused and not state.queue:
            self._resume(state)

    def _resume(self, state: PartitionState) -> None:
        try:
            self.fetcher.resume(state.partition, state.fetched)
            state.paused = False
        except BrokerTimeout:
            self.partitions.drop(state.partition)
