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
    keys, records = [message.key() for message in messages], []
    try:
        ids = list(map(str.strip, map(bytes.decode, keys)))  # type: ignore[arg-type]
    except (TypeError, UnicodeDecodeError):  # other bytes are spelled out, so that keys stay distinct
        ids = [key.decode("utf-8", "backslashreplace").strip() if key else "" for key in keys]
    for index, key in enumerate(keys) if registry or "{" in "".join(ids) else ():
        content: Any = None
        if key and len(key) <= _LONGEST_WRAPPED:
            with suppress(Refused, ValueError, RecursionError):  # any other key stays as it is
                if decoded := registry and registry.as_json(messages[index], "key", key):
                    ids[index] = _spelled(content := msgspec.json.decode(decoded))
                elif key.startswith(b"{") and (content := msgspec.json.decode(key)).keys() == ENVELOPE:
                    ids[index] = _spelled(content := content["payload"])
        if isinstance(content, dict) or ids[index].startswith("Struct{"):
            records.append(index)
    return ids, records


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
