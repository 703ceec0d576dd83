"""Compiled code reads a message exactly as the general path does, or leaves it to that."""

import json
import math
import random
import struct

import pytest

from stream_detector.inputs.messages import Decoder, row_reader
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import (
    GATEWAYS,
    PARTITION,
    SHAPES,
    as_bytes,
    damaged,
    messages_of,
    outcome,
    schema_of,
)

T = 1_772_348_400
CELLS = [
    1.5,
    0,
    7,
    T,
    T + 0.5,
    None,
    True,
    False,
    "Bad",
    "a",
    "x.b",
    "other",
    "2026-03-01T07:00:00Z",
    [],
    {},
    [1],
]
CELLS += [[{"a": 1, "b": 2}], [{"id": "a", "v": 2}], {"x": 1}, 2**31, 'é"\\']


def slow_rows(messages, schema, **settings):
    """How many rows are read field by field, once the first hundred messages have been seen."""
    seen = []
    decoder = Decoder(schema, MessageFormat(**settings), lambda *_: seen.append)
    decoder.decode(PARTITION, messages[:100])
    seen.clear()
    assert not decoder.decode(PARTITION, messages[100:]).rejects
    return len(seen)


def rows(rng, count):
    return [
        (f"m{i % 3}", T + i, {s: rng.choice([None, 1, 2.5, rng.random()]) for s in "abc"})
        for i in range(count)
    ]


def changed(rng, content):
    """With a few values replaced, and fields or elements dropped, repeated or moved."""
    if rng.random() < 0.015:
        return rng.choice(CELLS)
    if not isinstance(content, dict | list):
        return content
    parts = list(content.items() if isinstance(content, dict) else enumerate(content))
    parts = [
        (name, changed(rng, part))
        for name, part in parts
        for _ in range(rng.choices((0, 1, 2), (1, 60, 2))[0])
    ]
    if rng.random() < 0.2:
        rng.shuffle(parts)
    return dict(parts) if isinstance(content, dict) else [part for _, part in parts]


@pytest.mark.parametrize("settings", [{}, {"tag_from": "name"}, None])
@pytest.mark.parametrize("shape", [*GATEWAYS, "connect", "telegraf batch", "text"])
def test_a_gateways_odd_messages_read_the_same_with_and_without_layouts(shape, settings, monkeypatch):
    rng = random.Random(shape)
    values = [as_bytes(changed(rng, value)) for _, value in (GATEWAYS | SHAPES)[shape](rows(rng, 200))]
    values = [damaged(rng, value) if rng.random() < 0.1 else value for value in values]
    messages = messages_of(values, [rng.choice([None, b"m1"]) for _ in values])
    schema = schema_of("abc", keep="seq", **({"tag": "tag", "value": "value"} if settings is None else {}))
    monkeypatch.setattr(row_reader, "_SAMPLE", 8)
    quick = outcome(Decoder(schema, MessageFormat(**settings or {})), messages, 40)
    monkeypatch.setattr(row_reader.RowReader, "_learn", lambda _: None)
    assert quick == outcome(Decoder(schema, MessageFormat(**settings or {})), messages, 200)


@pytest.mark.parametrize(
    "shape",
    ["kepware", "sparkplug", "sitewise", "opc publisher", "opc ua pubsub", "rows under an envelope's time"],
)
def test_lists_and_marks_of_bad_quality_are_soon_read_by_a_layout(shape):
    values = [value for _, value in GATEWAYS[shape](rows(random.Random(0), 150))]
    assert slow_rows(messages_of(values), schema_of("abc")) == 0


@pytest.mark.parametrize(
    "options", [{}, {"ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}]
)
def test_any_spacing_and_any_spelling_of_a_name_is_soon_read_by_a_layout(options):
    names = ["t °C", 'a"b']
    values = [
        json.dumps(value, **options) for _, value in SHAPES["flat"]([("m", T, dict.fromkeys(names, 1))] * 110)
    ]
    assert slow_rows(messages_of(values), schema_of(names)) == 0


def test_every_number_is_the_nearest_float():
    rng = random.Random(0)
    texts = [
        "0",
        "-0",
        "-0.0",
        "1e0",
        "1E+2",
        "1e-22",
        "1e-23",
        "9007199254740993",
        "9007199254740993.0",
        "1" * 40,
    ]
    for _ in range(3000):
        number = rng.uniform(-1, 1) * 10 ** rng.randint(-8, 18)
        halfway = (2 * rng.randrange(2**52, 2**53) + 1) * 5 + rng.randint(-1, 1)
        texts += [repr(number), f"{number:.{rng.randint(0, 20)}{rng.choice('ef')}}", f"{halfway}e-1"]
    messages = messages_of([f'{{"a":{text}}}' for text in texts])
    decoder = Decoder(schema_of("a"), MessageFormat())
    decoder.decode(PARTITION, messages[:1])
    read = decoder.decode(PARTITION, messages).batch.values.tobytes()
    assert read == struct.pack(f"{len(texts)}d", *map(json.loads, texts))


@pytest.mark.parametrize(
    "text", ["01", "1.", ".5", "+1", "1e", "-", "1 2", "nul", "1]", '"a', '1,"a":2,', "\1" + "0" * 8]
)
def test_what_is_not_json_is_refused_among_good_messages(text):
    decoder = Decoder(schema_of("a"), MessageFormat())
    messages = messages_of(['{"a":1}', f'{{"a":{text}}}', '{"a":"2"}'])
    decoder.decode(PARTITION, messages[:1])
    batch, (reject,), _ = decoder.decode(PARTITION, messages)
    assert (math.prod(batch.values[:, 0]), reject.message, reject.reason) == (2, 1, "not_json")
