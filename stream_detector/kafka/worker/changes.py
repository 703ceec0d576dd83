"""Changes to a partition's state that no row causes: a new model, a new stream limit, or a reset."""

import logging
import time
from dataclasses import dataclass
from itertools import takewhile

from stream_detector.engine.alerts import Alert
from stream_detector.errors import quoted
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.resets import pending_resets
from stream_detector.kafka.state.store import Store
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.kafka.worker.partitions import Partitions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Changes:
    partitions: Partitions
    store: Store
    model_file: ModelFile
    max_streams: int  # in each partition

    def next_due(self, state: PartitionState) -> int | None:
        """The offset at which the replay ends or the next change is due."""
        if state.replaying:
            return state.published
        if self._is_outdated(state):
            return state.position
        reset = next(pending_resets(self.store.catalogue, state.partition, state.checkpoint.resets), None)
        return None if reset is None else reset.due

    def apply_due(self, state: PartitionState) -> bool:
        """False if they could not be committed, and the partition has been dropped."""
        if not self.partitions.commit():
            self.partitions.drop(state.partition)
            return False
        outdated = self._is_outdated(state)
        alerts = self._upgrade(state) if outdated else []
        streams = self._take_resets(state)
        for stream in streams:
            alerts += state.silence.reset(stream) + state.engine.reset(stream)
        if outdated or streams:
            state.take_snapshot()
        if not self.partitions.commit_then_publish(state, alerts):
            return False
        for stream in streams:
            log.info("Reset the stream %s.", quoted(stream))
            self.store.write_entry(f"reset-done/{stream}", b"")
        return True

    def _is_outdated(self, state: PartitionState) -> bool:
        """Whether it still has the model or the stream limit of an earlier deployment."""
        current = (self.model_file.model.id, self.max_streams)
        return (state.engine.model.id, state.engine.streams.limit) != current

    def _upgrade(self, state: PartitionState) -> list[Alert]:
        engine, model = state.engine, self.model_file.model
        engine.streams.limit = self.max_streams
        if engine.model.id == model.id:
            return []
        alerts = engine.swap(model)
        gone = sorted(state.silence.quiet.keys() - engine.streams.slots)
        alerts += state.silence.forget(gone, "model_changed")
        state.unsaved["model"] = model.to_bytes()
        state.silence.begin(time.monotonic())
        self.partitions.report(state)
        return alerts

    def _take_resets(self, state: PartitionState) -> list[str]:
        """The partition's streams whose reset is due. The requests count as dealt with."""
        pending = pending_resets(self.store.catalogue, state.partition, state.checkpoint.resets)
        due = list(takewhile(lambda reset: reset.due <= state.position, pending))
        if due:
            state.record(resets=due[-1].entry + 1)
        return [reset.stream for reset in due if reset.stream in state.engine.streams.slots]
