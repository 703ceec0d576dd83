"""Avro, read under the schema that it was written with."""

import io
import json
import math
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import fastavro
import msgspec
import polars as pl
from fastavro.read import HEADER_SCHEMA, LOGICAL_READERS, MAGIC

from stream_detector.inputs.messages.codecs import MANY, Codec, Sources, Table
from stream_detector.inputs.messages.decoded import MAX_DEPTH, Reason, Refused

_WRITE = msgspec.json.Encoder(decimal_format="number").encode
_PLAIN = ("boolean", "int", "long", "float", "double", "string")
_TIMES = ("lenient-timestamp-millis", "lenient-timestamp-micros")
_LAST_DAY = 2_932_896  # of the year 9999
_END = secrets.token_bytes(16)
_UNFIT = "Its bytes do not fit its schema. Check --schema-registry."


def codec(sources: Sources) -> Codec:
    named: dict[str, Any] = {}
    try:
        *_, schema = (
            fastavro.parse_schema(json.loads(text, object_hook=_lenient), named) for text in sources.values()
        )
    except Exception:  # a bad schema raises many kinds
        raise Refused(Reason.NOT_AVRO, "Its schema is not valid Avro.") from None
    _takes_bytes(schema, named, 0, {})
    fewest = MANY if _is_flat(schema) else math.inf
    return lambda bodies: (
        _as_table(schema, bodies) if len(bodies) >= fewest else [_as_json(schema, b) for b in bodies]
    )


def _lenient(part: dict[str, Any]) -> dict[str, Any]:
    """Reading needs no defaults, and Avro says to ignore a logical type that is not valid."""
    part.pop("default", None)
    logical, scale, precision = part.pop("logicalType", None), part.get("scale", 0), part.get("precision")
    valid = logical != "decimal" or (type(scale) is type(precision) is int and 0 <= scale <= precision)
    if valid and (reader := LOGICAL_READERS.get(f"{part.get('type')}-{logical}")):
        part["logicalType"] = f"lenient-{logical}"
        LOGICAL_READERS[f"{part['type']}-lenient-{logical}"] = partial(_or_as_it_is, reader)
    return part


def _or_as_it_is(reader: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    """So that a date in the year 300,000, say, spoils only its own field."""
    try:
        return reader(value, *schemas)
    except ValueError, ArithmeticError:
        return value


def _as_json(schema: Any, body: bytes) -> bytes:
    stream = io.BytesIO(body)
    with suppress(Exception):  # as do damaged bytes
        record = fastavro.schemaless_reader(stream, schema, handle_unicode_errors="replace")
        if stream.tell() == len(body):
            return _WRITE(record)
    raise Refused(Reason.NOT_AVRO, _UNFIT)


def _is_flat(schema: Any) -> bool:
    """Whether it is a record of plain values and times, each of which may be null."""
    kinds = [field["type"] for field in schema["fields"]] if "fields" in schema else ["other"]
    kinds = [
        kind[kind[0] == "null"] if type(kind) is list and kind.count("null") == len(kind) - 1 == 1 else kind
        for kind in kinds
    ]
    return all(kind in _PLAIN or (type(kind) is dict and kind.get("logicalType") in _TIMES) for kind in kinds)


def _as_table(record: Any, bodies: list[bytes]) -> Table:
    """Reads them as one block of an Avro file. A mark after each shows that it ended where its message does."""
    mark = {"name": "end of message", "type": {"type": "fixed", "name": "End", "size": len(_END)}}
    schema = json.dumps(record | {"fields": [*record["fields"], mark]}).replace('"lenient-', '"')
    file = io.BytesIO()
    fastavro.schemaless_writer(
        file, HEADER_SCHEMA, {"magic": MAGIC, "meta": {"avro.schema": schema.encode()}, "sync": _END}
    )
    fastavro.schemaless_writer(file, "long", len(bodies))
    fastavro.schemaless_writer(file, "bytes", _END.join([*bodies, b""]))
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        frame = pl.read_avro(io.BytesIO(file.getvalue() + _END))
        times = pl.selectors.datetime()
        years = frame.select(times.dt.epoch("d").is_between(0, _LAST_DAY).all())
        if frame.drop_in_place("end of message").to_list() == [_END] * len(bodies) and all(map(all, years)):
            text = times.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True)
            frame = frame.with_columns(text, pl.col(pl.Float32).cast(pl.Float64))
            return Table(frame, None, lambda rows: frame[rows].write_ndjson().encode().splitlines())
    raise Refused(Reason.NOT_AVRO, _UNFIT)


def _takes_bytes(
    schema: Any, named: Mapping[str, Any], depth: int, checked: dict[tuple[str, int], bool]
) -> bool:
    """Whether a value fills at least one byte. Refuses the schemas under which a small message could ask
    for endless work: those that contain themselves, and lists of nothing."""
    if isinstance(schema, str):
        if schema in named and (schema, depth) not in checked:
            checked[schema, depth] = _takes_bytes(named[schema], named, depth, checked)
        return checked.get((schema, depth), schema != "null")
    if depth > MAX_DEPTH:
        raise Refused(Reason.TOO_DEEP, f"Its schema contains itself, or is over {MAX_DEPTH} levels deep.")
    if isinstance(schema, list):
        return any([True, *(_takes_bytes(branch, named, depth, checked) for branch in schema)])
    if "fields" in schema:
        return any([_takes_bytes(field["type"], named, depth + 1, checked) for field in schema["fields"]])  # noqa: C419
    if schema["type"] in ("array", "map"):
        inner = schema["items" if schema["type"] == "array" else "values"]
        if not _takes_bytes(inner, named, depth + 1, checked) and schema["type"] == "array":
            raise Refused(Reason.NOT_AVRO, "Its schema has a list of values that hold nothing.")
    return bool(schema["type"] != "null" and schema.get("size") != 0)
