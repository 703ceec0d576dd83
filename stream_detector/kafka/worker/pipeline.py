"""From messages to alerts."""

import time
from bisect import bisect_left
from dataclasses import dataclass

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.results import Results
from stream_detector.inputs.messages import Reason, Reject
from stream_detector.kafka.client.fetch import offset_of
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.worker.decoding import MessageDecoder
from stream_detector.kafka.worker.moves import Moves
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics
from stream_detector.model.model import Bundle


@dataclass(frozen=True)
class Pipeline:
    partitions: Partitions
    decoder: MessageDecoder
    moves: Moves
    publisher: Publisher
    diagnosis: Diagnosis
    metrics: Metrics

    def score(self, state: PartitionState, messages: list[Message]) -> int:
        """Decode a partition's next messages, score their rows, and publish the results.

        Returns how many were scored: all, unless one is of a stream that may have moved here.
        """
        batch, rejects, tombstones = self.decoder.decode(state, messages)
        if (arrival := self.moves.first_arrival(state, batch, messages)) is not None:
            before = messages[: bisect_left(messages, arrival, key=offset_of)]
            return self.score(state, before) if before else 0

        known = len(state.engine.stream_names)
        results = state.engine.process(batch)
        state.silence.note_arrival(results, time.monotonic())
        state.input_bytes += len(messages) * (len(messages[-1]) + 100)
        if state.replaying:
            return len(messages)

        foreign, rejects = _split_off_foreign(results.model, messages, rejects)
        resumed = state.silence.resumed(results)
        alerts = resumed + results.alerts
        if not alerts or self.partitions.may_publish(state, offset_of(messages[-1]) + 1):
            self.publisher.alerts(state.partition, alerts)
            for scored in (results, *results.released):
                self.publisher.scores(scored)
            self.publisher.dead_letters(state.partition, messages, rejects, results)
            self.metrics.tombstones(tombstones)
            self._report_foreign(state, foreign)
            self._report(state, messages, results, resumed, known)
        return len(messages)

    def _report_foreign(self, state: PartitionState, foreign: list[Reject]) -> None:
        if foreign:
            self.metrics.without_member(len(foreign))
            self.diagnosis.without_member(state.partition, foreign[0].detail, len(foreign))

    def _report(
        self,
        state: PartitionState,
        messages: list[Message],
        results: Results,
        resumed: list[Alert],
        known: int,
    ) -> None:
        """To the metrics and the log. `known` is how many streams the partition had before."""
        self.metrics.rows(state.partition, results)
        self.metrics.alerts(state.partition, resumed)
        kind, milliseconds = messages[len(messages) // 2].timestamp()
        if kind != TIMESTAMP_NOT_AVAILABLE:
            self.metrics.latency(time.time() - milliseconds / 1000, len(messages))
        self.diagnosis.batch(state.partition, messages[0], results)
        if new := len(state.engine.stream_names) - known + len(results.evicted):
            self.diagnosis.new_streams(
                state.partition, new, {own.partition: own.engine for own in self.partitions}
            )


def _split_off_foreign(
    model: Bundle, messages: list[Message], rejects: list[Reject]
) -> tuple[list[Reject], list[Reject]]:
    """Of a mixed fleet, a message with no sensor of any member is from another type of machine, and no dead letter.

    The exception is one whose key is a machine of the history.
    """
    foreign, others = list[Reject](), list[Reject]()
    for reject in rejects:
        if model.routes and reject.reason is Reason.NO_SENSORS:
            key = (messages[reject.message].key() or b"").decode(errors="replace")
            (others if key in model.routes.streams else foreign).append(reject)
        else:
            others.append(reject)
    return foreign, others
