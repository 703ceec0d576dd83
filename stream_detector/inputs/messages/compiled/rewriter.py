"""Rewrites Avro or Protobuf as JSON, by steps that a codec derives from a schema.

A message that the steps do not fit, such as one with a field of a rare type, is left to the codec's library.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from stream_detector.arrays import Int64, UInt8
from stream_detector.inputs.messages.compiled.texts import (
    BINARY,
    PADDING,
    Texts,
    byte,
    copy,
    load,
    same,
    store,
)
from stream_detector.inputs.messages.decoded import MAX_DEPTH
from stream_detector.model.jit import compiled, inlined

MAX_STEPS = 100_000
_MOST_BYTES = 1 << 27
_ROOM = 64  # more than a step writes, its text aside
_LAST_SECOND = 253_402_300_799  # of the year 9999
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _ZERO = b'"\\,-0'
_DATE = np.frombuffer(b'"0000-00-00T00:00:00.000000Z' + PADDING, np.uint8)


class Do(IntEnum):
    WRITE = 0  # the text
    EXPECT = 1  # read the text if it comes next, and otherwise skip `a` steps
    SKIP = 2  # `a` steps
    DOUBLE = 3
    FLOAT = 4
    VARINT = 5  # read a number, which must lie from `a` to `b`
    ZIGZAG = 6  # the same, with its sign in the lowest bit
    DIGITS = 7  # write that number
    STRING = 8  # copy that many bytes
    ADD_TIME = 9  # add that number, times `a` and over `b`, to the microseconds
    DATE = 10  # write the microseconds, and set them to 0
    ENTER = 11  # a part of that many bytes
    LEAVE = 12  # it, at its end
    COUNT = 13  # that many items
    NEXT = 14  # skip `a` steps if any are left
    CLOSE = 15  # write the text, in place of a comma if that came last
    FAIL = 16


class Step(NamedTuple):
    do: Do
    a: int = 0
    b: int = 0
    text: bytes = b""


Steps = list[Step]
FAIL = [Step(Do.FAIL)]
LARGEST = 2**63 - 1


def write(value: object) -> Steps:
    return [Step(Do.WRITE, text=msgspec.json.encode(value))]


def member(name: str | None, value: Steps) -> Steps:
    """Of an object; or, without a name, of a list."""
    key = [] if name is None else [Step(Do.WRITE, text=msgspec.json.encode(name) + b":")]
    return [*key, *value, Step(Do.WRITE, text=b",")]


def enclosed(brackets: bytes, members: Iterable[Steps]) -> Steps:
    steps = [Step(Do.WRITE, text=brackets[:1])]
    for each in members:
        steps += each
        if len(steps) > MAX_STEPS:
            raise OverflowError("the schema is too large to compile")
    return [*steps, Step(Do.CLOSE, text=brackets[1:])]


def choice(cases: Iterable[tuple[bytes, Steps]], otherwise: Steps = FAIL) -> Steps:
    """The first case whose bytes come next."""
    steps, cases = list[Step](), list(cases)
    rest = sum(len(case) + 2 for _, case in cases) + len(otherwise)
    for text, case in cases:
        rest -= len(case) + 2
        steps += [Step(Do.EXPECT, len(case) + 1, text=text), *case, Step(Do.SKIP, rest)]
    return steps + otherwise


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def add_time(read: Do, per_second: int, seconds: int = _LAST_SECOND) -> Steps:
    """Of a number that counts up to so many seconds."""
    return [
        Step(read, 0, seconds * per_second - 1),
        Step(Do.ADD_TIME, max(10**6 // per_second, 1), max(per_second // 10**6, 1)),
    ]


class Rewriter:
    def __init__(self, steps: Steps) -> None:
        lengths = np.array([len(step.text) for step in steps])
        self._steps = np.column_stack([[step[:3] for step in steps], lengths.cumsum() - lengths, lengths])
        self._texts = np.frombuffer(b"".join(step.text for step in steps) + PADDING, np.uint8)

    def __call__(self, messages: Texts) -> Texts:
        """The text is empty for each message that does not fit."""
        count, bounds = len(messages.bounds), np.zeros_like(messages.bounds)
        size = min(32 * len(messages.data) + count * len(self._texts), _MOST_BYTES)
        out, stack = np.empty(size + count + _ROOM, np.uint8), np.empty(2 * MAX_DEPTH, np.int64)
        _rewrite(messages.data, messages.bounds, self._steps, self._texts, out[:size], bounds, stack)
        out[bounds[-1] : bounds[-1] + len(PADDING)] = 0
        text = out[: bounds[-1] + len(PADDING)]
        text.flags.writeable = False  # as other texts are, so that the scanner is compiled once
        return Texts(text, bounds, binary=True)


@compiled
def _rewrite(
    data: UInt8, starts: Int64, steps: Int64, texts: UInt8, out: UInt8, bounds: Int64, stack: Int64
) -> None:
    """Past `out` there is room for each message's final zero. `stack` holds the ends of outer parts, and counts."""
    for index in range(len(starts) - 1):
        at, end, to = starts[index], starts[index + 1] - 1, bounds[index]
        step = depth = number = ticks = 0
        while step < len(steps):
            now = np.uint64(step)
            do, a, text, length = steps[now, 0], steps[now, 1], steps[now, 3], steps[now, 4]
            if at > end or to + length + _ROOM > len(out):
                break
            if do == Do.WRITE:
                to = copy(texts, text, out, to, length)
            elif do == Do.EXPECT:
                if at + length <= end and same(data, at, texts, text, length):
                    at += length
                else:
                    step += a
            elif do == Do.SKIP:
                step += a
            elif do <= Do.FLOAT:
                store(out, to, np.uint8(BINARY))
                store(
                    out, to + 1, load(data, at, np.float64) if do == Do.DOUBLE else load(data, at, np.float32)
                )
                at, to = at + (8 if do == Do.DOUBLE else 4), to + 9
            elif do <= Do.ZIGZAG:
                at, number = _varint(data, at, do == Do.ZIGZAG)
                if at < 0 or not a <= number <= steps[now, 2]:
                    break
            elif do == Do.DIGITS:
                to = _write_integer(out, to, number)
            elif do == Do.STRING:
                if number > end - at or to + 2 * number + _ROOM > len(out):
                    break
                at, to = at + number, _write_string(out, to, data[at : at + number])
            elif do == Do.ADD_TIME:
                ticks += number * a // steps[now, 2]
            elif do == Do.DATE:
                to, ticks = _write_date(out, to, ticks), 0
            elif do == Do.ENTER and number <= end - at:
                stack[depth], end, depth = end, at + number, depth + 1
            elif do == Do.LEAVE and at == end:
                end, depth = stack[depth - 1], depth - 1
            elif do == Do.COUNT:
                stack[depth], depth = number, depth + 1
            elif do == Do.NEXT:
                stack[depth - 1] -= 1
                step, depth = (step + a, depth) if stack[depth - 1] else (step, depth - 1)
            elif do == Do.CLOSE:
                to = copy(texts, text, out, to - (byte(out, to - 1) == _COMMA), length)
            else:
                break
            step += 1
        to = to if step == len(steps) and at == end else bounds[index]
        store(out, to, np.uint8(0))
        bounds[index + 1] = to + 1


