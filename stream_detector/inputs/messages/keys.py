"""The stream id that a message's key stands for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from stream_detector.inputs.messages.decoded import MAX_STREAM_LENGTH, Message, Refused

if TYPE_CHECKING:
    from stream_detector.inputs.messages.codecs.registry import Registry

_LONGEST_WRAPPED = 16 * MAX_STREAM_LENGTH


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: Any
    payload: Any


_ENVELOPE = msgspec.json.Decoder(_Envelope)


def stream_ids(messages: Sequence[Message], registry: "Registry | None") -> list[str]:
    """Empty where a message has no key. Bytes that are not UTF-8 are spelled out, so that keys stay distinct."""
    keys = [message.key() for message in messages]
    try:
        ids = list(map(str.strip, map(bytes.decode, keys)))  # type: ignore[arg-type]
    except (TypeError, UnicodeDecodeError):
        ids = [key.decode("utf-8", "backslashreplace").strip() if key else "" for key in keys]
    if registry or "{" in "".join(ids):
        for index, key in enumerate(keys):
            if key and len(key) <= _LONGEST_WRAPPED:
                with suppress(Refused, ValueError, RecursionError):  # any other key stays as it is
                    decoded = registry.as_json(messages[index], "key", key) if registry else None
                    content = msgspec.json.decode(decoded) if decoded else _ENVELOPE.decode(key).payload
                    ids[index] = ids[index] if content is None else _spelled(content)
    return ids


def _spelled(content: Any) -> str:
    """A record's fields are joined, as those of --stream-from are."""
    parts = content.values() if isinstance(content, dict) else [content]
    return "/".join(
        part.strip() if isinstance(part, str) else msgspec.json.encode(part).decode() for part in parts
    )
