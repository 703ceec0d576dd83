"""The poll loop."""

import logging
from bisect import bisect_left
from dataclasses import dataclass

from confluent_kafka import Message

from stream_detector.kafka.client.fetch import Fetcher, offset_of
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.state.catalogue import Catalogue
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.store import BrokerTimeout
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.member import Member
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.kafka.worker.periodic import PeriodicTasks
from stream_detector.kafka.worker.pipeline import Pipeline
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.05


@dataclass(frozen=True)
class Worker:
    fetcher: Fetcher
    member: Member
    partitions: Partitions
    pipeline: Pipeline
    changes: Changes
    periodic: PeriodicTasks
    catalogue: Catalogue
    metrics: Metrics
    shutdown: Shutdown

    def run(self) -> None:
        """Until a shutdown is requested. What has been scored by then is committed."""
        while not self.shutdown.requested:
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
        runs, ends = self.fetcher.fetch(0 if busy else _IDLE_SECONDS)
        for partition, messages in runs.items():
            state, end = self.partitions.states.get(partition), offset_of(messages[-1]) + 1
            if state and self._follows_on(state, offset_of(messages[0]), end, len(messages)):
                self._consume(state, messages, end)
        for partition, end in ends.items():
            state = self.partitions.states.get(partition)
            if state and end > state.position and self._follows_on(state, end, end, 0):
                self.partitions.advance(state, end)
        self.periodic.run_due()

    def _consume(self, state: PartitionState, messages: list[Message], end: int) -> None:
        """Score one partition's messages, and stop wherever a change is due between two of them."""
        while (due := self.changes.next_due(state)) is not None and due < end:
            if count := bisect_left(messages, due, key=offset_of):
                self.pipeline.score(state, messages[:count])
                messages = messages[count:]
            if state.replaying or due > state.position:
                self.partitions.advance(state, due)
            elif not self.changes.apply_due(state):
                return
        self.pipeline.score(state, messages)
        self.partitions.advance(state, end)

    def _follows_on(self, state: PartitionState, first: int, end: int, count: int) -> bool:
        """Offsets may have holes, but not ones that retention made, and they never go back.

        Otherwise the partition is dropped, and restoring it finds out what is left.
        """
        if first >= state.position and end - state.position == count:
            return True
        if self.fetcher.watermarks(state.partition)[0] <= state.position <= first:
            return True
        self.partitions.commit()
        self.partitions.drop(state.partition)
        return False
