"""Takes the JSON objects out of a message, and names their fields by path."""

import json
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from stream_detector.errors import quoted
from stream_detector.inputs.messages.decoded import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_NAME_LENGTH,
    MAX_ROWS,
    Reason,
    Refused,
)

Document = bytes | Raw
"""The JSON text of one row."""

Path = tuple[str, ...]
Cell = str | int | float | bool | None | UnsetType
"""A field's value; UNSET where the message does not have the field."""

Fields = dict[Path, Cell]

ENVELOPE = frozenset({"schema", "payload"})


class _Wrapper(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Kafka Connect's envelope, or Telegraf's batch."""

    schema: Raw = Raw()
    payload: Raw = Raw()
    metrics: list[Raw] | UnsetType = UNSET


_WRAPPER = msgspec.json.Decoder(_Wrapper | list[Raw])
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_ANY = msgspec.json.Decoder()


def unwrap(message: Document, rows_from: str | None = None) -> list[Document]:
    """The rows of a message: itself, its payload, its metrics, or the elements of a list."""
    rows = _opened(message)
    if rows_from:
        rows = [row for outer in rows for row in _opened(_member(outer, rows_from))]
    if len(rows) > MAX_ROWS:
        raise Refused(Reason.TOO_LARGE, f"It holds more than {MAX_ROWS:,} rows. Send smaller batches.")
    if not rows:
        raise Refused(Reason.WRONG_SHAPE, "It is an empty list of rows.")
    return rows


def flatten(document: Document) -> Fields:
    """Every field that is not itself an object with fields. A list counts as null."""
    content = _parsed(_ANY, document)
    if not isinstance(content, dict):
        raise Refused(Reason.WRONG_SHAPE, f"Expected a JSON object, not {_start(document)}.")
    fields: Fields = {}
    _add_fields(content, (), MAX_NAME_LENGTH, fields)
    return fields


def dotted(path: Path) -> str:
    return ".".join(path)


def too_deep() -> Refused:
    return Refused(Reason.TOO_DEEP, f"It is nested more than {MAX_DEPTH} levels deep.")


def _opened(document: Document) -> list[Document]:
    wrapper = _parsed(_WRAPPER, document)
    if isinstance(wrapper, list):
        return wrapper
    if wrapper and wrapper.schema and wrapper.payload and wrapper.metrics is UNSET:
        return [wrapper.payload]
    if wrapper and wrapper.metrics is not UNSET and not (wrapper.schema or wrapper.payload):
        return list(wrapper.metrics)
    return [document]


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
        raise too_deep() from None


def _standard(document: Document) -> bytes:
    """Python and others write NaN and Infinity, which JSON lacks. These, and 1e999, become null."""
    data = bytes(document)
    try:
        return msgspec.json.encode(json.loads(data.decode("utf-8-sig")))
    except ValueError:
        fix = "For Avro, give --schema-registry." if data[:1] == b"\0" else "Expected a UTF-8 JSON object."
        raise Refused(Reason.NOT_JSON, f"{_start(data)} is not JSON. {fix}") from None


def _start(document: Document) -> str:
    return quoted(bytes(document)[:200].decode(errors="replace"), limit=60)


def _add_fields(members: dict[str, Any], parent: Path, room: int, fields: Fields) -> None:
    if len(parent) >= MAX_DEPTH:
        raise too_deep()
    if len(fields) + len(members) > MAX_FIELDS:
        raise Refused(Reason.TOO_LARGE, f"It has more than {MAX_FIELDS:,} fields.")
    if max(map(len, members), default=0) > room:
        raise Refused(Reason.TOO_LARGE, f"A field's name is longer than {MAX_NAME_LENGTH:,} characters.")
    for name, value in members.items():
        if type(value) not in (dict, list):
            fields[*parent, name] = value
        elif value and type(value) is dict:
            _add_fields(value, (*parent, name), room - len(name) - 1, fields)
        else:
            _check_depth(value, len(parent) + 1)
            fields[*parent, name] = None


def _check_depth(container: dict[str, Any] | list[Any], depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise too_deep()
    for value in container.values() if isinstance(container, dict) else container:
        if type(value) in (dict, list):
            _check_depth(value, depth + 1)
