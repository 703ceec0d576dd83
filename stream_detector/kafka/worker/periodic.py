"""What a worker does by the clock: commits, snapshots, a look at the model file, and silence."""

import math
import time
from dataclasses import dataclass

from stream_detector.engine.alerts import Alert
from stream_detector.kafka.client.fetch import Fetcher
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.silence import silent_seconds
from stream_detector.kafka.state.store import BrokerTimeout, Store
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics

_ROUND_SECONDS = 1.0
_SNAPSHOT_SECONDS = 1.0
"""After this much of a round, other snapshots wait for the next."""


@dataclass
class PeriodicTasks:
    partitions: Partitions
    changes: Changes
    model_file: ModelFile
    fetcher: Fetcher
    outbox: Outbox
    store: Store
    metrics: Metrics
    silent_after: str | None

    def __post_init__(self) -> None:
        self._last_round, self._last_early_commit = time.monotonic(), -math.inf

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
        for state in self.partitions:
            end = self.fetcher.watermarks(state.partition)[1]
            self.metrics.lag(state.partition, max(end - state.position, 0))
        if not self.partitions.commit():
            return
        self.model_file.refresh()
        for state in sorted(self.partitions, key=lambda state: state.snapshot_time):
            if state.replaying:
                continue
            due = self.changes.next_due(state)
            if due is not None and due <= state.position and not self.changes.apply_due(state):
                return
            if not self.partitions.commit():
                return
            silent, low = self._silent(state), self.fetcher.watermarks(state.partition)[0]
            if time.monotonic() < began + _SNAPSHOT_SECONDS and state.snapshot_due(low):
                state.take_snapshot()
            if silent or state.unsaved:
                self.partitions.commit_then_publish(state, silent)

    def _silent(self, state: PartitionState) -> list[Alert]:
        now, patience = time.monotonic(), silent_seconds(state.engine.model, self.silent_after)
        if state.silence.needs_end(now, patience):
            try:
                state.silence.set_end(now, self.store.watermarks(state.partition)[1])
            except BrokerTimeout:
                for each in self.partitions:
                    each.silence.outage = True
                raise
        return state.silence.fire(state.position, patience)
