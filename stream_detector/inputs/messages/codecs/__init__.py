"""Message formats that a Schema Registry describes. A codec gives their JSON, or a table of flat records."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
from msgspec import UnsetType

CODECS = {"AVRO": "avro", "JSON": "json_schema", "PROTOBUF": "protobuf"}
"""For each of the registry's schema types, the module here whose `codec(sources: Sources) -> Codec` reads it.

A module may name, as `SCHEMA_FORMAT`, the form in which the registry is to give its schemas.
"""

Sources = dict[str, str]
"""By name, the texts of the schemas that one refers to, each before its users, and last its own."""

MANY = 70
"""From so many messages on, a table is quicker than JSON in spite of its fixed cost."""


class Table(NamedTuple):
    """Flat records as columns, which spares writing and parsing the JSON of most of them."""

    frame: pl.DataFrame  # a record with NaN or infinity in a field that is no sensor is read as JSON
    null: UnsetType | None  # what a null stands for: UNSET is a field that was not sent
    as_json: Callable[[list[int]], list[bytes]]  # of these rows


Codec = Callable[[list[bytes]], list[bytes] | Table]
"""From messages without their schema's id to JSON. It raises `Refused` if any is unfit, as `codec` may too."""
