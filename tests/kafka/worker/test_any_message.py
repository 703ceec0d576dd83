"""Whatever a message holds, the worker accounts for it and moves on."""

import json
import random

import pytest

from stream_detector.inputs.messages import Decoder
from stream_detector.kafka.client.clients import new_producer
from stream_detector.settings.messages import MessageFormat
from tests.support.brokers import read
from tests.support.models import make_model
from tests.support.registry import Registry, reading_schema

LARGEST = 4 << 20
SENSORS = ["s0", "s1", "s2", "s3"]
ROOMY = {"max.message.bytes": str(2 * LARGEST)}
TEXTS = [
    "",
    " ",
    "\0",
    "\ud800",
    "\U0001f4a5",
    '"\\',
    "\n\x1b[31m",
    "=1+1",
    "nan",
    "1e999",
    "9" * 400,
    "2026-02-30",
]
NUMBERS = [
    0,
    -1,
    50,
    500,
    1e308,
    -1e308,
    5e-324,
    2**63,
    -(2**63),
    10**30,
    253402300800,
    float("nan"),
    float("inf"),
]
NAMES = [
    "time",
    "s0",
    "s1",
    "s2",
    "s3",
    "note",
    "machine",
    "value",
    "tag",
    "payload",
    "schema",
    "after",
    "op",
]


