"""What a worker does by the clock: commits, snapshots, and a look at the model file, absences and the group."""

import math
import time
from dataclasses import dataclass

from stream_detector.kafka.client.fetch import Fetcher
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.model_file import ModelFile
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.worker.absences import Absences
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics

_ROUND_SECONDS = 1.0
_ROUNDS_PER_MODEL_CHECK = 10
_ROUNDS_OF_REACH = 2
"""A commit reaches as far ahead as this many rounds would go at the present rate."""
_SNAPSHOT_SECONDS = 1.0
"""After this much of a round, other snapshots wait for the next."""


@dataclass
class PeriodicTasks:
    partitions: Partitions
    changes: Changes
    absences: Absences
    model_file: ModelFile
    fetcher: Fetcher
    outbox: Outbox
    group: Group
    diagnosis: Diagnosis
    metrics: Metrics

    def __post_init__(self) -> None:
        self._last_round, self._last_early_commit = time.monotonic(), -math.inf
        self._rounds = 0

    def run_due(self) -> None:
        """Call it between batches. It returns at once unless something is due."""
        now, outbox = time.monotonic(), self.outbox
        if now > self._last_round + _ROUND_SECONDS:
            try:
                self._round(now)
            finally:
                self._last_round = time.monotonic()
        elif outbox.wants_commit and now > self._last_early_commit + outbox.early_commit_seconds:
            self.partitions.commit()
            self._last_early_commit = time.monotonic()

    def _round(self, began: float) -> None:
        advances = {state.partition: self._measure(state) for state in self.partitions}
        if not self.partitions.commit():
            return
        self.model_file.refresh()
        for state in sorted(self.partitions, key=lambda state: state.snapshot_time):
            if state.replaying or state.waiting:
                continue
            if self.changes.next_due(state) <= state.position:
                self.changes.apply_due(state)
            elif self.partitions.commit():
                self.absences.check(state)
                low, idle = self.fetcher.watermarks(state.partition)[0], not advances[state.partition]
                due = time.monotonic() < began + _SNAPSHOT_SECONDS and state.snapshot_due(low, idle=idle)
                if due and self.partitions.holds(state) and self.partitions.commit():
                    state.take_snapshot()
                    self.partitions.commit_then_publish(state)
        self._rounds += 1
        if self._rounds % _ROUNDS_PER_MODEL_CHECK == 0:
            self._check_models()

    def _measure(self, state: PartitionState) -> int:
        """Report the lag and set the reach. Returns how far the partition has advanced since the last round."""
        self.metrics.lag(
            state.partition, max(self.fetcher.watermarks(state.partition)[1] - state.position, 0)
        )
        advance, state.position_last_round = state.position - state.position_last_round, state.position
        if not (state.replaying or self.outbox.transactional):
            state.record_reach(_ROUNDS_OF_REACH * advance)
        return advance

    def _check_models(self) -> None:
        own = self.model_file.model.id
        others = {
            commit.checkpoint.model_id
            for topic in {state.partition.topic for state in self.partitions}
            for partition, commit in self.group.commits(topic).items()
            if partition not in self.partitions.states
        }
        self.diagnosis.other_models(own, others - {own, ""}, time.monotonic())
