"""The stream id that a message's key, or the front of a long tag, stands for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from stream_detector.inputs.messages.decoded import MAX_STREAM_LENGTH, Message, Refused
from stream_detector.inputs.messages.documents import ENVELOPE

if TYPE_CHECKING:
    from stream_detector.inputs.messages.codecs.registry import Registry

_LONGEST_WRAPPED = 16 * MAX_STREAM_LENGTH


def key_ids(messages: Sequence[Message], registry: "Registry | None") -> tuple[list[str], list[int]]:
    """Each key's id, empty without one; and which keys are records, as the primary key of a table's row is."""
    keys: list[Any] = list(map(type(messages[0]).key, messages)) if messages else []
    try:
        ids = list(map(str.strip, map(bytes.decode, keys)))
    except (TypeError, UnicodeDecodeError):  # other bytes are spelled out, so that keys stay distinct
        ids = [key.decode("utf-8", "backslashreplace").strip() if key else "" for key in keys]
    if not (registry or "{" in "".join(ids)):
        return ids, []
    keys = registry.framed(messages, "key", keys) if registry else keys
    special = {key: _unwrapped(key, registry) for key in set(keys) if key and (key[0] < 2 or b"{" in key)}
    records = []
    for index, key in enumerate(keys) if special else ():
        name, is_record = special.get(key, (None, False))
        ids[index] = ids[index] if name is None else name
        if is_record or ids[index].startswith("Struct{"):
            records.append(index)
    return ids, records


def _unwrapped(key: bytes, registry: "Registry | None") -> tuple[str | None, bool]:
    """The id in a key that has a schema or an envelope, or else None; and whether the key is a record."""
    if len(key) <= _LONGEST_WRAPPED and any(
        key[:5]
    ):  # zeros start a number in binary, as no schema has the id 0
        with suppress(Refused, ValueError, RecursionError):
            if decoded := registry and registry.as_json(key):
                return _spelled(content := msgspec.json.decode(decoded)), isinstance(content, dict)
            if key.startswith(b"{"):
                if (content := msgspec.json.decode(key)).keys() != ENVELOPE:
                    return None, True
                return _spelled(content["payload"]), isinstance(content["payload"], dict)
    return None, False


def names_machine(stream: str, machine: str) -> bool:
    """Whether a stream id such as `pump-1` is the machine `Line1.Pump1` of a long tag."""
    plain = [
        re.sub(r"[\W_]", "", name).casefold() for name in (stream, machine, re.split(r"[./\\:]", machine)[-1])
    ]
    return plain[0] in plain[1:]


def _spelled(content: Any) -> str:
    """A record's fields are joined, as those of --stream-from are."""
    parts = content.values() if isinstance(content, dict) else [] if content is None else [content]
    return "/".join(p.strip() if isinstance(p, str) else msgspec.json.encode(p).decode() for p in parts)
