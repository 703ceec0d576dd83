"""The steps that rewrite a Protobuf message whose fields are in the order of their numbers, as writers put them."""

from typing import Any

from stream_detector.inputs.messages.compiled.rewriter import (
    FAIL,
    LARGEST,
    Do,
    Step,
    Steps,
    add_time,
    choice,
    enclosed,
    member,
    varint,
    write,
)

TIMESTAMP, DECIMAL, WRAPPERS = (
    "google.protobuf.Timestamp",
    "confluent.type.Decimal",
    "google/protobuf/wrappers.proto",
)

_DEEPEST = 8
_LENGTH = Step(Do.VARINT, 0, LARGEST)
_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES = 0, 1, 2, 5
_SCALARS = {  # by the number of the type: how it is sent, and its steps
    1: (_EIGHT_BYTES, [Step(Do.DOUBLE)]),
    2: (_FOUR_BYTES, [Step(Do.FLOAT)]),
    3: (_VARINT, [Step(Do.VARINT, -LARGEST, LARGEST), Step(Do.DIGITS)]),  # int64
    4: (_VARINT, [Step(Do.VARINT, 0, LARGEST), Step(Do.DIGITS)]),  # uint64
    5: (_VARINT, [Step(Do.VARINT, -(2**31), 2**31 - 1), Step(Do.DIGITS)]),  # int32
    8: (_VARINT, choice([(b"\0", write(False)), (b"\1", write(True))])),
    9: (_DELIMITED, [_LENGTH, Step(Do.STRING)]),
    13: (_VARINT, [Step(Do.VARINT, 0, 2**32 - 1), Step(Do.DIGITS)]),  # uint32
    17: (_VARINT, [Step(Do.ZIGZAG, -(2**31), 2**31 - 1), Step(Do.DIGITS)]),  # sint32
    18: (_VARINT, [Step(Do.ZIGZAG, -LARGEST, LARGEST), Step(Do.DIGITS)]),  # sint64
}


def file_steps(file: Any) -> Steps:
    """For the types at the top of a file. A message starts with the index of its type."""
    kinds = enumerate(file.message_types_by_name.values())
    return choice(
        (b"\2" + varint(2 * index) if index else b"\0", _message(kind, ())) for index, kind in kinds
    )


def _message(kind: Any, outer: tuple[Any, ...]) -> Steps:
    if kind.full_name == TIMESTAMP:
        parts = (b"\x08", add_time(Do.VARINT, 1)), (b"\x10", add_time(Do.VARINT, 10**9, seconds=1))
        return [*choice(parts[:1], []), *choice(parts[1:], []), Step(Do.DATE)]
    if kind.file.name == WRAPPERS:
        return choice([_sent(kind.fields[0], outer)], write(kind.fields[0].default_value))
    if kind.full_name.startswith(("google.protobuf.", DECIMAL)) or kind in outer or len(outer) > _DEEPEST:
        return FAIL
    groups: dict[Any, list[Any]] = {}  # of which one field at most is set
    for field in sorted(kind.fields, key=lambda field: field.number):
        groups.setdefault(field.containing_oneof or field, []).append(field)
    return enclosed(b"{}", (_group(fields, (*outer, kind)) for fields in groups.values()))


def _group(fields: list[Any], outer: tuple[Any, ...]) -> Steps:
    cases, field = [_sent(field, outer) for field in fields], fields[0]
    if field.has_presence:
        return choice(
            ((tag, member(f.name, steps)) for f, (tag, steps) in zip(fields, cases, strict=True)), []
        )
    if not field.is_repeated:
        default = field.enum_type.values_by_number[0].name if field.enum_type else field.default_value
        return member(field.name, choice(cases, write(default)))
    (tag, item), is_map = cases[0], field.message_type and field.message_type.GetOptions().map_entry
    item = FAIL if is_map else member(None, item)
    items = [Step(Do.EXPECT, len(item) + 1, text=tag), *item, Step(Do.SKIP, -len(item) - 2)]
    return member(field.name, enclosed(b"{}" if is_map else b"[]", [items]))


def _sent(field: Any, outer: tuple[Any, ...]) -> tuple[bytes, Steps]:
    """The bytes that announce a field, and the steps for its value."""
    wire, steps = _SCALARS.get(field.type, (_DELIMITED, FAIL))
    if field.type == field.TYPE_MESSAGE:
        steps = [_LENGTH, Step(Do.ENTER), *_message(field.message_type, outer), Step(Do.LEAVE)]
    elif field.enum_type:
        values = field.enum_type.values_by_number.items()
        wire, steps = _VARINT, choice((varint(number % 2**64), write(value.name)) for number, value in values)
    return varint(field.number << 3 | wire), steps
