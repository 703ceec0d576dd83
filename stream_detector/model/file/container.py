"""The envelope of model files and snapshots: a JSON header, plain arrays and a checksum. It holds no code.

8 bytes   the kind's signature
32 bytes  SHA-256 of all that follows
4 bytes   format version, little-endian
4 bytes   length of the header
header    JSON: {"content": ..., "arrays": [{"name", "dtype", "shape"}, ...]}
arrays    in that order, little-endian, C order
"""

import hashlib
import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import ValidationError

from stream_detector.errors import UserError, quoted

_SIGNED = 8 + 32
_SIZES = struct.Struct("<II")

Arrays = Mapping[str, NDArray[Any]]


class _Entry(msgspec.Struct):
    name: str
    dtype: Literal["<f4", "<f8", "<i2", "<i4", "<i8", "|i1", "|u1", "<u2", "<u4", "<u8", "|b1"]
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]


class _Header(msgspec.Struct):
    content: Any
    arrays: list[_Entry]


@dataclass(frozen=True)
class Format:
    """One kind of stored thing."""

    noun: str
    signature: bytes
    version: int

    def pack(self, content: Any, arrays: Arrays) -> bytes:
        entries = [{"name": n, "dtype": a.dtype.str, "shape": a.shape} for n, a in sorted(arrays.items())]
        header = msgspec.json.encode({"content": content, "arrays": entries})
        parts: list[Any] = [_SIZES.pack(self.version, len(header)), header]
        parts += [np.ascontiguousarray(array) for _, array in sorted(arrays.items())]
        checksum = hashlib.sha256()
        for part in parts:
            checksum.update(part)
        return b"".join([self.signature, checksum.digest(), *parts])

    def version_of(self, data: bytes) -> int:
        """Of data that has been opened."""
        return int(_SIZES.unpack_from(data, _SIGNED)[0])

    @contextmanager
    def opened(self, data: bytes, place: str) -> Iterator[tuple[Any, Arrays]]:
        """Yields the content and read-only arrays. A ValueError in the block also means a damaged file."""
        if not data.startswith(self.signature):
            raise UserError(f"{place} is not a stream-detector {self.noun}.")
        body = memoryview(data)[_SIGNED:]
        if len(body) < _SIZES.size or hashlib.sha256(body).digest() != data[8:_SIGNED]:
            raise UserError(
                f"{place} is a damaged {self.noun}: it was cut short or altered. Use a good copy."
            )
        version, length = _SIZES.unpack_from(body)
        if version > self.version:
            raise UserError(
                f"{place} is a {self.noun} of format {version}, and this release reads up to format "
                f"{self.version}. Upgrade stream-detector."
            )
        try:
            yield _split(body[_SIZES.size :], length)
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
            cause = str(error)
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise UserError(f"{place} is a damaged {self.noun}: {quoted(cause)}. Use a good copy.") from error


def _split(body: memoryview, at: int) -> tuple[Any, Arrays]:
    header, arrays = msgspec.json.decode(body[:at], type=_Header), {}
    for entry in header.arrays:
        arrays[entry.name] = np.frombuffer(body, entry.dtype, math.prod(entry.shape), at).reshape(entry.shape)
        at += arrays[entry.name].nbytes
    return header.content, arrays


def stored(arrays: Arrays, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A checked copy of one array. Compiled code trusts shapes, so every array it gets comes through here."""
    array = arrays.get(name)
    if array is None or array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is not a {np.dtype(dtype)} array of shape {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array.copy()


def by_owner(arrays: Arrays) -> defaultdict[str, dict[str, NDArray[Any]]]:
    """The arrays named "i/name" under "i", by their own names; and all others under the empty name."""
    owned: defaultdict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
    for name, array in arrays.items():
        owner, _, rest = name.partition("/")
        owned[owner if owner.isdecimal() else ""][rest if owner.isdecimal() else name] = array
    return owned
