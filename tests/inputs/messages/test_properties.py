"""Seeded properties: no message depends on another, and damaged bytes are refused or read as they are."""

import json
import math
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from stream_detector.inputs.cells.times import to_ticks
from stream_detector.inputs.messages import Decoder, row_reader
from stream_detector.inputs.messages.columns import to_times
from stream_detector.settings.files import FileFormat
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import (
    GATEWAYS,
    PARTITION,
    SHAPES,
    as_bytes,
    damaged,
    messages_of,
    rows_of,
    schema_of,
)

NAMES = [
    "a",
    "A",
    "b",
    "c",
    "m.c",
    "time",
    "ts",
    "id",
    "machine",
    "value",
    "tag",
    "x",
    'q"',
    "schema",
    "payload",
    "metrics",
    "m",
    "t",
    "v",
    "q",
    "quality",
    "a_status",
]
CELLS = [
    1.5,
    -0.25,
    3,
    2**63,
    10**30,
    True,
    None,
    "Bad",
    "7.5",
    "a",
    "",
    1772348400,
    "2026-03-01T07:00:00Z",
    [],
    {},
    [1, [2]],
    [{"a": 1}, {"id": "x.b", "v": 2}],
    False,
    0,
    math.nan,
]
CASES = [
    (schema_of(("a", "b", "m.c"), keep="id", stream="machine"), {}),
    (schema_of(("a", "b", "c"), keep="a"), {"field": {"c": "m.c"}, "stream_from": "id"}),
    (schema_of(("a", "b"), tag="tag", value="value"), {}),
]


def random_object(rng, depth=0):
    names = rng.sample(NAMES, rng.randint(1, 7))
    return {
        n: random_object(rng, depth + 1) if depth < 2 and rng.random() < 0.2 else rng.random() for n in names
    }


def varied(rng, content):
    """Much like `content`, so that its layout nearly fits."""
    return {
        name: rng.choice(CELLS)
        if rng.random() < 0.1
        else varied(rng, value)
        if isinstance(value, dict)
        else value
        for name, value in content.items()
        if rng.random() < 0.85
    }


def outcome(decoder, messages, size):
    found, refused = [], []
    for start in range(0, len(messages), size):
        decoded = decoder.decode(PARTITION, messages[start : start + size])
        found += rows_of(decoded.batch)
        refused += [(start + reject.message, reject.reason) for reject in decoded.rejects]
    return found, refused


def forget_layouts(monkeypatch):
    for method in ("_learn", "_learn_lists"):
        monkeypatch.setattr(row_reader.RowReader, method, lambda *_: None)


@pytest.mark.parametrize("seed", range(12))
def test_a_message_gives_the_same_whatever_came_before_or_beside_it(seed, monkeypatch):
    rng = random.Random(seed)
    schema, settings = CASES[seed % len(CASES)]
    values = []
    for _ in range(8):
        base = {"tag": "a", "value": 1} if schema.columns.tag else {}
        base |= random_object(rng)
        wraps = [lambda row: row] * 8 + [
            lambda row: {"schema": 1, "payload": row},
            lambda row: {"metrics": [row, row]},
        ]
        values += [rng.choice(wraps)(varied(rng, base)) for _ in range(50)]
    messages = messages_of(values, [rng.choice([None, b"k"]) for _ in values])
    monkeypatch.setattr(row_reader, "_SAMPLE", 4)
    decoder = Decoder(schema, MessageFormat(**settings))
    quick = [outcome(decoder, messages, size) for size in (3, 37, 400)]

    forget_layouts(monkeypatch)
    slow = outcome(Decoder(schema, MessageFormat(**settings)), messages, 11)
    assert quick == [slow] * 3
    assert len(slow[0]) > 20


def altered(rng, content):
    """With a few cells changed, and a few fields or objects dropped or doubled."""
    if isinstance(content, list):
        return [altered(rng, part) for part in content for _ in range(rng.choice([0, 2, *[1] * 30]))]
    if isinstance(content, dict):
        return {name: altered(rng, part) for name, part in content.items() if rng.random() < 0.995}
    return rng.choice([*CELLS, "L.m2.b", "2 kW"]) if rng.random() < 0.03 else content


