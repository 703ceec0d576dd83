"""Avro, read under the schema that it was written with."""

import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from stream_detector.inputs.messages.codecs import Codec, Sources
from stream_detector.inputs.messages.compiled.rewriter import (
    FAIL,
    LARGEST,
    Do,
    Step,
    Steps,
    add_time,
    choice,
    enclosed,
    member,
    varint,
    write,
)
from stream_detector.inputs.messages.decoded import MAX_DEPTH, Reason, Refused

_WRITE = msgspec.json.Encoder(decimal_format="number").encode
_INTEGER = [Step(Do.ZIGZAG, -LARGEST, LARGEST), Step(Do.DIGITS)]
_PLAIN = {
    "null": write(None),
    "boolean": choice([(b"\0", write(False)), (b"\1", write(True))]),
    "int": _INTEGER,
    "long": _INTEGER,
    "float": [Step(Do.FLOAT)],
    "double": [Step(Do.DOUBLE)],
    "string": [Step(Do.ZIGZAG, 0, LARGEST), Step(Do.STRING)],
    "lenient-timestamp-millis": [*add_time(Do.ZIGZAG, 1000), Step(Do.DATE)],
    "lenient-timestamp-micros": [*add_time(Do.ZIGZAG, 10**6), Step(Do.DATE)],
}


def codec(sources: Sources) -> Codec:
    named: dict[str, Any] = {}
    try:
        *_, schema = (
            fastavro.parse_schema(json.loads(text, object_hook=_lenient), named) for text in sources.values()
        )
    except Exception:  # a bad schema raises many kinds
        raise Refused(Reason.NOT_AVRO, "Its schema is not valid Avro.") from None
    _takes_bytes(schema, named, 0, {})
    return Codec(partial(_as_json, schema), partial(_steps, schema, named))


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
    except (ValueError, ArithmeticError):
        return value


def _as_json(schema: Any, body: bytes) -> bytes:
    stream = io.BytesIO(body)
    with suppress(Exception):  # as do damaged bytes
        record = fastavro.schemaless_reader(stream, schema, handle_unicode_errors="replace")
        if stream.tell() == len(body):
            return _WRITE(record)
    raise Refused(Reason.NOT_AVRO, "Its bytes do not fit its schema. Check --schema-registry.")


def _steps(schema: Any, named: Mapping[str, Any]) -> Steps:
    if isinstance(schema, str):
        return _steps(named[schema], named) if schema in named else _PLAIN.get(schema, FAIL)
    if isinstance(schema, list):
        return choice((varint(2 * index), _steps(branch, named)) for index, branch in enumerate(schema))
    if "fields" in schema:
        return enclosed(
            b"{}", (member(field["name"], _steps(field["type"], named)) for field in schema["fields"])
        )
    if "symbols" in schema:
        return choice((varint(2 * index), write(symbol)) for index, symbol in enumerate(schema["symbols"]))
    if schema["type"] not in ("array", "map"):
        return _PLAIN.get(schema.get("logicalType", schema["type"]), FAIL)
    is_map = schema["type"] == "map"
    item = member(None, _steps(schema["values" if is_map else "items"], named))
    item = [*_PLAIN["string"], Step(Do.WRITE, text=b":"), *item] if is_map else item
    block = [Step(Do.ZIGZAG, 1, LARGEST), Step(Do.COUNT), *item, Step(Do.NEXT, -len(item) - 1)]
    blocks = choice([(b"\0", [])], [*block, Step(Do.SKIP, -len(block) - 3)])
    return enclosed(b"{}" if is_map else b"[]", [blocks])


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