@inlined
def _varint(data: UInt8, at: int, zigzag: bool) -> tuple[int, int]:
    """Its end, or -1 if it has more than 64 bits; and its value."""
    bits, one = np.uint64(0), np.uint64(1)
    for place in range(10):
        part = byte(data, at + place)
        bits |= np.uint64(part & 0x7F) << np.uint64(7 * place)
        if part < (0x80 if place < 9 else 2):
            return at + place + 1, int(
                np.int64(bits >> one) ^ -np.int64(bits & one) if zigzag else np.int64(bits)
            )
    return -1, 0


@inlined
def _write_digits(out: UInt8, end: int, number: int) -> None:
    while number:
        end -= 1
        out[end], number = _ZERO + number % 10, number // 10


@inlined
def _write_integer(out: UInt8, to: int, number: int) -> int:
    out[to], end, rest = _MINUS if number < 0 else _ZERO, to + (number <= 0), abs(number)
    while rest:
        end, rest = end + 1, rest // 10
    _write_digits(out, end, abs(number))
    return end


@inlined
def _write_string(out: UInt8, to: int, text: UInt8) -> int:
    """A control character stays as it is, which is not JSON, and so leaves the message to the library."""
    out[to] = _QUOTE
    for mark in text:
        if mark in (_QUOTE, _BACKSLASH):
            out[to + 1], to = _BACKSLASH, to + 1
        out[to + 1], to = mark, to + 1
    out[to + 1] = _QUOTE
    return to + 2


@inlined
def _write_date(out: UInt8, to: int, ticks: int) -> int:
    """As the JSON library writes a time in UTC. Years are counted from March here, so that a leap day comes last."""
    seconds, fraction = divmod(ticks, 10**6)
    era, day = divmod(seconds // 86400 + 719_468, 146_097)  # of 400 years
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    copy(_DATE, 0, out, to, len(_DATE) - len(PADDING))
    _write_digits(out, to + 5, 400 * era + year + (month >= 10))
    _write_digits(out, to + 8, (month + 2) % 12 + 1)
    _write_digits(out, to + 11, day - (153 * month + 2) // 5 + 1)
    _write_digits(out, to + 14, seconds // 3600 % 24)
    _write_digits(out, to + 17, seconds // 60 % 60)
    _write_digits(out, to + 20, seconds % 60)
    _write_digits(out, to + 27, fraction)
    to += 27 if fraction else 20
    out[to], out[to + 1] = _DATE[27], _QUOTE
    return to + 2
