"""Kafka messages of the usual shapes, read into a batch.

Start at `decoder`. It takes JSON from `codecs`, rows from `row_reader`, and the batch's columns from
`columns` and `keys`.
"""

from stream_detector.inputs.messages.decoded import Decoded, Message, Reason, RegistryUnavailable, Reject
from stream_detector.inputs.messages.decoder import Decoder

__all__ = ["Decoded", "Decoder", "Message", "Reason", "RegistryUnavailable", "Reject"]
