"""The stream id that a message's key stands for."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stream_detector.inputs.messages.results import MAX_STREAM_LENGTH

_LONGEST_WRAPPED = 16 * MAX_STREAM_LENGTH


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: Any
    payload: Any


_ENVELOPE = msgspec.json.Decoder(_Envelope)

KeyReader = Callable[[int, bytes], Any]
"""Gives the content of a key in Avro, and None for any other, from its message's index and its bytes."""


def stream_ids(keys: Sequence[bytes | None], avro: KeyReader | None) -> list[str]:
    """Empty where a message has no key. Bytes that are not UTF-8 are spelled out, so that keys stay distinct."""
    try:
        ids = list(map(str.strip, map(bytes.decode, keys)))  # type: ignore[arg-type]
    except (TypeError, UnicodeDecodeError):
        ids = [key.decode("utf-8", "backslashreplace").strip() if key else "" for key in keys]
    if avro or "{" in "".join(ids):
        for index, key in enumerate(keys):
            if key and len(key) <= _LONGEST_WRAPPED:
                content = avro(index, key) if avro else None
                if content is None and key.startswith(b"{"):
                    with suppress(ValueError, RecursionError):
                        content = _ENVELOPE.decode(key).payload
                if content is not None:
                    ids[index] = _spelled(content)
    return ids


def _spelled(content: Any) -> str:
    """A record's fields are joined, as those of --stream-from are."""
    parts = content.values() if isinstance(content, dict) else [content]
    return "/".join(
        part.strip() if isinstance(part, str) else msgspec.json.encode(part).decode() for part in parts
    )
