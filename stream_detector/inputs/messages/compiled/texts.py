"""Many messages in one array, and how compiled code reads bytes and numbers from it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba.core import types

from stream_detector.arrays import Int64, UInt8
from stream_detector.model.jit import inlined
from stream_detector.model.network.vector import intrinsic

PADDING = bytes(32)
"""Follows every array of bytes, as they are read and written eight at a time."""

BINARY = 1
"""In JSON that was rewritten from Avro or Protobuf, this byte and the eight after it are a float."""

_POWERS = 10.0 ** np.arange(23)  # all that a float holds exactly
_TENS = 10 ** np.arange(19)
_TOO_LONG = 10**18
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


class Texts(NamedTuple):
    data: UInt8  # each text is followed by a zero, which ends any JSON value
    bounds: Int64  # (texts + 1,) where each starts
    binary: bool = False  # whether they may hold BINARY floats

    @classmethod
    def of(cls, texts: Sequence[Any]) -> Self:
        bounds = np.arange(len(texts) + 1)
        bounds[1:] += np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
        return cls(np.frombuffer(b"\0".join([*texts, PADDING]), np.uint8), bounds)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(kind).as_pointer())


@intrinsic
def load(_: Any, data: Any, at: Any, kind: Any) -> Any:
    """A number of this numpy type from any place in an array of bytes."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, kind.instance_type), align=1)

    return kind.instance_type(data, types.intp, kind), code


@intrinsic
def store(_: Any, data: Any, at: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, number), align=1)

    return types.none(data, types.intp, number), code


@intrinsic
def _trailing_zeros(_: Any, bits: Any) -> Any:
    return types.int64(bits), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(0))


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return a(a, b, c), lambda _, builder, __, given: builder.fma(*given)


@inlined
def byte(data: UInt8, at: int) -> int:
    return np.int64(load(data, at, np.uint8))  # type: ignore[return-value]


@inlined
def same(data: UInt8, at: int, other: UInt8, start: int, length: int) -> bool:
    """Whether the two arrays have the same `length` bytes, from `at` and from `start`."""
    for done in range(0, length, 8):
        differing = load(data, at + done, np.uint64) ^ load(other, start + done, np.uint64)
        if differing:
            return bool(done + (_trailing_zeros(differing) >> 3) >= length)
    return True


@inlined
def copy(data: UInt8, at: int, out: UInt8, to: int, length: int) -> int:
    """Returns the end of the copy. Up to seven bytes past it are overwritten too."""
    for done in range(0, length, 8):
        store(out, to + done, load(data, at + done, np.uint64))
    return to + length


@inlined
def _digits(data: UInt8, at: int, value: int) -> tuple[int, int]:
    """The end of a run of digits, and `value` with them appended. Eight are converted at once."""
    u, count = np.uint64, 8
    while count == 8:
        word = load(data, at, np.uint64) ^ u(0x3030303030303030)
        count = _trailing_zeros((word + u(0x7676767676767676) | word) & u(0x8080808080808080)) >> 3
        word = word << u(32 - 4 * count) << u(32 - 4 * count)
        word = word * u(10) + (word >> u(8)) & u(0x00FF00FF00FF00FF)
        word = word * u(100) + (word >> u(16)) & u(0x0000FFFF0000FFFF)
        word = word * u(10000) + (word >> u(32)) & u(0xFFFFFFFF)
        value = value * _TENS[count] + np.int64(word) if value < _TENS[18 - count] else _TOO_LONG
        at += count
    return at, value


@inlined
def number_at(data: UInt8, at: int) -> tuple[int, float, bool]:
    """The end of a JSON number, the nearest float, and whether it is written as an integer.

    The float is NaN if there is no number, or if it has too many digits or too large a power to be sure of.
    """
    negative = byte(data, at) == _MINUS
    start = at + negative
    point, digits = _digits(data, start, 0)
    valid, at, power = point == start + 1 or (point > start and byte(data, start) != _ZERO), point, 0
    if byte(data, at) == _POINT:
        at, digits = _digits(data, at + 1, digits)
        valid, power = valid and at > point + 1, point + 1 - at
    if byte(data, at) | 32 == _E:
        sign = byte(data, at + 1)
        start = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        at, exponent = _digits(data, start, 0)
        valid, power = valid and at > start, power + (-exponent if sign == _MINUS else exponent)
    if not valid or digits == _TOO_LONG or not -len(_POWERS) < power <= 0:
        return at, math.nan, False
    value = digits / _POWERS[-power]
    if digits > 2**53:  # it was rounded twice, so add the remainder, unless that is too close to call
        rest = (_fused(-value, _POWERS[-power], float(digits)) + (digits - int(float(digits)))) / _POWERS[
            -power
        ]
        value = value + rest if value + rest * 1.000001 == value + rest * 0.999999 else math.nan
    return at, -value if negative and (digits or at > point) else value, at == point
