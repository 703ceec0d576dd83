"""Finds the codec for each message's schema in a Schema Registry."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.messages.codecs import CODECS, Codec, Sources, Table
from stream_detector.inputs.messages.decoded import Message, Reason, Refused, RegistryUnavailable

ASK_AGAIN_SECONDS = 10.0
"""How long the registry is believed that it lacks a schema, which may be restored or still be on its way."""

_CLIENT = {"timeout": 5, "max.retries": 0}  # the caller retries, and meanwhile stays in its group
_NUMBER = re.compile(r"^(timeout|max\.retries|retries\.|cache\.)")
_SECRET = re.compile(r"pass|secret|token|user\.info|proxy")
_ID_BYTES = {0: 5, 1: 17}  # a marker, then a number or a GUID
_SCHEMA_NOT_FOUND = 40403
_NO_SUCH_CALL = (400, 404, 405, 501)
_LAST_ID = 2**31 - 1
_KNOWN_SCHEMAS = 1000


class Registry:
    def __init__(self, url: str, properties: Mapping[str, str]) -> None:
        self._url = url
        self._secrets = [text for key, text in properties.items() if text and _SECRET.search(key)]
        try:
            numbers = {key: float(text) for key, text in properties.items() if _NUMBER.search(key)}
            self._client = SchemaRegistryClient.new_client({**_CLIENT, **properties, **numbers, "url": url})
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"--registry: {self._redacted(error)}.") from None
        self._codecs: dict[bytes, tuple[Codec | Refused, float]] = {}  # by id, with the time of asking

    def as_json(
        self, messages: Sequence[Message], part: str, contents: Sequence[Any],
        take: Callable[[Table, list[int]], list[int]] = lambda _, indexes: list(range(len(indexes))),
    ) -> dict[int, bytes | Refused | None]:  # fmt: skip
        """By index, those of the messages' keys or values, as `part` says, that name a schema.

        `take` is offered each table with its rows' indexes, and returns the rows that it leaves. The others are None.
        """
        bodies: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        for index, (message, data) in enumerate(zip(messages, contents, strict=True)):
            if data is not None and (headers := message.headers()):
                data = _id_in(headers, part) + data  # Protobuf's indexes follow the id
            if data and (size := _ID_BYTES.get(data[0])) and len(data) >= size:
                bodies[data[:size]][index] = data[size:]
        found: dict[int, bytes | Refused | None] = {}
        for frame, own in bodies.items():
            if part == "key" and not any(frame):  # a key may be a number in binary, and no id is 0
                continue
            read, indexes = _each(self._codec(frame), list(own.values())), list(own)
            if isinstance(read, Table):
                found |= dict.fromkeys(own)
                left = take(read, indexes)
                read, indexes = read.as_json(left) if left else [], [indexes[row] for row in left]
            found.update(zip(indexes, read, strict=True))
        return found

    def _codec(self, frame: bytes) -> Codec | Refused:
        codec, asked = self._codecs.get(frame, (None, 0.0))
        if codec is None or (isinstance(codec, Refused) and time.monotonic() > asked + ASK_AGAIN_SECONDS):
            if len(self._codecs) >= _KNOWN_SCHEMAS:
                del self._codecs[next(iter(self._codecs))]
            try:
                codec = self._fetch(frame)
            except Refused as refusal:
                codec = refusal
            self._codecs[frame] = codec, time.monotonic()
        return codec

    def _fetch(self, frame: bytes) -> Codec:
        name = int.from_bytes(frame[1:]) if frame[0] == 0 else str(UUID(bytes=frame[1:]))
        kind, sources = self._ask(name, None)
        if kind not in CODECS:
            raise Refused(Reason.NOT_AVRO, f"Its schema, {name}, is {quoted(kind)}, which is not read.")
        try:
            module = import_module(f"{__package__}.{CODECS[kind]}")
        except ModuleNotFoundError:
            raise Refused(Reason.UNKNOWN_SCHEMA, f"Install the {CODECS[kind]} extra to read it.") from None
        form = getattr(module, "SCHEMA_FORMAT", None)
        codec: Codec = module.codec(self._ask(name, form)[1] if form else sources)
        return codec

    def _ask(self, name: int | str, form: str | None) -> tuple[str, Sources]:
        """A schema's type and texts. Only a registry that is seen to work can have a message refused."""
        client = self._client
        try:
            client.clear_caches()  # type: ignore[no-untyped-call]  # they do not tell forms apart
            get: Any = client.get_schema if isinstance(name, int) else client.get_schema_by_guid
            if isinstance(name, str) or name <= _LAST_ID:
                schema = get(name, fmt=form)
                return schema.schema_type or "AVRO", self._sources("", schema, form, set())
        except SchemaRegistryError as error:
            if isinstance(name, str) and error.http_status_code in _NO_SUCH_CALL:
                # Many registries know no GUIDs. This one works if it answers for a number.
                with suppress(Refused):
                    self._ask(_LAST_ID, None)
            elif error.error_code != _SCHEMA_NOT_FOUND:
                raise self._unavailable(f"HTTP status {error.http_status_code}") from None
        except Exception as error:  # whatever its HTTP and login libraries raise
            raise self._unavailable(self._redacted(error) or type(error).__name__) from None
        raise Refused(
            Reason.UNKNOWN_SCHEMA, f"The Schema Registry has no schema {name}. Check --schema-registry."
        )

    def _sources(self, name: str, schema: Schema, form: str | None, seen: set[str | None]) -> Sources:
        sources: Sources = {}
        for other in schema.references or ():
            if other.name not in seen:
                seen.add(other.name)
                version = self._client.get_version(other.subject or "", other.version or 0, True, form)
                sources |= self._sources(other.name or "", version.schema, form, seen)
        return sources | {name: schema.schema_str or ""}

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


def _each(codec: Codec | Refused, bodies: list[bytes]) -> Any:
    """What the codec gives, or a refusal, for each. All at once; or one by one, if some are unfit."""
    if isinstance(codec, Refused):
        return [codec] * len(bodies)
    try:
        return codec(bodies)
    except Refused as refusal:
        return [_each(codec, [body])[0] for body in bodies] if len(bodies) > 1 else [refusal]


def _id_in(headers: Any, part: str) -> bytes:
    """A schema's id, if it is in a header and not at the front of the data."""
    ids = [frame for name, frame in headers if name == f"__{part}_schema_id" and frame]
    return next((frame for frame in reversed(ids) if len(frame) >= _ID_BYTES.get(frame[0], math.inf)), b"")
