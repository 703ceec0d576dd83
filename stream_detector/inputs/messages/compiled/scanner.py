"""Copies the values of JSON objects with known fields into a table.

Only brackets, names, nulls and ordinary numbers are read here. Every other value is collected as it is written,
repeats left out, for the JSON library to check and decode in one call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float64, Int32, Int64, UInt8
from stream_detector.inputs.messages.compiled.texts import (
    BINARY,
    PADDING,
    Texts,
    byte,
    copy,
    load,
    number_at,
    same,
)
from stream_detector.inputs.messages.decoded import MAX_ROWS
from stream_detector.inputs.messages.documents import Around
from stream_detector.model.jit import compiled, inlined

READING, OTHER, LABEL, OBJECT, LIST = range(5)
"""Kinds of field. A reading may be in quotes. A label's integers are collected, as a float would round them."""

ABSENT, NULL, NUMBER, FIRST_CELL = range(4)
"""A cell's code is one of the first three, or the place of a collected value."""

FIELD = np.dtype(
    [
        (name, np.int64)
        for name in (
            "name",  # where it starts among the names, quotes included
            "length",
            "kind",
            "column",
            "parent",
            "next",  # the field that usually follows it; after the last, the first
            "first",  # of its own fields
            "needed",  # 1 if an object without it is not taken
            "needs",  # how many of its own fields are needed
            "level",  # the lists around its value
            "seen",  # where the object that last had it starts
            "opened",  # where its present object starts
            "lacks",  # needed fields that this object has yet to show
            "row",  # the first of this object's rows
            "last",  # the code of its last collected value
        )
    ]
)
"""The document is field 0, and counts as a list of one object. From `seen` on, these are the state of a scan."""

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _SPACE = b'"\\,:{}[] '
_NULL, _NAN = int.from_bytes(b"null", "little"), int.from_bytes(b"NaN", "little")
_MOST_CELLS = 1 << 24
_RECENT_BITS = 13


class Scanned(NamedTuple):
    message: Int64  # (rows,)
    codes: Int32  # (rows, columns)
    numbers: Float64  # (rows, columns) NaN unless the code is NUMBER
    collected: UInt8  # the values, each followed by a comma
    bounds: Int64  # by code, where each starts; and the end of the last