IN_LISTS = GATEWAYS | {
    "two machines": lambda rows: [
        (None, {"metrics": [{"n": f"{m}.{n}", "v": v, "ts": t} for n, v in row.items() for m in (s, "x")]})
        for s, t, row in rows
    ],
    "named tags": lambda rows: [
        (s, {"id": t, "time": t, "all": [{"tag": n, "value": v, "q": 192, "u": "C"} for n, v in row.items()]})
        for s, t, row in rows
    ],
    "a sensor in each row": lambda rows: [
        (s, {"rows": [{"a": v, "time": t + n // 2} for n, v in enumerate(row.values())]})
        for s, t, row in rows
    ],
}


@pytest.mark.parametrize("shape", IN_LISTS)
@pytest.mark.parametrize("case", range(len(CASES)))
def test_lists_read_as_columns_give_what_they_give_field_by_field(shape, case, monkeypatch):
    rng, (schema, settings) = random.Random(f"{shape}{case}"), CASES[case]
    rows = [
        (f"m{i % 3}", 1772348400 + i, {name: rng.choice([None, 1, rng.random()]) for name in ("a", "b", "z")})
        for i in range(150)
    ]
    values = [altered(rng, value) for _, value in IN_LISTS[shape](rows)]
    messages = messages_of(values, [rng.choice([None, b"k", b"m1"]) for _ in values])
    monkeypatch.setattr(row_reader, "_SAMPLE", 4)
    quick = outcome(Decoder(schema, MessageFormat(**settings)), messages, 40)
    forget_layouts(monkeypatch)
    assert quick == outcome(Decoder(schema, MessageFormat(**settings)), messages, 150)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ("kepware", {}),
        ("kepware", {"tag_from": "id"}),
        ("opc publisher", {}),
        ("sitewise", {}),
        ("two machines", {}),
    ],
)
def test_readings_in_lists_are_soon_read_as_columns(shape, settings):
    rows = [
        (f"m{i % 9}", 1772348400 + i, {"pressure": i, "flow": 1, "temperature": "Bad"}) for i in range(200)
    ]
    slow, values = [], [value for _, value in IN_LISTS[shape](rows)]
    decoder = Decoder(schema_of(), MessageFormat(**settings), lambda *_: slow.append)
    found = outcome(decoder, messages_of(values), 20)[0]
    assert len(found) >= 200
    assert len(slow) < len(found) / 10


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_soon_read_by_a_layout_even_with_gaps_and_odd_messages(shape):
    rng = random.Random(0)
    sensors = [f"s{i}" for i in range(30)]
    readings = [
        {s: rng.choice([1.5, 2, None, True, "Bad"]) for s in sensors if rng.random() < 0.7}
        for _ in range(600)
    ]
    values = [
        value for _, value in SHAPES[shape]([("m", 1772348400 + i, row) for i, row in enumerate(readings)])
    ]
    values.insert(0, {"s0": 1, "odd": {"one": 1}})
    slow = []
    decoder = Decoder(schema_of(sensors), MessageFormat(), lambda *_: slow.append)
    assert len(outcome(decoder, messages_of(values), 20)[0]) == 601
    assert len(slow) < 150


def test_pythons_bare_nan_is_soon_read_by_a_layout():
    slow = []
    decoder = Decoder(schema_of(), MessageFormat(), lambda *_: slow.append)
    assert len(outcome(decoder, messages_of([{"pressure": math.nan, "temperature": 1}] * 200), 20)[0]) == 200
    assert len(slow) <= 20


def stated(content):
    """Every number that a JSON value holds, also as text."""
    if isinstance(content, dict | list):
        return {
            n for part in (content.values() if isinstance(content, dict) else content) for n in stated(part)
        }
    try:
        return {float(content)}
    except TypeError, ValueError:
        return set()


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "text"])
def test_cut_and_altered_messages_are_refused_or_read_as_they_are(shape):
    rng = random.Random(shape)
    whole = as_bytes(SHAPES[shape]([("m", 1772348400, {"pressure": 4.125, "temperature": 71.5})] * 2)[0][1])
    values = [whole] + [damaged(rng, whole) for _ in range(1500)]
    found, refused = outcome(Decoder(schema_of(), MessageFormat()), messages_of(values), 100)
    assert {row[0] for row in found} | {index for index, _ in refused} == set(range(len(values)))
    assert len(found) > 100
    assert len(refused) > 100
    for offset, _, _, numbers, _, _ in found:
        # A part that is not read need not be UTF-8.
        content = json.loads(values[offset].decode(errors="replace"))
        assert set(numbers) - {None} <= stated(content)
        if shape == "flat" and content.keys() == {"time", "pressure", "temperature"}:
            assert numbers == [
                n if math.isfinite(n) else None for n in (content["pressure"], content["temperature"])
            ]


def test_minutes_after_a_point_are_no_part_of_a_second_even_alone():
    assert to_times(["2026-03-01T07.30Z"], schema_of()).tolist() == [(1772348400 + 1800) * 10**6]


def test_iso_times_are_read_to_the_microsecond_as_in_a_file():
    rng = random.Random(0)
    times = [
        datetime(1800, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(13 * 10**15))
        for _ in range(3000)
    ]
    texts = [time.isoformat().replace("+00:00", rng.choice(["Z", "+05:30", "", "-0800"])) for time in times]
    for file_format in (FileFormat(), FileFormat(timezone="Europe/Oslo")):
        in_file = to_ticks(pl.Series(texts), "date", file_format)
        assert (
            to_times(texts, schema_of().model_copy(update={"file_format": file_format})).tolist()
            == in_file.tolist()
        )
