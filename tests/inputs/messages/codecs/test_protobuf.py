import math
import random
import uuid
from base64 import b64encode

import pytest
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pb2, message_factory

from stream_detector.inputs.messages import Decoder, Reason
from stream_detector.inputs.messages.codecs import protobuf
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import PARTITION, damaged, decode, messages_of, reasons, rows_of, schema_of
from tests.support.registry import Registry, compiled, protobuf_pool

SECONDS = 1_772_348_400
RECORD = {"time": {"seconds": SECONDS}, "pressure": 4.1}
ROW = (SECONDS * 10**6, [4.1, None])
MOTOR = """name: "motor.proto" package: "plant" syntax: "proto3" message_type { name: "Motor"
    field { name: "pressure" number: 1 type: TYPE_FLOAT } field { name: "temperature" number: 2 type: TYPE_SINT64 } }"""
DATES = 'name: "google/type/date.proto" package: "google.type" message_type { name: "Date" }'
BATCH = """name: "batch.proto" package: "plant" syntax: "proto3" dependency: ["motor.proto", "google/type/date.proto"]
    message_type { name: "Other" }
    message_type { name: "Outer" nested_type { name: "Batch" field { name: "ts" number: 1 type: TYPE_INT64 }
        field { name: "motors" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".plant.Motor" }
        field { name: "built" number: 3 type: TYPE_MESSAGE type_name: ".google.type.Date" } } }"""


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


def read(registry, values, **options):
    return [row[2:4] for row in rows_of(decode(values, schema_registry=registry.url, **options).batch)]


def test_an_optional_field_that_is_not_sent_is_missing(registry):
    assert read(registry, [registry.protobuf_writer(["pressure", "temperature"])(RECORD)]) == [ROW]


def test_the_schemas_id_and_indexes_may_be_in_a_header(registry):
    value = registry.protobuf_writer(["pressure"])(RECORD)
    headers = [("__value_schema_id", b"\1" + uuid.UUID(int=1).bytes + b"\0")]
    assert read(registry, [value[6:]], headers=headers) == [ROW]


def test_references_nested_types_lists_and_zeros_are_read(registry):
    pool = protobuf_pool(MOTOR, DATES, BATCH)
    registry.add("motor", schemaType="PROTOBUF", schema=compiled(pool.FindFileByName("motor.proto")))
    frame = registry.add(
        "value",
        schemaType="PROTOBUF",
        schema=compiled(pool.FindFileByName("batch.proto")),
        references=[{"name": "motor.proto", "subject": "motor", "version": 1}],
    )
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("plant.Outer.Batch"))
    batch = kind(
        ts=SECONDS * 1000, motors=[{"pressure": 4.125, "temperature": -7}, {"pressure": 0}], built={}
    )
    assert read(registry, [frame + b"\4\2\0" + batch.SerializeToString()]) == [
        (ROW[0], [4.125, -7]),
        (ROW[0], [0, 0]),
    ]


def test_confluents_decimals_are_numbers(registry):
    file = descriptor_pb2.FileDescriptorProto(dependency=["confluent/type/decimal.proto"])
    file.message_type.add(name="R").field.add(name="pressure", number=1, type_name=".confluent.type.Decimal")
    frame = registry.add("value", schemaType="PROTOBUF", schema=b64encode(file.SerializeToString()).decode())
    decimal = decimal_pb2.Decimal(
        value=(-645).to_bytes(2, signed=True), precision=3, scale=1
    ).SerializeToString()
    assert read(registry, [frame + bytes([0, 10, len(decimal)]) + decimal])[0][1] == [-64.5, None]


FLAT = """name: "flat.proto" dependency: "google/protobuf/timestamp.proto"
    enum_type { name: "State" value { name: "GOOD" number: 0 } value { name: "BAD" number: 1 } }
    message_type { name: "R" field { name: "pressure" number: 1 type: TYPE_DOUBLE }
        field { name: "temperature" number: 2 type: TYPE_FLOAT default_value: "0.1" }
        field { name: "load" number: 3 type: TYPE_DOUBLE } field { name: "n" number: 4 type: TYPE_UINT64 }
        field { name: "quality" number: 5 type: TYPE_ENUM type_name: ".State" }
        field { name: "machine" number: 6 type: TYPE_STRING } field { name: "never" number: 7 type: TYPE_BOOL }
        field { name: "time" number: 8 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" } }"""


@pytest.mark.parametrize("sensors", [("pressure", "temperature"), ("pressure", "n"), ("machine", "load")])
def test_many_flat_records_read_as_each_does_alone(registry, sensors, monkeypatch):
    pool, rng = protobuf_pool(FLAT), random.Random(0)
    frame = registry.add("value", schemaType="PROTOBUF", schema=compiled(pool.FindFileByName("flat.proto")))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("R"))
    choices = dict.fromkeys(["pressure", "temperature", "load"], (0, 0.1, 7, math.nan, math.inf))
    choices |= {"n": [0, 5, 2**64 - 1], "quality": [0, 0, 1], "machine": ["", "7", "b"]}
    choices["time"] = [{}, {"seconds": SECONDS, "nanos": 1500}]
    records = [{n: rng.choice(c) for n, c in choices.items() if rng.random() < 0.7} for _ in range(300)]
    values = [frame + b"\0" + kind(**record).SerializeToString() for record in records]
    options = {"schema": schema_of(sensors, keep="load,n"), "keys": None, "schema_registry": registry.url}
    together = decode(values, **options)
    monkeypatch.setattr(protobuf, "MANY", 1000)
    alone = decode(values, **options)
    assert (rows_of(together.batch), together.rejects) == (rows_of(alone.batch), alone.rejects)


def test_flat_records_are_soon_read_without_json(registry, monkeypatch):
    decoder = Decoder(schema_of(), MessageFormat(schema_registry=registry.url))
    messages = messages_of([registry.protobuf_writer(["pressure", "temperature"])(RECORD)] * 100)
    decoder.decode(PARTITION, messages)
    monkeypatch.delattr(protobuf, "_as_json")
    assert [row[2:4] for row in rows_of(decoder.decode(PARTITION, messages).batch)] == [ROW] * 100


def test_a_bad_schema_and_damaged_bytes_are_refused(registry):
    whole, rng = registry.protobuf_writer(["pressure"])(RECORD), random.Random(0)
    values = [
        registry.add("bad", schemaType="PROTOBUF", schema="syntax") + b"\0",
        whole[:5] + b"\xff" * 99,
        whole[:-2],
    ]
    values += [whole[:5] + damaged(rng, whole[5:]) for _ in range(300)]
    decoded = decode(values, schema_registry=registry.url)
    assert [reasons(decoded)[index] for index in range(3)] == [Reason.NOT_PROTOBUF] * 3
    assert sorted([*reasons(decoded), *decoded.batch.position]) == list(range(len(values)))
