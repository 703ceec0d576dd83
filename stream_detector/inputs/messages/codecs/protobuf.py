"""Protobuf. The registry compiles the schema, so no protoc is needed."""

import struct
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from msgspec import UNSET

from stream_detector.inputs.messages.codecs import MANY, Codec, Sources, Table
from stream_detector.inputs.messages.decoded import MAX_DEPTH, Reason, Refused
from stream_detector.inputs.messages.documents import as_decimal

SCHEMA_FORMAT = "serialized"
"""Asks the registry for a file descriptor in base64, instead of the text."""

# A registry has these built in, and does not list them among a schema's references.
_WELL_KNOWN = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
_STANDARD = {f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2" for name in _WELL_KNOWN.split()}
_STANDARD["confluent/type/decimal.proto"] = "confluent_kafka.schema_registry.confluent.type.decimal_pb2"
_PLAIN = _TIMESTAMP, _DECIMAL = "google.protobuf.Timestamp", "confluent.type.Decimal"
_EPOCH = datetime.fromtimestamp(0, UTC)


def codec(sources: Sources) -> Codec:
    pool = descriptor_pool.DescriptorPool()
    try:
        for name, text in sources.items():
            if name not in _STANDARD:
                file = descriptor_pb2.FileDescriptorProto.FromString(b64decode(text, validate=True))
                file.name = name or "message.proto"
                _add(pool, file, sources)
    except Exception:  # a bad schema raises many kinds
        raise Refused(
            Reason.NOT_PROTOBUF, "Its schema is not valid, or the registry did not compile it."
        ) from None
    return partial(_read, cache(partial(_type_at, pool, file)))


def _add(pool: Any, file: Any, sources: Sources) -> None:
    """After the standard files that it imports. Other imports that the registry left out, such as Confluent's
    own annotations, are dropped, and so are the fields whose types they define."""
    for name in file.dependency:
        if name in _STANDARD:
            serialized = import_module(_STANDARD[name]).DESCRIPTOR.serialized_pb
            _add(pool, descriptor_pb2.FileDescriptorProto.FromString(serialized), sources)
    absent = [name for name in file.dependency if name not in _STANDARD and name not in sources]
    for name in absent:
        pool.Add(descriptor_pb2.FileDescriptorProto(name=name))
    packages = tuple(name.rpartition("/")[0].replace("/", ".") + "." for name in absent)
    types = list(file.message_type) if absent else []
    for kind in types:
        types += kind.nested_type
        for field in kind.field:
            if (kind_name := field.type_name.lstrip(".")).startswith(packages) and kind_name != _DECIMAL:
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
    pool.Add(file)


def _type_at(pool: Any, file: Any, indexes: tuple[int, ...]) -> Any:
    names, types = [file.package] * bool(file.package), file.message_type
    for index in indexes:
        names.append(types[index].name)
        types = types[index].nested_type
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))


def _read(type_at: Callable[[tuple[int, ...]], Any], bodies: list[bytes]) -> list[bytes] | Table:
    try:
        indexes, start = _indexes(bodies[0])
        if len({body[:start] for body in bodies}) > 1:
            raise ValueError("several of the schema's types")  # so each is read alone
        records = list(map(type_at(indexes).FromString, [body[start:] for body in bodies]))
        if len(records) >= MANY and len(frame := _as_frame(records)):
            return Table(frame, UNSET, lambda rows: _as_json([records[row] for row in rows]))
        return _as_json(records)
    except Exception:  # as do damaged bytes
        raise Refused(
            Reason.NOT_PROTOBUF, "Its bytes do not fit its schema. Check --schema-registry."
        ) from None


def _as_json(records: list[Any]) -> list[bytes]:
    return [msgspec.json.encode(_plain(record)) for record in records]


def _as_frame(records: list[Any]) -> pl.DataFrame:
    """Empty unless the records are flat. A field that none of them has is left out."""
    fields = list(records[0].DESCRIPTOR.fields)
    if any(f.is_repeated or (f.message_type and f.message_type.full_name not in _PLAIN) for f in fields):
        return pl.DataFrame()
    floats = [field for field in fields if field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT)]
    floats, columns = floats if len(floats) > 1 else [], list[pl.Series]()
    if floats:  # many fields of one record are quicker to get than one field of many
        rows = map(attrgetter(*(field.name for field in floats)), records)
        table = np.frombuffer(b"".join(starmap(struct.Struct(f"{len(floats)}d").pack, rows)))
        for field, cells in zip(floats, table.reshape(len(records), -1).T.copy(), strict=True):
            maybe = np.flatnonzero(cells == field.default_value).tolist() if field.has_presence else []
            unsent = [row for row in maybe if not records[row].HasField(field.name)]
            column = pl.Series(field.name, cells)
            columns.append(column.scatter(unsent, None) if unsent else column)
    for field in [field for field in fields if field not in floats]:
        values: Any = map(attrgetter(field.name), records)
        if field.message_type or field.enum_type:
            convert = _reader(field.message_type) if field.message_type else partial(_value, field)
            values = map(convert, values)
        if field.has_presence:
            values = (v if r.HasField(field.name) else None for r, v in zip(records, values, strict=True))
        try:
            columns.append(pl.Series(field.name, msgspec.to_builtins(list(values))))
        except TypeError, OverflowError:  # such as an enum with both names and numbers
            return pl.DataFrame()
    return pl.DataFrame([column for column in columns if column.null_count() < len(column)])


def _plain(message: Any) -> Any:
    """As `json_format` would have it, which takes five times as long and spells a decimal in base64."""
    return _reader(message.DESCRIPTOR)(message)


@lru_cache(1000)
def _reader(kind: Any) -> Callable[[Any], Any]:
    if kind.full_name == _TIMESTAMP:
        return lambda time: _EPOCH + timedelta(0, time.seconds, time.nanos // 1000)
    if kind.full_name == _DECIMAL:
        return lambda decimal: as_decimal(decimal.value, decimal.scale)
    if kind.file.name in _STANDARD:
        return partial(
            json_format.MessageToDict, preserving_proto_field_name=True, descriptor_pool=kind.file.pool
        )
    # A number that equals its default is not sent, so a field that cannot be absent is written as 0.
    defaults = {field.name: field.default_value for field in kind.fields if not field.has_presence}
    composite = [field for field in kind.fields if field.message_type or field.enum_type or field.is_repeated]
    names = {field: field.name for field in kind.fields}

    def read(message: Any) -> dict[str, Any]:
        fields = defaults | {names[field]: value for field, value in message.ListFields()}
        return fields | {
            f.name: _value(f, fields[f.name], f.is_repeated) for f in composite if f.name in fields
        }

    return read


def _value(field: Any, value: Any, repeated: bool = False) -> Any:
    if repeated and field.message_type and field.message_type.GetOptions().map_entry:
        return {str(key): _value(field.message_type.fields_by_name["value"], value[key]) for key in value}
    if repeated:
        return [_value(field, item) for item in value]
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return _plain(value) if field.message_type else value


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's nested message types this is, and where its bytes start.

    The body begins with a count and so many indexes, as zigzag varints. A count of 0 stands for the first type.
    """
    numbers, number, shift = list[int](), 0, 0
    for at, byte in enumerate(body[: 2 * MAX_DEPTH], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers, number, shift = [*numbers, number >> 1], 0, 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:] or [0]), at
    raise ValueError("no indexes")
