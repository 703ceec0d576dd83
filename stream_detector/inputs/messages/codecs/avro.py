"""Avro through a Schema Registry. A record is rewritten as JSON, and from there read like any other."""

import io
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from fastavro.schema import SchemaParseException, UnknownType

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.messages.results import (
    MAX_DEPTH,
    Message,
    Reason,
    Refused,
    RegistryUnavailable,
)

ASK_AGAIN_SECONDS = 10.0
"""How long the registry is believed that it lacks a schema, which may be restored or still be on its way."""

_CLIENT = {"timeout": 5, "max.retries": 0}  # the caller retries, and meanwhile stays in its group
_NUMBER = re.compile(r"^(timeout|max\.retries|retries\.|cache\.)")
_SECRET = re.compile(r"pass|secret|token|user\.info|proxy")
_ID_BYTES = {b"\0": 5, b"\1": 17}  # a marker, then a number or a GUID
_SCHEMA_NOT_FOUND = 40403
_KNOWN_SCHEMAS = 1000
_JSON = object()
_WRITE = msgspec.json.Encoder(decimal_format="number").encode


class _Unusable(NamedTuple):
    reason: Reason
    detail: str
    until: float


class AvroReader:
    """Also takes the framing off JSON that was written with a JSON Schema, and passes plain JSON through."""

    def __init__(self, url: str, properties: Mapping[str, str]) -> None:
        self._url = url
        self._secrets = [text for key, text in properties.items() if text and _SECRET.search(key)]
        try:
            numbers = {key: float(text) for key, text in properties.items() if _NUMBER.search(key)}
            self._client = SchemaRegistryClient.new_client({**_CLIENT, **properties, **numbers, "url": url})
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"--registry: {self._redacted(error)}.") from None
        self._schemas: dict[bytes, Any] = {}

    def as_json(self, message: Message, value: bytes) -> bytes:
        frame, body = _framed(message, "__value_schema_id", value)
        if not frame:
            return value
        schema = self._schema(frame)
        return body if schema is _JSON else _WRITE(_record(body, schema))

    def key_content(self, messages: Sequence[Message], index: int, key: bytes) -> Any:
        """None for a key that is not Avro: a number in binary can look like it."""
        frame, body = _framed(messages[index], "__key_schema_id", key)
        if not frame or not any(frame):  # no schema has the id 0
            return None
        try:
            schema = self._schema(frame)
            return msgspec.json.decode(body) if schema is _JSON else _record(body, schema)
        except (Refused, ValueError, RecursionError):
            return None

    def _schema(self, frame: bytes) -> Any:
        schema = self._schemas.get(frame)
        if schema is None or (isinstance(schema, _Unusable) and time.monotonic() > schema.until):
            if len(self._schemas) >= _KNOWN_SCHEMAS:
                del self._schemas[next(iter(self._schemas))]
            try:
                schema = self._fetch(frame)
            except Refused as refusal:
                schema = _Unusable(refusal.reason, refusal.detail, time.monotonic() + ASK_AGAIN_SECONDS)
            self._schemas[frame] = schema
        if isinstance(schema, _Unusable):
            raise Refused(schema.reason, schema.detail)
        return schema

    def _fetch(self, frame: bytes) -> Any:
        """Only the registry's own word that it has no such schema is held against a message."""
        name = int.from_bytes(frame[1:]) if frame[0] == 0 else str(UUID(bytes=frame[1:]))
        try:
            if isinstance(name, int):
                schema = self._client.get_schema(name) if name < 2**31 else None
            else:
                schema = self._client.get_schema_by_guid(name)
            texts = self._with_references(schema, set()) if schema else []
        except SchemaRegistryError as error:
            if error.error_code != _SCHEMA_NOT_FOUND:
                raise self._unavailable(f"HTTP status {error.http_status_code}") from None
            schema = None
        except Exception as error:  # whatever its HTTP and login libraries raise
            raise self._unavailable(self._redacted(error) or type(error).__name__) from None
        if schema is None:
            detail = f"The Schema Registry has no schema {name}. Check --schema-registry."
            raise Refused(Reason.UNKNOWN_SCHEMA, detail)
        if schema.schema_type == "JSON":
            return _JSON
        if schema.schema_type not in (None, "AVRO"):
            raise Refused(
                Reason.NOT_AVRO, f"Its schema, {name}, is {quoted(schema.schema_type)}. Send Avro or JSON."
            )
        return _parsed(name, texts)

    def _with_references(self, schema: Schema, seen: set[tuple[str, int]]) -> list[str]:
        """The schemas that one refers to, each before its users, and then itself."""
        texts = []
        for reference in schema.references or ():
            if (key := (reference.subject or "", reference.version or 0)) not in seen:
                seen.add(key)
                texts += self._with_references(self._client.get_version(*key, deleted=True).schema, seen)
        return [*texts, schema.schema_str or ""]

    def _unavailable(self, cause: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"The Schema Registry at {quoted(self._url)} gave no schema ({cause}). "
            "Check that it is up, and check --schema-registry and --registry."
        )

    def _redacted(self, error: Exception) -> str:
        text = str(error)
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split()).rstrip(".")


def _framed(message: Message, header: str, data: bytes) -> tuple[bytes, bytes]:
    """The schema's id, from a header or the front of the data, and the rest. Plain JSON has no id."""
    for name, frame in message.headers() or ():
        if name == header and frame and len(frame) == _ID_BYTES.get(frame[:1]):
            return frame, data
    size = _ID_BYTES.get(data[:1], 0)
    return (data[:size], data[size:]) if len(data) >= size else (b"", data)


def _parsed(name: int | str, texts: list[str]) -> Any:
    named: dict[str, Any] = {}
    try:
        for text in texts:
            schema = fastavro.parse_schema(json.loads(text), named)
    except (
        SchemaParseException,
        UnknownType,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
    ):
        raise Refused(Reason.NOT_AVRO, f"Its schema, {name}, is not valid Avro.") from None
    _takes_bytes(schema, named, 0, {})
    return schema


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


def _record(body: bytes, schema: Any) -> Any:
    stream = io.BytesIO(body)
    try:
        record = fastavro.schemaless_reader(stream, schema)
    except Exception:  # damaged bytes raise many kinds
        record = stream = None  # type: ignore[assignment]
    if stream is None or stream.tell() != len(body):
        raise Refused(Reason.NOT_AVRO, "Its bytes do not fit its schema. Check --schema-registry.")
    return record
