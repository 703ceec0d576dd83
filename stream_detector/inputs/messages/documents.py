"""Takes the JSON objects out of a message, and names their fields by path."""

import json
import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from stream_detector.errors import quoted
from stream_detector.inputs.cells.names import fold
from stream_detector.inputs.messages import senml
from stream_detector.inputs.messages.decoded import MAX_DEPTH, MAX_FIELDS, MAX_NAME_LENGTH, Reason, Refused

Document = bytes | Raw
"""The JSON text of one object."""

Path = tuple[str, ...]
Cell = str | int | float | bool | None | UnsetType
"""A field's value; UNSET where the message does not have the field."""

Fields = dict[Path, Cell]
Lists = dict[Path, list[dict[str, Any]]]
"""The objects in each list that has some. An empty list or object is here too, as it is no cell."""

ENVELOPE = frozenset({"schema", "payload"})
_VALUE = re.compile(
    r"v|val|value|body|(as)?(double|float|int|integer|long|bool|boolean|number|numeric)(value)?"
)


class _Wrapper(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Kafka Connect's envelope, or a batch with nothing around it."""

    schema: Raw = Raw()
    payload: Raw = Raw()
    metrics: list[Raw] | UnsetType = UNSET


_WRAPPER = msgspec.json.Decoder(_Wrapper | list[Raw])
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_ANY = msgspec.json.Decoder()


def unwrap(message: Document, rows_from: str | None = None) -> tuple[list[Document], bool]:
    """The message itself, its payload, or the elements of its list; and whether they lay in a list."""
    wrapper, documents, listed = _parsed(_WRAPPER, message), [message], False
    if isinstance(wrapper, list):
        documents, listed = senml.resolved(wrapper), True
    elif wrapper and wrapper.schema and wrapper.payload and wrapper.metrics is UNSET:
        documents = [_with_decimals(wrapper) if b'Decimal"' in bytes(message) else wrapper.payload]
    elif wrapper and wrapper.metrics is not UNSET and not (wrapper.schema or wrapper.payload):
        documents, listed = wrapper.metrics, True
    if rows_from:
        return [inner for outer in documents for inner in unwrap(_member(outer, rows_from))[0]], True
    return documents, listed


def parse(document: Document) -> dict[str, Any]:
    if not isinstance(content := _parsed(_ANY, document), dict):
        raise Refused(Reason.WRONG_SHAPE, f"Expected a JSON object, not {_start(document)}.")
    return content


def flatten(members: dict[str, Any], parent: Path, fields: Fields, lists: Lists) -> None:
    """Add every field that is not itself an object with fields. A list of plain values counts as null."""
    if len(parent) >= MAX_DEPTH:
        raise _too_deep()
    if len(fields) + len(lists) + len(members) > MAX_FIELDS:
        raise Refused(Reason.TOO_LARGE, f"It has more than {MAX_FIELDS:,} fields.")
    if sum(map(len, parent)) + len(parent) + max(map(len, members), default=0) > MAX_NAME_LENGTH:
        raise Refused(Reason.TOO_LARGE, f"A field's name is longer than {MAX_NAME_LENGTH:,} characters.")
    for name, value in members.items():
        if type(value) not in (dict, list):
            fields[*parent, name] = value
        elif value and type(value) is dict:
            flatten(value, (*parent, name), fields, lists)
        elif (objects := _objects(value, len(parent) + 1)) or not value:
            lists[*parent, name] = objects
        else:
            fields[*parent, name] = None


def dotted(path: Path) -> str:
    return ".".join(path)


def loosely(*parts: str) -> str:
    """A name or a path, as columns are matched in files; besides, `motor_temp` is the same as `motor.temp`."""
    return fold("".join(parts)).replace(".", "")


def names_value(name: str) -> bool:
    """Whether a name, such as `value` or `v`, says no more than that its field is the reading."""
    return bool(_VALUE.fullmatch(fold(name)))


def wrappers(path: Path) -> list[Path]:
    """The path, and those of the objects that only wrap its reading with a unit, a time or a quality."""
    wrapped = path and (names_value(path[-1]) or path[-1] == "data")
    return [path, *wrappers(path[:-1])] if wrapped else [path]


def as_decimal(digits: bytes, scale: int) -> float:
    """As Kafka Connect and Confluent write one: an integer in two's complement, and its decimal places."""
    return float(f"{int.from_bytes(digits, signed=True)}e{-scale}")


def _objects(container: dict[str, Any] | list[Any], depth: int) -> list[dict[str, Any]]:
    """Those in a list, or in its lists. All within is checked for depth."""
    if depth >= MAX_DEPTH:
        raise _too_deep()
    found: list[dict[str, Any]] = []
    for value in container.values() if isinstance(container, dict) else container:
        if type(value) in (dict, list):
            inner = _objects(value, depth + 1)
            found += [value] if type(value) is dict else inner
    return found


def _with_decimals(envelope: _Wrapper) -> Document:
    """Connect writes a decimal as the base64 of its digits, and only the schema has its scale."""
    with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return msgspec.json.encode(_decimals(_ANY.decode(envelope.schema), _ANY.decode(envelope.payload)))
    return envelope.payload


def _decimals(schema: Any, value: Any) -> Any:
    if (schema.get("name") or "").endswith("Decimal") and isinstance(value, str | dict):
        parts = value if isinstance(value, dict) else schema["parameters"] | {"value": value}
        return as_decimal(b64decode(parts["value"]), int(parts["scale"]))
    if isinstance(value, dict):
        fields = {field["field"]: field for field in schema.get("fields", ())}
        return {name: _decimals(fields.get(name) or schema.get("values", {}), v) for name, v in value.items()}
    return [_decimals(schema.get("items", {}), v) for v in value] if isinstance(value, list) else value


def _member(document: Document, name: str) -> Document:
    for part in name.removeprefix(".").split("."):
        members = _parsed(_MEMBERS, document) or {}
        if part not in members:
            raise Refused(Reason.WRONG_SHAPE, f"It has no field {quoted(name)}, which --rows-from names.")
        document = members[part]
    return document


def _parsed(decoder: msgspec.json.Decoder[Any], document: Document) -> Any:
    """None if it is JSON of another type than the decoder's."""
    try:
        try:
            return decoder.decode(document)
        except ValueError as error:
            if isinstance(error, msgspec.ValidationError) and decoder is not _ANY:
                return None
            return decoder.decode(_standard(document))
    except msgspec.ValidationError:
        return None
    except RecursionError:
        raise _too_deep() from None


def _standard(document: Document) -> bytes:
    """Python and others write NaN and Infinity, which JSON lacks. These, and 1e999, become null."""
    data = bytes(document)
    try:
        return msgspec.json.encode(json.loads(data.decode("utf-8-sig")))
    except ValueError:
        framed = data[:1] == b"\0"
        fix = "For Avro or Protobuf, give --schema-registry." if framed else "Expected a UTF-8 JSON object."
        raise Refused(Reason.NOT_JSON, f"{_start(data)} is not JSON. {fix}") from None


def _start(document: Document) -> str:
    return quoted(bytes(document)[:200].decode(errors="replace"), limit=60)


def _too_deep() -> Refused:
    return Refused(Reason.TOO_DEEP, f"It is nested more than {MAX_DEPTH} levels deep.")
