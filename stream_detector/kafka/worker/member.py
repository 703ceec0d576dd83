"""A worker's place in its consumer group: which partitions it owns, and the state that comes with them."""

import logging
import random
import time
from collections.abc import Iterable

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import new_consumer
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.state.checkpoints import Checkpoints
from stream_detector.kafka.state.restore import Restorer
from stream_detector.kafka.state.store import ANSWER_SECONDS, Unanswered
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


def group_consumer(connection: Connection, group: str) -> Consumer:
    defaults = {"fetch.wait.max.ms": 100, "topic.metadata.refresh.interval.ms": 10_000}
    fixed = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",  # the worker notices the jump; --from is for a new group
    }
    if connection.kafka.get("group.protocol", "classic") == "classic":  # else the broker sets these
        defaults |= {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}
        fixed |= {"partition.assignment.strategy": "cooperative-sticky"}
    return new_consumer(connection, defaults, fixed)


class Member:
    """A partition that is assigned has no claim until it is restored, and its messages are ignored."""

    def __init__(self, checkpoints: Checkpoints, restorer: Restorer) -> None:
        self._checkpoints = checkpoints
        self._restorer = restorer
        self._consumer = checkpoints.consumer
        self._claims = checkpoints.claims
        self._assigned: set[Partition] = set()
        self._joined = False
        self._retry_at = 0.0

    @property
    def ready(self) -> bool:
        restored = self._assigned == self._claims.keys()
        return self._joined and restored and not any(claim.replaying for claim in self._claims.values())

    def join(self, topics: Iterable[str]) -> None:
        self._consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)

    def restore_one(self) -> bool:
        """False if there is none to restore. One that fails is put off, so that the others go on."""
        waiting = self._assigned - self._claims.keys()
        if not waiting or time.monotonic() < self._retry_at:
            return False
        restored = False
        try:
            # The commit leaves no transaction open meanwhile.
            restored = self._checkpoints.commit() and self._restore(random.choice(sorted(waiting)))
        finally:
            self._retry_at = 0 if restored else time.monotonic() + _RETRY_SECONDS
        return restored

    def _restore(self, partition: Partition) -> bool:
        began, checkpoints = time.monotonic(), self._checkpoints
        claim, outcome, unsent = self._restorer.restore(self._committed(partition))
        try:
            self._consumer.seek(TopicPartition(*partition, claim.position))
        except KafkaException as error:
            raise Unanswered from error
        self._claims[partition] = claim
        checkpoints.advance(claim, claim.position)
        if outcome != "restored":
            if not checkpoints.settle(claim):
                return False
            checkpoints.store.add_owner(partition)
        checkpoints.publish_unsent(claim, unsent)
        checkpoints.metrics.restore(outcome, time.monotonic() - began)
        replay = f", after a replay from {claim.position}" if claim.replaying else ""
        streams = len(claim.engine.streams.slots)
        log.info(
            "Scoring %s[%d] from offset %d with %d streams%s.", *partition, claim.published, streams, replay
        )
        return True

    def hand_over(self, partitions: Iterable[Partition]) -> None:
        """Commit, with snapshots that spare the next owner a replay."""
        if self._checkpoints.commit():
            for claim in filter(None, map(self._claims.get, list(partitions))):
                if not claim.replaying and claim.position > claim.checkpoint.start:
                    self._checkpoints.settle(claim, snapshot=True)
            self._checkpoints.commit()
            self._checkpoints.store.outbox.flush()

    def start_over(self, reason: object) -> None:
        """Drop all that is not committed. Each partition is then restored from its last commit."""
        log.warning("Going back to the last commit: %s.", reason)
        for partition in list(self._claims):
            self._checkpoints.give_up(partition)
        self._checkpoints.store.outbox.start_over()
        self._checkpoints.outbox.start_over()

    def leave(self) -> None:
        for partition in list(self._claims):
            self._checkpoints.give_up(partition)
        self._joined = False
        self._consumer.close()

    def _committed(self, partition: Partition) -> TopicPartition:
        try:
            [commit] = self._consumer.committed([TopicPartition(*partition)], timeout=ANSWER_SECONDS)
            error = commit.error
        except KafkaException as failure:
            error = failure.args[0]
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise UserError("Kafka refused the group's offsets. Allow this user to read the group.")
        if error:
            raise Unanswered
        return commit

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Not at the end: librdkafka may resolve such an offset after the restore's seek, and so skip rows.
        consumer.incremental_assign([TopicPartition(*each, 0) for each in _named(partitions)])
        self._assigned |= _named(partitions)
        self._joined = True

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        try:
            self.hand_over(_named(partitions))
        except Undelivered as reason:
            self.start_over(reason)
        finally:
            self._release(consumer, partitions)

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joined, working = False, bool(self._claims)
        self._release(consumer, partitions)
        if working:
            self.start_over("the group has dropped this worker, which joins again")

    def _release(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in _named(partitions):
            self._assigned.discard(partition)
            self._checkpoints.give_up(partition)
        consumer.incremental_unassign(partitions)


def _named(partitions: list[TopicPartition]) -> set[Partition]:
    return {Partition(each.topic, each.partition) for each in partitions}