def scan(
    texts: Texts, wanted: Bool, fields: NDArray[Any], names: UInt8, columns: int, around: Around
) -> Scanned:
    """A row is a `wanted` message, or an object of its innermost list. One that does not fit `fields` has none."""
    size, count, depth = len(texts.data), len(texts.bounds) - 1, int(fields[-1]["level"])
    rows = min(size // 3, _MOST_CELLS // columns) if depth or around.listed else count
    message, shape = np.empty(rows + 1, np.int64), (rows + 2, columns)
    codes, numbers = np.empty(shape, np.int32), np.empty(shape)
    collected, bounds = np.empty(size + 8, np.uint8), np.empty(size // 2 + FIRST_CELL, np.int64)
    recent = np.zeros(1 << _RECENT_BITS, np.int32)
    before, after = (np.frombuffer(text + PADDING, np.uint8)[: len(text)] for text in around[:2])
    given: Any = (
        *texts,
        wanted,
        fields.copy(),
        names,
        before,
        after,
        around.listed,
        message,
        codes,
        numbers,
        collected,
        bounds,
        recent,
    )
    rows, cells = _scan(*given)
    return Scanned(
        message[:rows], codes[:rows], numbers[:rows], collected[: bounds[cells]], bounds[: cells + 1]
    )


@compiled
def _scan(
    data: UInt8, starts: Int64, binary: bool, wanted: Bool, fields: NDArray[Any], names: UInt8, before: UInt8,
    after: UInt8, listed: bool, message: Int64, codes: Int32, numbers: Float64, collected: UInt8, bounds: Int64,
    recent: Int32,
) -> tuple[int, int]:  # fmt: skip
    """The values around a list wait in the table's last row, until their object ends and its rows are known."""
    row, cells, depth, spare = 0, FIRST_CELL, fields[-1].level, len(codes) - 1
    for code in range(FIRST_CELL + 1):
        bounds[code] = 0
    for index in range(len(starts) - 1):
        if not (wanted[index] and same(data, starts[index], before, 0, len(before))):
            continue
        at, end = _past_space(data, starts[index] + len(before)), starts[index + 1] - 1
        first_row, objects, node, done = row, 0, 0, False
        if depth:
            _clear(codes, numbers, spare)
        while True:  # `at` is on the value of the field `node`, or on an object in its list
            field, has_more = fields[node], False
            if field.kind >= OBJECT:
                objects += field.kind == LIST
                if byte(data, at) != _OPEN or objects > MAX_ROWS or row == len(message):
                    break
                if field.kind == LIST and field.level == depth:
                    _clear(codes, numbers, row)
                field.opened, field.lacks, field.row = at, field.needs, row
                at, parent, node = _past_space(data, at + 1), node, field.first
                has_more = byte(data, at) != _CLOSE
            else:
                stop, number, code = _plain_value(data, at, binary, field.kind)
                if code == ABSENT:
                    stop, code = _collect(data, at, end, field.last, collected, bounds, recent, cells)
                    if stop == at:
                        break
                    cells, field.last = max(cells, code + 1), code
                place = np.uint64(row if field.level == depth else spare), np.uint64(field.column)
                codes[place], numbers[place] = code, number
                at, parent, node = _past_space(data, stop), field.parent, field.next
                if byte(data, at) == _COMMA:
                    at, has_more = _past_space(data, at + 1), True

            has_next = False  # another object in the same list
            while not has_more and byte(data, at) == _CLOSE and not fields[parent].lacks:
                closed, at = fields[parent], _past_space(data, at + 1)
                if closed.kind == LIST:
                    if closed.level == depth:
                        message[row], row = index, row + 1
                    else:
                        _hand_down(fields, closed.level, codes, numbers, closed.row, row)
                    has_next = (parent > 0 or listed) and byte(data, at) == _COMMA
                    done = not (parent or has_next)
                    if done or byte(data, at) != _CLOSE_LIST:
                        break
                    at = _past_space(data, at + 1)
                parent, node = closed.parent, closed.next
                if byte(data, at) == _COMMA:
                    at, has_more = _past_space(data, at + 1), True
            if has_next:
                at, node = _past_space(data, at + 1), parent
                continue
            node = _named(data, at, fields, names, node) if has_more else -1
            if node < 0:
                break
            field, at = fields[node], _past_space(data, at + fields[node].length)
            if byte(data, at) != _COLON or field.seen == fields[parent].opened + 1:
                break
            field.seen, at = fields[parent].opened + 1, _past_space(data, at + 1)
            fields[parent].lacks -= field.needed
            if field.kind == LIST:
                if byte(data, at) != _OPEN_LIST:
                    break
                at = _past_space(data, at + 1)
        if not (done and at + len(after) == end and same(data, at, after, 0, len(after))):
            row = first_row
    return row, cells


@inlined
def _past_space(data: UInt8, at: int) -> int:
    while byte(data, at) <= _SPACE and byte(data, at) in (_SPACE, 9, 10, 13):
        at += 1
    return at


@inlined
def _clear(codes: Int32, numbers: Float64, row: int) -> None:
    for column in range(codes.shape[1]):
        codes[row, column], numbers[row, column] = ABSENT, math.nan


@inlined
def _hand_down(
    fields: NDArray[Any], level: int, codes: Int32, numbers: Float64, first: int, end: int
) -> None:
    """Moves the waiting values of an object at this level into its rows."""
    for field in fields:
        if field.level == level and field.kind < OBJECT:
            column = field.column
            for row in range(first, end):
                codes[row, column], numbers[row, column] = codes[-1, column], numbers[-1, column]
            codes[-1, column], numbers[-1, column] = ABSENT, math.nan


@inlined
def _named(data: UInt8, at: int, fields: NDArray[Any], names: UInt8, likeliest: int) -> int:
    """Which of an object's fields has the name at `at`, or -1."""
    node = likeliest
    while not same(data, at, names, fields[node].name, fields[node].length):
        node = fields[node].next
        if node == likeliest:
            return -1
    return node


@inlined
def _plain_value(data: UInt8, at: int, binary: bool, kind: int) -> tuple[int, float, int]:
    """The end of a number or a null, its value and its code; for anything else the code is ABSENT."""
    if binary and byte(data, at) == BINARY:
        number = load(data, at + 1, np.float64)
        return (at + 9, number, NUMBER) if math.isfinite(number) else (at + 9, math.nan, NULL)
    quoted = kind == READING and byte(data, at) == _QUOTE
    stop, number, integer = number_at(data, at + quoted)
    if quoted and (byte(data, stop) != _QUOTE or not number):  # "-0" and -0 differ
        return at, math.nan, ABSENT
    if not math.isnan(number) and not (integer and kind == LABEL):
        return stop + quoted, number, NUMBER
    start = load(data, at, np.uint32)
    if start == _NULL or start & 0xFFFFFF == _NAN:  # JSON has no NaN, but Python writes it
        return at + 3 + (start == _NULL), math.nan, NULL
    return at, math.nan, ABSENT


@inlined
def _collect(
    data: UInt8, at: int, end: int, last: int, collected: UInt8, bounds: Int64, recent: Int32, new: int
) -> tuple[int, int]:
    """The end of a value and its code: that of the field's `last` value, of a recent one, or the `new` one."""
    length = bounds[last + 1] - bounds[last] - 1
    enclosed = byte(data, at) in (_QUOTE, _OPEN, _OPEN_LIST)
    if enclosed and 0 < length <= end - at and same(data, at, collected, bounds[last], length):
        return at + length, last
    length = _value_end(data, at, end, enclosed) - at
    if not length:
        return at, ABSENT
    digest = np.uint64(0)
    for done in range(0, length, 8):
        word = load(data, at + done, np.uint64) << np.uint64(8 * max(done + 8 - length, 0))
        digest = (digest ^ word ^ digest >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    place = digest >> np.uint64(64 - _RECENT_BITS)
    code = recent[place]
    if bounds[code + 1] - bounds[code] - 1 != length or not same(data, at, collected, bounds[code], length):
        stop = copy(data, at, collected, bounds[new], length)
        collected[stop], bounds[new + 1], recent[place] = _COMMA, stop + 1, new
    return at + length, recent[place]


@inlined
def _value_end(data: UInt8, start: int, end: int, enclosed: bool) -> int:
    """`start` if a quote or a bracket is not closed."""
    at, depth = start, 0
    while at < end:
        mark = byte(data, at)
        if not enclosed and (mark <= _SPACE or mark in (_COMMA, _CLOSE, _QUOTE, _OPEN, _OPEN_LIST)):
            return at
        if mark == _QUOTE:
            at += 1
            while at < end and byte(data, at) != _QUOTE:
                at += 2 if byte(data, at) == _BACKSLASH else 1
        at += 1
        depth += (mark in (_OPEN, _OPEN_LIST)) - (mark in (_CLOSE, _CLOSE_LIST))
        if enclosed and not depth and at <= end:
            return at
    return start
