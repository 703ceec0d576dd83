"""Message formats that a Schema Registry describes. A codec rewrites messages as JSON, which is read as any other."""

from collections.abc import Callable

CODECS = {"AVRO": "avro", "JSON": "json_schema", "PROTOBUF": "protobuf"}
"""For each of the registry's schema types, the module here whose `codec(sources: Sources) -> Codec` reads it.

A module may name, as `SCHEMA_FORMAT`, the form in which the registry is to give its schemas.
"""

Sources = dict[str, str]
"""By name, the texts of the schemas that one refers to, each before its users, and last its own."""

Codec = Callable[[list[bytes]], list[bytes]]
"""From messages without their schema's id to JSON. It raises `Refused` if any is unfit, as `codec` may too."""
