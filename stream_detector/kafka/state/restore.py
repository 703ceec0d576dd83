"""Rebuilds a partition's state from its last commit, or starts it afresh when that cannot be done."""

import logging
import time
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from confluent_kafka import TopicPartition

from stream_detector.engine.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.checkpoint import Checkpoint
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.silence import Quiet, Silence
from stream_detector.kafka.state.store import Store
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.metrics.metrics import Metrics, Restore
from stream_detector.model.model import Model

log = logging.getLogger(__name__)


class Restored(NamedTuple):
    state: PartitionState
    outcome: Restore
    unsent: list[Alert]


@dataclass(frozen=True)
class Restorer:
    store: Store
    model_file: ModelFile
    metrics: Metrics
    max_streams: int  # in each partition
    skip_backlog: frozenset[Partition]  # where a new group starts at the end

    def restore(self, commit: TopicPartition) -> Restored:
        partition = Partition(commit.topic, commit.partition)
        low, high = self.store.watermarks(partition)
        if commit.offset < 0 and partition not in self.store.owners():
            start = high if partition in self.skip_backlog else low
            return Restored(self._fresh(partition, start, start), "new", [])
        try:
            return self._resume(partition, commit, range(low, high + 1))
        except UserError as reason:
            log.warning("Cold start of %s[%d]: %s Levels settle again.", *partition, reason)
        if commit.offset < 0:
            start = published = high if partition in self.skip_backlog else low
        elif commit.offset > high:
            start = published = low
        else:  # an offset that was set by hand says where to start; one of ours, what has been published
            published = max(commit.offset, low)
            self.metrics.skipped_offsets(published - commit.offset)
            start = low if commit.metadata else published
        return Restored(self._fresh(partition, start, published), "cold", [])

    def _resume(self, partition: Partition, commit: TopicPartition, offsets: range) -> Restored:
        if commit.offset < 0:
            raise UserError("the group's offset has expired or was deleted.")
        try:
            saved = msgspec.json.decode(commit.metadata or "", type=Checkpoint)
        except msgspec.DecodeError:
            raise UserError("its offset was set by another program or a newer release.") from None
        if commit.offset not in offsets or saved.start not in offsets:
            raise UserError(f"the input no longer holds offsets {saved.start} to {commit.offset}.")
        model = self.model_file.model
        if (data := self.store.load(saved.model)) != model.to_bytes():
            model = Model.from_bytes(data, "its stored model")
        if saved.start < commit.offset:
            self.model_file.decoder(model)  # today's message settings may not suit an earlier model
        engine = Engine.restore(model, self.store.load(saved.snapshot), "its snapshot")
        try:
            silences = self.store.load(saved.silences) if saved.silences else b"{}"
            quiet = msgspec.json.decode(silences, type=dict[str, Quiet])
            lines = self.store.load(saved.unsent).split(b"\n") if saved.unsent else []
            unsent = [Alert.model_validate_json(line) for line in lines]
        except ValueError:
            raise UserError("its stored episodes are damaged.") from None
        silence = Silence(partition, engine, quiet, time.monotonic())
        state = PartitionState(
            partition, engine, silence, saved, saved.start, commit.offset, (commit.offset, saved)
        )
        return Restored(state, "restored", unsent)

    def _fresh(self, partition: Partition, start: int, published: int) -> PartitionState:
        """Even an empty state is saved, so that a successor replays from the same row with the same model."""
        model = self.model_file.model
        engine = Engine(model, self.max_streams)
        blobs = [self.store.save(partition, data) for data in (model.to_bytes(), engine.snapshot())]
        checkpoint = Checkpoint(1, blobs[0], blobs[1], start, resets=self.store.catalogue.end)
        silence = Silence(partition, engine, {}, time.monotonic())
        return PartitionState(partition, engine, silence, checkpoint, start, published)
