"""Commits a worker's progress, so that any successor goes on as this worker would have."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from confluent_kafka import Consumer, TopicPartition

from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.state.checkpoint import Commit, copy_commit
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.store import Store
from stream_detector.metrics.metrics import Metrics


@dataclass(frozen=True)
class Committer:
    consumer: Consumer
    outbox: Outbox
    store: Store
    metrics: Metrics

    def commit(self, states: Collection[PartitionState]) -> bool:
        """False if the group did not confirm it, as during a rebalance."""
        # 1. Write new snapshots and other blobs to the state topic, and name them in the checkpoints.
        for state in states:
            for name, data in state.unsaved.items():
                state.record_blob(name, None if data is None else self.store.save(state.partition, data))
                if name == "snapshot" and data:
                    self.metrics.checkpoint(len(data), time.monotonic() - state.snapshot_time)
            state.unsaved.clear()
        changed = [state for state in states if state.progress != state.committed]
        if not changed:
            return True

        # 2. Wait until every alert, score and dead letter so far has been delivered.
        self.outbox.flush()

        # 3. Commit each offset, with its checkpoint as metadata. With exactly-once this ends the transaction.
        offsets = [
            TopicPartition(
                *state.partition, state.progress[0], msgspec.json.encode(state.checkpoint).decode()
            )
            for state in changed
        ]
        confirmed = self.outbox.commit_offsets(self.consumer, offsets)
        self.metrics.commit(confirmed)
        if not confirmed:
            return False

        # 4. Copy the commit to the catalogue, in case it expires, and delete the blobs that it no longer names.
        for state in changed:
            before, state.committed = state.committed, state.progress
            if before is None or before[1].blobs != state.checkpoint.blobs:
                copy_commit(self.store, state.partition, Commit(*state.progress))
                self.store.delete_others(state.partition, keep=state.checkpoint.blobs)
        return True
