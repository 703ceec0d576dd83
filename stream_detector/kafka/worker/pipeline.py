"""From messages to alerts."""

import time
from dataclasses import dataclass

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message

from stream_detector.inputs.messages import Decoded, RegistryUnavailable
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.worker.diagnosis import Diagnosis
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics


@dataclass(frozen=True)
class Pipeline:
    partitions: Partitions
    model_file: ModelFile
    publisher: Publisher
    diagnosis: Diagnosis
    metrics: Metrics
    shutdown: Shutdown

    def score(self, state: PartitionState, messages: list[Message]) -> None:
        """Decode the next messages of one partition, score their rows, and publish the results."""
        partition, known = state.partition, len(state.engine.streams.slots)
        batch, rejects, tombstones = self._decode(state, messages)
        results = state.engine.process(batch)
        state.input_bytes += len(messages) * (len(messages[-1]) + 100)
        if state.replaying:
            return
        resumed = state.silence.hear(results, time.monotonic())
        self.publisher.alerts(resumed + results.alerts)
        self.publisher.scores(partition, results)
        self.publisher.dead_letters(partition, messages, rejects, results)

        self.metrics.rows(partition, results)
        self.metrics.alerts(partition, resumed)
        self.metrics.tombstones(tombstones)
        self._measure_latency(messages)
        self.diagnosis.batch(partition, messages[0], results)
        if new := len(state.engine.streams.slots) - known + len(results.evicted):
            self.diagnosis.new_streams(state, new, self.partitions)

    def _decode(self, state: PartitionState, messages: list[Message]) -> Decoded:
        decoder = self.model_file.decoder(state.engine.model)
        while True:
            try:
                return decoder.decode(state.partition, messages)
            except RegistryUnavailable as error:
                self.shutdown.keep_waiting("the Schema Registry", str(error))
                time.sleep(1)

    def _measure_latency(self, messages: list[Message]) -> None:
        """The middle message stands for all."""
        kind, milliseconds = messages[len(messages) // 2].timestamp()
        if kind != TIMESTAMP_NOT_AVAILABLE:
            self.metrics.latency(time.time() - milliseconds / 1000, len(messages))
