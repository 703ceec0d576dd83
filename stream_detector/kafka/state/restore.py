"""Rebuilds a partition's state from its last commit, or from as much of it as is left."""

import logging
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from confluent_kafka import TopicPartition

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.state.checkpoint import FORMAT, Checkpoint, Commit, copied_commit, read_checkpoint
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.journal import Change
from stream_detector.kafka.state.model_file import ModelFile
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.silence import Quiet, Silence
from stream_detector.kafka.state.store import Store
from stream_detector.metrics.metrics import Restore
from stream_detector.model.model import Bundle

log = logging.getLogger(__name__)


class Restored(NamedTuple):
    state: PartitionState
    outcome: Restore
    unsent: list[Alert]


@dataclass(frozen=True)
class Restorer:
    store: Store
    group: Group
    model_file: ModelFile
    diagnosis: Diagnosis
    skip_backlog: frozenset[Partition]  # where a new group starts at the end

    def restore(self, commit: TopicPartition) -> Restored:
        partition = Partition(commit.topic, commit.partition)
        low, high = self.store.reader.watermarks(partition)
        self.group.count_partitions(partition.topic)
        # The rows of an added partition were sent after the group began, so they are no backlog.
        first = high if partition in self.skip_backlog and not self.group.has_grown(partition.topic) else low
        if commit.offset < 0 and partition not in self.store.owners():
            return Restored(self._fresh(partition, first, first), "new", [])
        try:
            restored = self._resume(partition, commit, low, high)
        except UserError as reason:
            log.warning("Cold start of %s[%d]: %s Levels settle again.", *partition, reason)
            published = (
                first if commit.offset < 0 else low if commit.offset > high else max(commit.offset, low)
            )
            # One of our commits says what has been published. An offset that was set by hand says where to start.
            state = self._fresh(partition, low if commit.metadata else published, published)
            state.record(inexact=True)
            restored = Restored(state, "cold", [])
        if 0 <= commit.offset < low:
            self.diagnosis.rows_deleted(partition, low - commit.offset)
        restored.state.end_at_restore = high
        return restored

    def _resume(self, partition: Partition, commit: TopicPartition, low: int, high: int) -> Restored:
        """Raises `UserError` if there is no state to go on from."""
        own = read_checkpoint(commit.metadata) if commit.offset >= 0 else None
        offset, saved = (commit.offset, own) if own else self._from_catalogue(partition, commit)
        state, unsent = self._load(partition, saved, offset)
        state.committed = (offset, saved) if own else None
        # Without a commit of ours, nothing says how far the last owner went.
        state.unchanged_until = min(saved.reach, high) if own else high
        if max(commit.offset, offset) > high:
            log.warning("%s[%d] ends before its committed offset, so it is read from its start.", *partition)
            _skip_to(state, low)
        elif commit.offset > offset:
            _skip_to(state, max(commit.offset, low))
        elif not self._can_decode(state):
            _skip_to(state, max(offset, low))
        elif saved.start < low:  # retention has left a hole, which the streams take as a gap
            state.record(inexact=saved.inexact or saved.start < max(offset, state.unchanged_until))
            state.position = state.fetched = state.position_last_round = low
            state.published = max(offset, low)
        return Restored(state, "restored", unsent)

    def _from_catalogue(self, partition: Partition, commit: TopicPartition) -> Commit:
        """The copy of a recent commit, for when the group's own has expired or was replaced by hand."""
        saved = copied_commit(self.store, partition)
        if commit.offset < 0 and not saved:
            raise UserError("the group's offset has expired or was deleted.")
        if not saved or 0 <= commit.offset < saved.offset:
            raise UserError("its offset was set by another program or a newer release.")
        log.warning("The group's commit for %s[%d] is gone, so the state topic's copy is used.", *partition)
        return saved

    def _load(
        self, partition: Partition, saved: Checkpoint, offset: int
    ) -> tuple[PartitionState, list[Alert]]:
        load, model = self.store.load, self.model_file.model
        if (data := load(saved.model)) != model.to_bytes():
            model = Bundle.from_bytes(data, "its stored model")
        engine = Engine.restore(model, load(saved.snapshot), "its snapshot")
        try:
            quiet = msgspec.json.decode(load(saved.silences), type=dict[str, Quiet]) if saved.silences else {}
            silence = Silence(partition, engine, quiet, load(saved.heard) if saved.heard else b"")
            lines = load(saved.unsent).split(b"\n") if saved.unsent else []
            unsent = [Alert.model_validate_json(line) for line in lines]
            journal = deque(
                (at, msgspec.msgpack.decode(load(blob), type=Change)) for at, blob in saved.changes
            )
        except ValueError:
            raise UserError("its stored episodes are damaged.") from None
        state = PartitionState(partition, engine, silence, saved, saved.start, offset, journal=journal)
        state.restored_episodes = frozenset(each.episode for each in engine.open_episodes())
        state.record(format=FORMAT, model_id=model.id)
        return state, unsent

    def _can_decode(self, state: PartitionState) -> bool:
        """Today's message settings may not suit the earlier model that a replay needs."""
        try:
            if state.position < max(state.published, state.unchanged_until):
                self.model_file.decoder(state.engine.model)
        except UserError as error:
            log.warning("%s[%d] goes on from its snapshot without a replay: %s", *state.partition, error)
            return False
        return True

    def _fresh(self, partition: Partition, start: int, published: int) -> PartitionState:
        """Even an empty state is saved, so that a successor replays from the same row with the same model."""
        engine = self.model_file.new_engine()
        blobs = [self.store.save(partition, data) for data in (engine.model.to_bytes(), engine.snapshot())]
        resets = self.store.catalogue.end
        checkpoint = Checkpoint(FORMAT, blobs[0], blobs[1], start, resets, model_id=engine.model.id)
        return PartitionState(partition, engine, Silence(partition, engine), checkpoint, start, published)


def _skip_to(state: PartitionState, offset: int) -> None:
    """Keep the streams as the snapshot and the journal have them, and go on from `offset` with no replay."""
    while state.journal:
        state.journal.popleft()[1].apply(state.engine)
    state.position = state.fetched = state.position_last_round = state.published = offset
    state.unchanged_until = 0
    state.take_snapshot()
    state.record(inexact=True)
