"""Protobuf. The registry compiles the schema, so no protoc is needed."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from stream_detector.inputs.messages.codecs import Codec, Sources
from stream_detector.inputs.messages.decoded import MAX_DEPTH, Reason, Refused
from stream_detector.inputs.messages.documents import as_decimal

SCHEMA_FORMAT = "serialized"
"""Asks the registry for a file descriptor in base64, instead of the text."""

# A registry has these built in, and does not list them among a schema's references.
_WELL_KNOWN = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
_STANDARD = {f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2" for name in _WELL_KNOWN.split()}
_STANDARD["confluent/type/decimal.proto"] = "confluent_kafka.schema_registry.confluent.type.decimal_pb2"
_DECIMAL = "confluent.type.Decimal"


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
    type_at = cache(partial(_type_at, pool, file))
    return lambda bodies: [_as_json(type_at, body) for body in bodies]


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


def _as_json(type_at: Callable[[tuple[int, ...]], Any], body: bytes) -> bytes:
    with suppress(Exception):  # as do damaged bytes
        indexes, start = _indexes(body)
        return msgspec.json.encode(_plain(type_at(tuple(indexes)).FromString(body[start:])))
    raise Refused(Reason.NOT_PROTOBUF, "Its bytes do not fit its schema. Check --schema-registry.")


def _plain(message: Any) -> Any:
    """As `json_format` would have it, which takes five times as long and spells a decimal in base64."""
    return _reader(message.DESCRIPTOR)(message)


@lru_cache(1000)
def _reader(kind: Any) -> Callable[[Any], Any]:
    if kind.full_name == "google.protobuf.Timestamp":
        return lambda time: time.ToDatetime(UTC)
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


def _indexes(body: bytes) -> tuple[list[int], int]:
    """Which of the schema's nested message types this is, and where its bytes start.

    The body begins with a count and so many indexes, as zigzag varints. A count of 0 stands for the first type.
    """
    numbers, number, shift = list[int](), 0, 0
    for at, byte in enumerate(body[: 2 * MAX_DEPTH], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers, number, shift = [*numbers, number >> 1], 0, 0
            if len(numbers) > numbers[0]:
                return numbers[1:] or [0], at
    raise ValueError("no indexes")
