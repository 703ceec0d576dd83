"""Changes to a partition's state that no row causes: a new model, a reset, a retirement, or lost state."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.errors import listed, quoted
from stream_detector.kafka.state.journal import Change
from stream_detector.kafka.state.model_file import ModelFile
from stream_detector.kafka.state.orphans import Orphans
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.resets import pending_resets
from stream_detector.kafka.state.store import Store
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Changes:
    partitions: Partitions
    store: Store
    model_file: ModelFile
    orphans: Orphans
    metrics: Metrics

    def next_due(self, state: PartitionState) -> float:
        """The offset before which scoring must stop for a change, or for the end of the replay."""
        if state.replaying:
            return min(state.journal[0][0], state.published) if state.journal else state.published
        due = math.inf
        if not self.model_file.is_current(state.engine):
            due = state.position
        elif reset := next(
            pending_resets(self.store.catalogue, state.partition, state.checkpoint.resets), None
        ):
            due = reset.due
        if state.checkpoint.inexact:
            due = min(due, state.end_at_restore)
        return max(due, state.unchanged_until)

    def apply_due(self, state: PartitionState) -> None:
        """Make one change that is due at the partition's position. If it cannot be committed, drop the partition."""
        if not self.partitions.commit_or_drop(state):
            return
        if state.checkpoint.inexact and state.position >= state.end_at_restore:
            self._resolve_orphans(state)
        elif not self.model_file.is_current(state.engine):
            self._upgrade(state)
        else:
            self._reset(state)

    def retire(self, state: PartitionState, names: Sequence[str], alerts: Sequence[Alert] = ()) -> bool:
        """Call `commit` first. `alerts` are published with those that end the streams' episodes."""
        alerts = [*alerts, *state.silence.forget(names, "retired")]
        if not self._apply(state, Change(retire=list(names)), alerts):
            return False
        log.info("Retired %s.", listed(names))
        self.metrics.retired_streams(len(names))
        return True

    def _resolve_orphans(self, state: PartitionState) -> None:
        alerts = self.orphans.resolve(state)
        state.record(inexact=False)
        self._commit_snapshot(state, alerts)

    def _upgrade(self, state: PartitionState) -> None:
        engine, model, alerts = state.engine, self.model_file.model, []
        if engine.model.id != model.id:
            alerts = engine.swap(model)
            alerts += state.silence.forget(
                sorted(state.silence.quiet.keys() - engine.stream_names), "model_changed"
            )
            state.unsaved["model"] = model.to_bytes()
            state.record(model_id=model.id)
        self.model_file.configure(engine)
        self._commit_snapshot(state, alerts)

    def _reset(self, state: PartitionState) -> None:
        """Deal with the oldest requests that are due and of one kind: to reset, or to retire."""
        pending = list(pending_resets(self.store.catalogue, state.partition, state.checkpoint.resets))
        retire = pending[0].retire
        due = list(takewhile(lambda reset: reset.due <= state.position and reset.retire == retire, pending))
        state.record(resets=due[-1].entry + 1)
        if not (names := [reset.stream for reset in due if reset.stream in state.engine]):
            return
        if retire:
            done = self.retire(state, names)
        else:
            alerts = [alert for name in names for alert in state.silence.reset(name)]
            done = self._apply(state, Change(reset=names), alerts)
        for name in names if done else ():
            if not retire:
                log.info("Reset the stream %s.", quoted(name))
            self.store.write_entry(f"reset-done/{name}", b"")

    def _apply(self, state: PartitionState, change: Change, alerts: Sequence[Alert]) -> bool:
        alerts = [*alerts, *change.apply(state.engine)]
        self.partitions.refresh(state)
        state.record_change(change)
        return self.partitions.commit_then_publish(state, alerts)

    def _commit_snapshot(self, state: PartitionState, alerts: Sequence[Alert]) -> None:
        self.partitions.refresh(state)
        state.take_snapshot()
        self.partitions.commit_then_publish(state, alerts)
