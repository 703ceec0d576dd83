"""Kafka messages of the usual shapes, read into a batch.

`decoder` leads: `avro` and `documents` turn a message into JSON objects, `matching` says which of
their fields is what, `rows` reads them, through a compiled `layout` where it can, and `cells` and
`keys` make the batch's columns.
"""

from stream_detector.inputs.messages.decoder import Decoder
from stream_detector.inputs.messages.results import Decoded, Message, Reason, RegistryUnavailable, Reject

__all__ = ["Decoded", "Decoder", "Message", "Reason", "RegistryUnavailable", "Reject"]
