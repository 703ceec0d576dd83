"""The partitions that a worker has restored and is scoring."""

import time
from collections.abc import Iterator, Sequence

from stream_detector.engine.alerts import Alert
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

    def add(self, state: PartitionState) -> None:
        self.states[state.partition] = state
        self.advance(state, state.position)

    def drop(self, partition: Partition) -> None:
        """If the partition is still assigned to this worker, it will be restored from its last commit."""
        if self.states.pop(partition, None):
            self._metrics.forget(partition)

    def advance(self, state: PartitionState, position: int) -> None:
        state.position = position
        if state.replaying and position >= state.published:
            state.replaying = False
            state.silence.begin(time.monotonic())
            self.report(state)

    def report(self, state: PartitionState) -> None:
        """Give the metrics the partition's streams and episodes, when they have changed without an alert."""
        self._metrics.forget(state.partition)
        self._metrics.assigned(state.partition, state.engine, state.silence.firing)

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
        if not self.commit():
            self.drop(state.partition)
            return False
        self.publish_committed(state, alerts)
        return True

    def publish_committed(self, state: PartitionState, alerts: Sequence[Alert]) -> None:
        """The next commit follows their delivery, so it need not name them."""
        self._publisher.alerts(alerts)
        self._metrics.alerts(state.partition, alerts)
        state.record(unsent=None)
