"""Message formats that a Schema Registry describes. A codec rewrites a message as JSON, which is read as any other."""

from collections.abc import Callable
from typing import NamedTuple

from stream_detector.inputs.messages.compiled.rewriter import Steps

CODECS = {"AVRO": "avro", "JSON": "json_schema", "PROTOBUF": "protobuf"}
"""For each of the registry's schema types, the module here whose `codec(sources: Sources) -> Codec` reads it.

A module may name, as `SCHEMA_FORMAT`, the form in which the registry is to give its schemas.
"""

Sources = dict[str, str]
"""By name, the texts of the schemas that one refers to, each before its users, and last its own."""


class Codec(NamedTuple):
    """From a message without its schema's id to JSON."""

    as_json: Callable[[bytes], bytes]  # raises `Refused`, as `codec` does for an unusable schema
    steps: Callable[[], Steps] | None = None  # that do the same to the usual messages, many times faster
