"""The stream id that a message's key, or the front of a long tag, stands for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from stream_detector.inputs.messages.decoded import MAX_STREAM_LENGTH, Message
from stream_detector.inputs.messages.documents import ENVELOPE

if TYPE_CHECKING:
    from stream_detector.inputs.messages.codecs.registry import Registry

_LONGEST_WRAPPED = 16 * MAX_STREAM_LENGTH


def key_ids(messages: Sequence[Message], registry: Registry | None) -> tuple[list[str], list[int]]:
    """Each key's id, empty without one; and which keys are records, as the primary key of a table's row is."""
    keys: list[Any] = [message.key() for message in messages]
    try:
        ids = list(map(str.strip, map(bytes.decode, keys)))
    except TypeError, UnicodeDecodeError:  # other bytes are spelled out, so that keys stay distinct
        ids = [key.decode("utf-8", "backslashreplace").strip() if key else "" for key in keys]
    braced = [index for index, name in enumerate(ids) if "{" in name] if "{" in "".join(ids) else []
    keys = (
        [key if len(key or b"") <= _LONGEST_WRAPPED else None for key in keys] if registry or braced else []
    )
    decoded: dict[int, Any] = registry.as_json(messages, "key", keys) if registry else {}
    records = [index for index in braced if ids[index].startswith("Struct{")]
    for index, text in ({index: keys[index] for index in braced} | decoded).items():
        with suppress(TypeError, ValueError, RecursionError):  # any other key stays as it is
            content = msgspec.json.decode(text)
            if index in decoded or (type(content) is dict and content.keys() == ENVELOPE):
                ids[index] = _spelled(content := content if index in decoded else content["payload"])
            records += [index] * isinstance(content, dict)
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