def any_json(rng, depth=0):
    kind = rng.randrange(7 if depth < 3 else 4)
    if kind < 4:
        return rng.choice([TEXTS, NUMBERS, NUMBERS, [None, True, False]][kind])
    if kind == 4:
        return [any_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    return {rng.choice(NAMES + TEXTS): any_json(rng, depth + 1) for _ in range(rng.randrange(6))}


def writers(registry):
    """For each codec, a function from a row to a value."""
    avro = reading_schema(SENSORS)
    avro["fields"].append({"name": "note", "type": "string"})
    framed = registry.add("json", schema="{}", schemaType="JSON")
    protobuf = registry.protobuf_writer(SENSORS)
    return {
        "json": lambda row: json.dumps(row).encode(),
        "json schema": lambda row: framed + json.dumps(row).encode(),
        "avro": registry.writer(avro),
        "protobuf": lambda row: protobuf(
            {name: row[name] for name in SENSORS} | {"time": {"seconds": row["time"] // 1000}}
        ),
    }


def any_messages(rng, write, count):
    """(key, value, headers): rows that alert, with arbitrary parts, damaged, or as large as a limit."""
    for number in range(count):
        level = 500.0 if number // 20 % 2 else 50.0
        row = {"time": 1_772_323_200_000 + 1000 * number, "note": "ok"} | {
            f"s{i}": level + rng.random() for i in range(4)
        }
        if number % 100 == 25:
            row["note"] = rng.choice("x\0\U0001f4a5") * rng.choice([200_000, 600_000])
        key, value, kind = b"m1", write(row), rng.randrange(12)
        if kind == 0:
            value = rng.choice([b"", b"\0", b"\1", value[:5]]) + rng.randbytes(rng.choice([0, 3, 40, 5000]))
        elif kind == 1:
            at = rng.randrange(len(value))
            value = value[:at] + rng.randbytes(rng.randrange(3)) + value[at + rng.choice([1, 9, LARGEST]) :]
        elif kind in (2, 3):
            odd = row | {rng.choice(NAMES): any_json(rng, 2)} if kind == 2 else any_json(rng)
            value = value[: value.find(b"{")] + json.dumps(odd).encode()
        elif kind == 4:
            wrapped = json.dumps({"schema": None, "payload": any_json(rng)}).encode()
            key = rng.choice(
                [None, b"", wrapped, value[:5] + rng.randbytes(9), *map(rng.randbytes, (5, 256, 20_000))]
            )
        names = rng.sample(
            ["__value_schema_id", "__key_schema_id", "", "\U0001f4a5", "reason"], rng.randrange(3)
        )
        yield (
            key,
            value,
            [
                (name, rng.choice([None, b"\1" + rng.randbytes(16), rng.randbytes(30)]))
                for name in names
                if kind == 5
            ],
        )
    nested = [b"[" * depth + write(row) + b"]" * depth for depth in (31, 33, 100_000)]
    many = json.dumps([row | {"note": ""}] * 10_001).encode()
    for value in (None, *nested, many, b" " * (LARGEST - 1) + b"1", b"1" * (LARGEST + 1)):
        yield b"m1", value, []
    yield rng.randbytes(LARGEST), write(row), [("large", b"h" * (LARGEST // 2))]


def send(plant, messages):
    producer = new_producer(plant.connection, {"message.max.bytes": 2 * LARGEST})
    for key, value, headers in messages:
        producer.produce(plant.topic, value, key, headers=headers)
    assert producer.flush(60) == 0
    assert plant.commits()[0][1] == len(messages)


def accounted_offsets(plant):
    letters = {
        int(dict(letter.headers())["offset"]) for letter in read(plant.broker, plant.dead_letter_topic)
    }
    return letters | {row["source"]["offset"] for row in plant.read(plant.score_topic)}


def roomy_plant(apache, plant_on, model):
    plant = plant_on(apache, model, partitions=1)
    plant.topic += "-roomy"
    apache.create_topic(plant.topic, config=ROOMY)
    return plant


@pytest.mark.parametrize("records", [False, True], ids=["streams", "records"])
@pytest.mark.parametrize("codec", ["json", "json schema", "avro", "protobuf"])
def test_arbitrary_messages_are_each_accounted_for(apache, plant_on, codec, records):
    plant = roomy_plant(apache, plant_on, make_model(keep="note", records=records))
    apache.create_topic(
        plant.score_topic, config={"cleanup.policy": "compact", "min.compaction.lag.ms": "600000"}
    )
    with Registry() as registry:
        messages = list(any_messages(random.Random(f"{codec}{records}"), writers(registry)[codec], 500))
        send(plant, messages)
        settings = MessageFormat(schema_registry=None if codec == "json" else registry.url)
        worker = plant.thread(messages=settings, score_topic=plant.score_topic)
        plant.catch_up()
    assert len(accounted_offsets(plant)) + worker.metric("tombstones_total") == len(messages)
    assert plant.alerts(kind="anomaly")
    assert not [
        each
        for each in read(apache, plant.dead_letter_topic)
        if b"decoder failed" in dict(each.headers())["detail"]
    ]


@pytest.mark.parametrize("limit", [None, 40_000])
def test_kept_field_too_large_for_a_topic_is_cut_and_a_keyless_row_gets_a_key(
    apache, plant_on, caplog, limit
):
    plant = roomy_plant(apache, plant_on, make_model(keep="id,note", records=True))
    config = {"max.message.bytes": str(limit)} if limit else {}
    apache.create_topic(plant.alert_topic, config=config)
    apache.create_topic(plant.score_topic, config={"cleanup.policy": "compact", **config})
    row = {"id": "7", "note": "x" * 1_100_000, **dict.fromkeys(SENSORS, 500)}
    send(plant, [(None, json.dumps(row), [])] * 3)
    plant.thread(score_topic=plant.score_topic)
    plant.catch_up()
    for topic in (plant.alert_topic, plant.score_topic):
        assert [(each["keep"]["id"], each["keep"]["note"][-5:]) for each in plant.read(topic)] == [
            ("7", "xx...")
        ] * 3
    assert [each.key().decode() for each in read(apache, plant.score_topic)] == [
        f"{plant.topic}/0/{n}" for n in range(3)
    ]
    assert "A --keep column was cut" in caplog.text


def test_message_on_which_the_decoder_itself_fails_is_a_dead_letter(broker, plant_on, monkeypatch):
    plant, decode = plant_on(broker, make_model(records=True), partitions=1), Decoder.decode

    def failing(decoder, partition, messages):
        return decode(decoder, partition, messages) if all(each.key() is None for each in messages) else 1 / 0

    monkeypatch.setattr(Decoder, "decode", failing)
    row = json.dumps(dict.fromkeys(SENSORS, 50))
    plant.send([(None, row), ("k", row), (None, "junk"), (None, row), ("k", row)])
    plant.thread(score_topic=plant.score_topic)
    plant.catch_up()
    letters = [dict(each.headers()) for each in read(broker, plant.dead_letter_topic)]
    assert {int(each["offset"]): b"ZeroDivision" in each["detail"] for each in letters} == {
        1: True,
        2: False,
        4: True,
    }
    assert sorted(row["source"]["offset"] for row in plant.read(plant.score_topic)) == [0, 3]
