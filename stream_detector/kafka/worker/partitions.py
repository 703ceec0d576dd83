"""The partitions that a worker has restored and is scoring."""

import time
from collections.abc import Iterator, Sequence

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.state.committer import Committer
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.metrics.metrics import Metrics


class Partitions:
    def __init__(self, committer: Committer, publisher: Publisher, metrics: Metrics) -> None:
        self.states: dict[Partition, PartitionState] = {}
        self._committer = committer
        self._publisher = publisher
        self._metrics = metrics

    def __iter__(self) -> Iterator[PartitionState]:
        """A state may be dropped during the iteration."""
        return iter(list(self.states.values()))

    def holds(self, state: PartitionState) -> bool:
        """False once it has been dropped."""
        return self.states.get(state.partition) is state

    def add(self, state: PartitionState) -> None:
        self.states[state.partition] = state
        self.advance(state, state.position)

    def drop(self, partition: Partition) -> None:
        """If the partition is still assigned to this worker, it will be restored from its last commit."""
        if self.states.pop(partition, None):
            self._metrics.forget(partition)

    def advance(self, state: PartitionState, position: int) -> None:
        """Every row before `position` has been scored."""
        state.position = position
        if state.replaying:
            while state.journal and state.journal[0][0] <= position:
                state.journal.popleft()[1].apply(state.engine)
            if position >= state.published:
                state.replaying = False
                state.silence.listen(time.monotonic())
                self.refresh(state)

    def refresh(self, state: PartitionState) -> None:
        """Call it when the engine has gained or lost streams or episodes without a row."""
        state.silence.follow_engine(time.monotonic())
        self._metrics.assigned(state.partition, state.engine, state.silence.open_episodes().values())

    def may_publish(self, state: PartitionState, end: int) -> bool:
        """Make sure that the commit's `reach` covers alerts for the rows before `end`, or drop the partition.

        A successor scores that far with the same model and no reset, and so repeats those very alerts. A
        steady flow stays within the reach that each round commits. A transaction needs none.
        """
        offset, committed = state.committed or state.progress
        if self._committer.outbox.transactional or end <= min(committed.reach, state.checkpoint.reach):
            return True
        state.record_reach(end - offset)  # further each time, so that a backlog needs few commits
        return self.commit_or_drop(state)

    def commit_or_drop(self, state: PartitionState) -> bool:
        if self.commit():
            return True
        self.drop(state.partition)
        return False

    def commit(self) -> bool:
        return self._committer.commit(self.states.values())

    def commit_then_publish(self, state: PartitionState, alerts: Sequence[Alert] = ()) -> bool:
        """For what a replay of the input would not repeat, such as a reset, a new model or a silence.

        The commit holds the alerts, so that a successor publishes them if this worker does not. If the
        commit fails, the partition is dropped. Call `commit` before making the change, so that no
        transaction is open while blobs are written.
        """
        if alerts:
            state.unsaved["unsent"] = "\n".join(alert.model_dump_json() for alert in alerts).encode()
        if state.silence.changed:
            state.unsaved["silences"] = state.silence.save()
        if not self.commit_or_drop(state):
            return False
        self.publish_committed(state, alerts)
        return True

    def publish_committed(self, state: PartitionState, alerts: Sequence[Alert]) -> None:
        """The next commit follows their delivery, so it need not name them."""
        self._publisher.alerts(state.partition, alerts)
        self._metrics.alerts(state.partition, alerts)
        state.record(unsent=None)
