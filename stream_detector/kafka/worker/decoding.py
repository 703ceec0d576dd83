"""Decodes a partition's messages, so that neither a registry's outage nor any one message stops the worker."""

import time
from dataclasses import dataclass

from confluent_kafka import Message

from stream_detector.errors import UserError
from stream_detector.inputs.messages import Decoded, Reason, RegistryUnavailable, Reject
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.state.model_file import ModelFile
from stream_detector.kafka.state.partition import PartitionState


@dataclass(frozen=True)
class MessageDecoder:
    model_file: ModelFile
    shutdown: Shutdown

    def decode(self, state: PartitionState, messages: list[Message]) -> Decoded:
        """A message on which the decoder itself fails is rejected like any other that cannot be read."""
        try:
            return self._decode(state, messages)
        except UserError:
            raise
        except Exception:
            failures = self._failures(state, messages, 0)
            if not failures:
                raise
        others = [index for index in range(len(messages)) if index not in failures]
        batch, rejects, tombstones = self._decode(state, [messages[index] for index in others])
        rejects = [reject._replace(message=others[reject.message]) for reject in rejects]
        for index, failure in failures.items():
            rejects.append(Reject(index, Reason.WRONG_SHAPE, f"The decoder failed on it with {failure}."))
        return Decoded(batch, sorted(rejects), tombstones)

    def _failures(self, state: PartitionState, messages: list[Message], first: int) -> dict[int, str]:
        """By index, counted from `first`: the kind of error of each message that fails by itself."""
        try:
            self._decode(state, messages)
        except UserError, MemoryError:
            raise
        except Exception as error:
            if len(messages) == 1:
                return {first: type(error).__name__}
        else:
            return {}
        half = len(messages) // 2
        return self._failures(state, messages[:half], first) | self._failures(
            state, messages[half:], first + half
        )

    def _decode(self, state: PartitionState, messages: list[Message]) -> Decoded:
        decoder = self.model_file.decoder(state.engine.model)
        while True:
            try:
                return decoder.decode(state.partition, messages)
            except RegistryUnavailable as error:
                self.shutdown.keep_waiting("the Schema Registry", str(error))
                time.sleep(1)
