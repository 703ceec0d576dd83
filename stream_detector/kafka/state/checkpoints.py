"""Commits a worker's progress, so that any successor goes on as this worker would have.

A commit names a snapshot, from which a successor replays the input. Whatever a replay would not
repeat (a new model, a reset, a silence) is therefore committed first and published afterwards.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from confluent_kafka import Consumer, TopicPartition
from msgspec.structs import replace

from stream_detector.engine.alerts import Alert
from stream_detector.errors import quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.state.claim import Claim
from stream_detector.kafka.state.resets import Reset, pending_resets
from stream_detector.kafka.state.store import Store
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)


@dataclass
class Checkpoints:
    consumer: Consumer
    outbox: Outbox
    store: Store
    publisher: Publisher
    model_file: ModelFile
    max_streams: int  # in each partition
    metrics: Metrics
    claims: dict[Partition, Claim] = field(default_factory=dict)

    def commit(self) -> bool:
        """Deliver all that was sent, commit the offsets that it answers, then delete what they outdate."""
        moved = [claim for claim in self.claims.values() if claim.progress != claim.committed]
        if not moved:
            return True
        offsets = [
            TopicPartition(
                *claim.partition, claim.progress[0], msgspec.json.encode(claim.checkpoint).decode()
            )
            for claim in moved
        ]
        confirmed = self.outbox.commit(self.consumer, offsets)
        self.metrics.commit(confirmed)
        if not confirmed:
            return False
        for claim in moved:
            before, claim.committed = claim.committed, claim.progress
            if before is None or before[1] != claim.checkpoint:
                self.store.sweep(claim.partition, keep=claim.checkpoint.blobs)
        return True

    def settle(self, claim: Claim, alerts: Sequence[Alert] = (), *, snapshot: bool = False) -> bool:
        """Make the changes that are due, save and commit their outcome, and only then publish it.

        If that fails the claim is given up, to be restored from whichever commit holds.
        """
        if self.commit():  # so that no transaction stays open while a snapshot is written
            changes = self.is_outdated(claim)
            resets = self._due_resets(claim)
            alerts = [*alerts, *self._upgrade(claim)]
            known = [reset.stream for reset in resets if reset.stream in claim.engine.streams.slots]
            for stream in known:
                alerts += claim.silence.reset(stream) + claim.engine.reset(stream)
            if resets:
                claim.checkpoint = replace(claim.checkpoint, resets=resets[-1].entry + 1)
            self._save(claim, alerts, snapshot=snapshot or changes or bool(known))
            if self.commit():
                self.publish_unsent(claim, alerts)
                for stream in known:
                    log.info("Reset the stream %s.", quoted(stream))
                    self.store.note(f"reset-done/{stream}", b"")
                return True
        self.give_up(claim.partition)
        return False

    def publish_unsent(self, claim: Claim, alerts: Sequence[Alert]) -> None:
        """The next commit follows their delivery, so it need not name them."""
        self.publisher.alerts(alerts)
        self.metrics.alerts(claim.partition, alerts)
        claim.checkpoint = replace(claim.checkpoint, unsent=None)

    def advance(self, claim: Claim, position: int) -> None:
        claim.position = position
        if claim.replaying and position >= claim.published:
            claim.replaying = False
            self._go_live(claim)

    def give_up(self, partition: Partition) -> None:
        if self.claims.pop(partition, None):
            self.metrics.forget(partition)

    def last_seen(self, claim: Claim) -> tuple[int, int]:
        """The partition's oldest offset and its end, as of the last fetch."""
        return self.consumer.get_watermark_offsets(TopicPartition(*claim.partition), cached=True)

    def is_outdated(self, claim: Claim) -> bool:
        """Whether its replay is over, and it still has the model or limit of an earlier deployment."""
        current = (self.model_file.model.id, self.max_streams)
        return not claim.replaying and (claim.engine.model.id, claim.engine.streams.limit) != current

    def next_stop(self, claim: Claim) -> int | None:
        """The offset at which something other than a row is due. Settle the claim when it is there."""
        if claim.replaying:
            return claim.published
        if self.is_outdated(claim):
            return claim.position
        reset = next(pending_resets(self.store.catalogue, claim.partition, claim.checkpoint.resets), None)
        return None if reset is None else reset.due

    def _due_resets(self, claim: Claim) -> list[Reset]:
        due: list[Reset] = []
        for reset in pending_resets(self.store.catalogue, claim.partition, claim.checkpoint.resets):
            if claim.replaying or reset.due > claim.position:
                break
            due.append(reset)
        return due

    def _upgrade(self, claim: Claim) -> list[Alert]:
        if not self.is_outdated(claim):
            return []
        engine, model = claim.engine, self.model_file.model
        engine.streams.limit = self.max_streams
        if engine.model.id == model.id:
            return []
        alerts = engine.swap(model)
        alerts += claim.silence.forget(
            sorted(claim.silence.quiet.keys() - engine.streams.slots), "model_changed"
        )
        claim.checkpoint = replace(claim.checkpoint, model=self.store.save(claim.partition, model.to_bytes()))
        self._go_live(claim)
        return alerts

    def _go_live(self, claim: Claim) -> None:
        claim.silence.begin(time.monotonic())
        silent = [name for name, quiet in claim.silence.quiet.items() if quiet.firing]
        self.metrics.forget(claim.partition)
        self.metrics.assigned(claim.partition, claim.engine, silent)

    def _save(self, claim: Claim, unsent: Sequence[Alert], *, snapshot: bool) -> None:
        def saved(data: bytes) -> object:
            return self.store.save(claim.partition, data)

        parts: dict[str, object] = {}
        if snapshot:
            began, data = time.monotonic(), claim.engine.snapshot()
            parts |= {"snapshot": saved(data), "start": claim.position}
            claim.input_bytes, claim.snapshot_time = 0, time.monotonic()
            self.metrics.checkpoint(len(data), claim.snapshot_time - began)
        if claim.silence.changed:
            quiet, claim.silence.changed = claim.silence.quiet, False
            parts["silences"] = saved(msgspec.json.encode(quiet)) if quiet else None
        if unsent:
            parts["unsent"] = saved("\n".join(alert.model_dump_json() for alert in unsent).encode())
        claim.checkpoint = replace(claim.checkpoint, **parts)
