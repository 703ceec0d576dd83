"""The poll loop: messages in, alerts out."""

import logging
import time
from bisect import bisect_left
from dataclasses import dataclass

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message

from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages import Decoded, RegistryUnavailable
from stream_detector.kafka.client.fetch import Fetcher
from stream_detector.kafka.client.pulse import Pulse
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.state.checkpoints import Checkpoints
from stream_detector.kafka.state.claim import Claim
from stream_detector.kafka.state.store import Unanswered
from stream_detector.kafka.worker.diagnosis import Diagnosis
from stream_detector.kafka.worker.member import Member
from stream_detector.kafka.worker.upkeep import Upkeep
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.05


@dataclass
class Worker:
    fetcher: Fetcher
    member: Member
    checkpoints: Checkpoints
    upkeep: Upkeep
    publisher: Publisher
    diagnosis: Diagnosis
    metrics: Metrics
    pulse: Pulse

    def run(self) -> None:
        """Until the pulse is told to stop. What has been scored by then is committed."""
        while not self.pulse.stopping:
            try:
                self._step()
            except Undelivered as reason:
                self.member.start_over(reason)
            except Unanswered:
                self.pulse.waited_for("the broker")
        try:
            self.member.hand_over(self.checkpoints.claims)
        except Undelivered as reason:
            log.warning("The last commit failed (%s). The next start goes on from the one before.", reason)

    def _step(self) -> None:
        self.metrics.alive()
        self.checkpoints.store.catalogue.follow()
        busy = self.member.restore_one()
        self.metrics.ready(self.member.ready)
        runs, ends = self.fetcher.fetch(0 if busy else _IDLE_SECONDS)
        for partition, messages in runs.items():
            self._take(partition, messages)
        for partition, end in ends.items():
            claim = self.checkpoints.claims.get(partition)
            if claim and end > claim.position and self._follows_on(claim, end, end, 0):
                self.checkpoints.advance(claim, end)
        self.upkeep.tend()

    def _take(self, partition: Partition, messages: list[Message]) -> None:
        """Score one partition's messages, and stop wherever something else is due between two of them."""
        claim = self.checkpoints.claims.get(partition)
        end = _offset(messages[-1]) + 1
        if claim is None or not self._follows_on(claim, _offset(messages[0]), end, len(messages)):
            return
        while (stop := self.checkpoints.next_stop(claim)) is not None and stop < end:
            count = bisect_left(messages, stop, key=_offset)
            if count:
                self._score(claim, messages[:count])
                messages = messages[count:]
            if claim.replaying or stop > claim.position:
                self.checkpoints.advance(claim, stop)
            elif not self.checkpoints.settle(claim):
                return
        self._score(claim, messages)
        self.checkpoints.advance(claim, end)

    def _score(self, claim: Claim, messages: list[Message]) -> None:
        """From messages to alerts."""
        partition, held = claim.partition, len(claim.engine.streams.slots)
        batch, rejects, tombstones = self._decode(claim, messages)
        results = claim.engine.process(batch)
        claim.input_bytes += len(messages) * (len(messages[-1]) + 100)
        if claim.replaying:
            return
        resumed = claim.silence.hear(results, time.monotonic())
        self.publisher.alerts(resumed + results.alerts)
        self.publisher.scores(partition, results)
        self.publisher.dead_letters(partition, messages, rejects, results)

        self.metrics.rows(partition, results)
        if resumed:
            self.metrics.alerts(partition, resumed)
        self.metrics.tombstones(tombstones)
        kind, milliseconds = messages[len(messages) // 2].timestamp()
        if kind != TIMESTAMP_NOT_AVAILABLE:
            self.metrics.latency(time.time() - milliseconds / 1000, len(messages))
        self.diagnosis.batch(partition, messages[0], results)
        if new := len(claim.engine.streams.slots) - held + len(results.evicted):
            self.diagnosis.new_streams(claim, new, self.checkpoints.claims.values())

    def _decode(self, claim: Claim, messages: list[Message]) -> Decoded:
        decoder = self.checkpoints.model_file.decoder(claim.engine.model)
        while True:
            try:
                return decoder.decode(claim.partition, messages)
            except RegistryUnavailable as error:
                self.pulse.waited_for("the Schema Registry", str(error))
                time.sleep(1)

    def _follows_on(self, claim: Claim, first: int, end: int, count: int) -> bool:
        """Offsets may have holes, but not ones that retention made, and they never go back.

        Otherwise the claim is given up, and its restore finds out what is left.
        """
        if first >= claim.position and end - claim.position == count:
            return True
        if self.checkpoints.last_seen(claim)[0] <= claim.position <= first:
            return True
        self.checkpoints.commit()
        self.checkpoints.give_up(claim.partition)
        return False


def _offset(message: Message) -> int:
    return message.offset() or 0
