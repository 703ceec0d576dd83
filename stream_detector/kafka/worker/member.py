"""A worker's place in its consumer group: which partitions it owns, and the state that comes with them."""

import logging
import math
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import BrokerTimeout, new_consumer
from stream_detector.kafka.client.fetch import read_from
from stream_detector.kafka.client.reader import ANSWER_SECONDS
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.kafka.state.restore import Restorer
from stream_detector.kafka.state.store import Store
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.kafka.worker.rejoining import Rejoining
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_SESSION_MS = 10_000


def _is_classic(connection: Connection) -> bool:
    return connection.kafka.get("group.protocol", "classic") == "classic"


def watch_rejoining(connection: Connection) -> Rejoining:
    """A round may rightly take a session's length, if a member has died."""
    session = float(connection.kafka.get("session.timeout.ms", _SESSION_MS)) / 1000
    return Rejoining(2 * session if _is_classic(connection) else math.inf)


def group_consumer(connection: Connection, group: str) -> Consumer:
    defaults = {"fetch.wait.max.ms": 100, "topic.metadata.refresh.interval.ms": 10_000}
    fixed = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",  # the worker notices the jump; --from is for a new group
    }
    if _is_classic(connection):  # else the broker sets these
        defaults |= {"session.timeout.ms": _SESSION_MS, "heartbeat.interval.ms": 1000}
        fixed |= {"partition.assignment.strategy": "cooperative-sticky"}
    return new_consumer(connection, defaults, fixed)


@dataclass
class Member:
    """An assigned partition has no state until it is restored, and its messages are ignored until then."""

    consumer: Consumer
    partitions: Partitions
    restorer: Restorer
    outbox: Outbox
    store: Store
    metrics: Metrics
    rejoining: Rejoining

    def __post_init__(self) -> None:
        self._assigned: set[Partition] = set()
        self._joined = False
        self._retry_at = 0.0

    @property
    def ready(self) -> bool:
        restored = self._assigned == self.partitions.states.keys()
        return self._joined and restored and not any(state.replaying for state in self.partitions)

    def join(self, topics: Iterable[str]) -> None:
        self.consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)

    def restore_one(self) -> bool:
        """False if there is none to restore. One that fails is put off, so that the others go on."""
        waiting = self._assigned - self.partitions.states.keys()
        if not waiting or time.monotonic() < self._retry_at:
            return False
        restored = False
        try:
            # The commit leaves no transaction open meanwhile.
            restored = self.partitions.commit() and self._restore(random.choice(sorted(waiting)))
        finally:
            self._retry_at = 0 if restored else time.monotonic() + _RETRY_SECONDS
        return restored

    def _restore(self, partition: Partition) -> bool:
        began = time.monotonic()
        state, outcome, unsent = self.restorer.restore(self._committed(partition))
        read_from(self.consumer, partition, state.position)
        self.partitions.add(state)
        if (state.unsaved or not state.committed) and not self.partitions.commit_or_drop(state):
            return False
        self.partitions.publish_committed(state, unsent)
        self.metrics.restore(outcome, time.monotonic() - began)
        replay = f", after a replay from {state.position}" if state.replaying else ""
        streams = len(state.engine.stream_names)
        log.info(
            "Scoring %s[%d] from offset %d with %d streams%s.", *partition, state.published, streams, replay
        )
        return True

    def hand_over(self, partitions: Iterable[Partition]) -> None:
        """Commit, with snapshots that spare the next owner a replay."""
        if self.partitions.commit():
            for state in filter(None, map(self.partitions.states.get, list(partitions))):
                if not state.replaying:
                    state.record_reach(0)
                    if state.can_snapshot:
                        state.take_snapshot()
                    self.partitions.commit_then_publish(state)
            self.store.outbox.flush()

    def start_over(self, reason: object) -> None:
        """Drop all that is not committed. Each partition is then restored from its last commit."""
        log.warning("Going back to the last commit: %s.", reason)
        for partition in list(self.partitions.states):
            self.partitions.drop(partition)
        self.store.outbox.start_over()
        self.outbox.start_over()

    def leave(self) -> None:
        for partition in list(self.partitions.states):
            self.partitions.drop(partition)
        self._joined = False
        self.consumer.close()

    def _committed(self, partition: Partition) -> TopicPartition:
        try:
            [commit] = self.consumer.committed([TopicPartition(*partition)], timeout=ANSWER_SECONDS)
            error = commit.error
        except KafkaException as failure:
            error = failure.args[0]
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise UserError("Kafka refused the group's offsets. Allow this user to read the group.")
        if error:
            raise BrokerTimeout
        return commit

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Not at the end: librdkafka may resolve such an offset after the restore's seek, and so skip rows.
        consumer.incremental_assign([TopicPartition(*each, 0) for each in _named(partitions)])
        self._assigned |= _named(partitions)
        self._joined = True
        self.rejoining.assigned()

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.rejoining.revoked()
        try:
            self.hand_over(_named(partitions))
        except Undelivered as reason:
            self.start_over(reason)
        finally:
            self._release(consumer, partitions)

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joined, working = False, bool(self.partitions.states)
        self._release(consumer, partitions)
        if working:
            self.start_over("the group has dropped this worker, which joins again")

    def _release(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in _named(partitions):
            self._assigned.discard(partition)
            self.partitions.drop(partition)
        consumer.incremental_unassign(partitions)


def _named(partitions: list[TopicPartition]) -> set[Partition]:
    return {Partition(each.topic, each.partition) for each in partitions}
