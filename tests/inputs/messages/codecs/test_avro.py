import io
import json
import random
import sys
import uuid
from decimal import Decimal

import fastavro
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.messages import Decoder, Reason, RegistryUnavailable
from stream_detector.inputs.messages.codecs import avro
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.sources import validated
from tests.support.messages import PARTITION, damaged, decode, messages_of, reasons, rows_of, schema_of
from tests.support.registry import Registry, reading_schema

SCHEMA = reading_schema(["pressure", "temperature"])
RECORD = {"time": 1_772_348_400_250, "pressure": 4.1, "temperature": None}
ROW = ("pump-7", 1_772_348_400_250_000, [4.1, None])


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


def read(registry, values, /, **options):
    return [row[1:4] for row in rows_of(decode(values, schema_registry=registry.url, **options).batch)]


def bare(schema, record):
    data = io.BytesIO()
    fastavro.schemaless_writer(data, schema, record)
    return data.getvalue()


def test_records_of_two_schema_versions_and_plain_json_share_a_topic(registry):
    newer = reading_schema(["flow", "temperature", "pressure"])
    framed_json = registry.add("json", schema="{}", schemaType="JSON") + json.dumps(RECORD).encode()
    values = [
        registry.writer(SCHEMA)(RECORD),
        registry.writer(newer)({**RECORD, "flow": 1}),
        RECORD,
        framed_json,
        None,
    ]
    assert read(registry, values) == [ROW] * 4


def test_without_its_extra_a_format_is_refused_with_that_as_the_reason(registry, monkeypatch):
    value = registry.writer(SCHEMA)(RECORD)
    monkeypatch.delitem(sys.modules, avro.__name__)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    batch, (reject,), _ = decode([value, RECORD], schema_registry=registry.url)
    assert (len(batch), reject.detail) == (1, "Install the avro extra to read it.")


def test_a_schema_is_fetched_once(registry):
    values = [registry.writer(SCHEMA)(RECORD), b"\0\0\0\0\x09x"] * 50
    registry.requests.clear()
    assert len(read(registry, values)) == 50
    assert len(registry.requests) == 2


def test_a_schema_that_was_unknown_is_asked_for_again(registry, monkeypatch):
    monkeypatch.setattr("stream_detector.inputs.messages.codecs.registry.ASK_AGAIN_SECONDS", -1)
    decoder = Decoder(schema_of(), MessageFormat(schema_registry=registry.url))
    messages = messages_of([b"\0\0\0\0\1" + bare(SCHEMA, RECORD)])
    assert reasons(decoder.decode(PARTITION, messages)) == {0: Reason.UNKNOWN_SCHEMA}
    registry.add("value", schema=json.dumps(SCHEMA))
    assert len(decoder.decode(PARTITION, messages).batch) == 1


def test_the_schema_id_may_be_in_a_header(registry):
    registry.add("value", schema=json.dumps(SCHEMA))
    headers = [("__value_schema_id", b"\1" + uuid.UUID(int=1).bytes)]
    assert read(registry, [bare(SCHEMA, RECORD)], headers=headers) == [ROW]


def test_references_decimals_and_nan_are_read(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    fields = [{"name": "pressure", "type": decimal}, {"name": "temperature", "type": "float"}]
    motor = {"type": "record", "name": "plant.Motor", "fields": fields}
    outer = {
        "type": "record",
        "name": "Outer",
        "fields": [SCHEMA["fields"][0], {"name": "motor", "type": "plant.Motor"}],
    }
    registry.add("motor", schema=json.dumps(motor))
    frame = registry.add(
        "outer",
        schema=json.dumps(outer),
        references=[{"name": "plant.Motor", "subject": "motor", "version": 1}],
    )
    outer["fields"][1]["type"] = motor
    record = {"time": RECORD["time"], "motor": {"pressure": Decimal("4.10"), "temperature": float("nan")}}
    assert read(registry, [frame + bare(outer, record)]) == [ROW]


def test_an_avro_key_gives_the_stream_and_a_binary_number_is_left_as_it_is(registry):
    keys = [registry.add("key", schema='"string"') + bare("string", "pump-7"), (65).to_bytes(8)]
    assert [row[0] for row in read(registry, [RECORD] * 2, keys=keys)] == ["pump-7", "\0" * 7 + "A"]


def test_what_cannot_be_read_is_refused_by_name(registry):
    endless = {"type": "record", "name": "Node", "fields": [{"name": "next", "type": ["null", "Node"]}]}
    good = registry.writer(SCHEMA)(RECORD)
    values = [
        b"\0\0\0\0\x63body",
        good[:-3],
        good + b"more",
        registry.add("other", schema="syntax", schemaType="THRIFT") + b"x",
        registry.add("broken", schema='{"type": "nothing"}') + b"x",
        registry.add("nulls", schema='{"type": "array", "items": "null"}') + b"\xfe\xff\xff\xff\xff\xff\x7f",
        registry.add("endless", schema=json.dumps(endless)) + b"\2" * 500_000,
        good,
    ]
    found = reasons(decode(values, schema_registry=registry.url))
    assert found == {
        0: Reason.UNKNOWN_SCHEMA,
        **dict.fromkeys(range(1, 6), Reason.NOT_AVRO),
        6: Reason.TOO_DEEP,
    }


@pytest.mark.parametrize("outage", [500, 401, 404, "hang up"])
def test_an_outage_is_held_against_no_message_and_shows_no_secret(registry, outage):
    messages = messages_of([registry.writer(SCHEMA)(RECORD)])
    login = {"basic.auth.user.info": "user:hunter2"}
    decoder = Decoder(schema_of(), MessageFormat(schema_registry=registry.url, registry=login))
    registry.outage = outage
    with pytest.raises(RegistryUnavailable, match=r"127\.0\.0\.1") as raised:
        decoder.decode(PARTITION, messages)
    assert "hunter2" not in str(raised.value)
    registry.outage = None
    assert rows_of(decoder.decode(PARTITION, messages).batch)[0][1:4] == ROW
    registry.outage = outage
    assert len(decoder.decode(PARTITION, messages).batch) == 1  # a known schema needs no registry


def test_junk_that_starts_like_a_guid_is_refused_by_a_registry_without_guids_unless_that_is_down(registry):
    registry.knows_guids, junk = False, [b"\1" + bytes(range(30))]
    assert reasons(decode(junk, schema_registry=registry.url)) == {0: Reason.UNKNOWN_SCHEMA}
    registry.outage = 404
    with pytest.raises(RegistryUnavailable):
        decode(junk, schema_registry=registry.url)


@pytest.mark.parametrize(
    ("field", "plain", "value"),
    [
        ({"type": "int", "default": "none"}, "int", 1),
        ({"type": ["string", "null"], "default": 5}, ["string", "null"], None),
        ({"type": {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 5}}, "bytes", b"1"),
        ({"type": {"type": "bytes", "logicalType": "decimal"}}, "bytes", b"1"),
        ({"type": {"type": "string", "logicalType": "timestamp-millis"}}, "string", "soon"),
        ({"type": {"type": "string", "logicalType": "uuid"}}, "string", "no uuid"),
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, "long", 2**62),
        ({"type": {"type": "int", "logicalType": "date"}}, "int", -(2**31)),
        ({"type": "string"}, "bytes", b"\xff"),
    ],
)
def test_a_flaw_in_a_field_that_is_not_read_spoils_nothing(registry, field, plain, value):
    def with_field(more):
        return SCHEMA | {"fields": [*SCHEMA["fields"], {"name": "other", **more}]}

    frame = registry.add("value", schema=json.dumps(with_field(field)))
    assert read(registry, [frame + bare(with_field({"type": plain}), RECORD | {"other": value})]) == [ROW]


@pytest.mark.parametrize("flaw", [None, "cut", "longer", "far off", "not UTF-8"])
def test_many_flat_records_read_as_each_does_alone(registry, flaw, monkeypatch):
    rng, micros = random.Random(0), {"type": "long", "logicalType": "timestamp-micros"}
    more = {"at": [micros, "null"], "on": "boolean", "n": "long", "f": "float", "note": ["null", "string"]}
    schema = SCHEMA | {"fields": [*SCHEMA["fields"], *({"name": n, "type": t} for n, t in more.items())]}
    frame = registry.add("value", schema=json.dumps(schema))

    def record(**given):
        cells = {
            "pressure": rng.choice([None, 7.0, 1e300, float("nan"), rng.random()]),
            "on": rng.random() < 0.5,
        }
        cells |= {
            "at": rng.choice([None, 10**15, rng.randrange(10**16)]),
            "n": rng.randrange(-(2**63), 2**63),
        }
        cells |= {"f": rng.random(), "note": rng.choice([None, "", 'é"\n\r\x0b'])}
        return frame + bare(schema, RECORD | cells | given)

    flawed = {"cut": record()[:-3], "longer": record() + b"\0", "far off": record(at=2**62)}
    values = [record() for _ in range(100)]
    values[50] = (flawed | {"not UTF-8": record(note="a")[:-1] + b"\xff", None: record()})[flaw]
    together = decode(values, schema_of(keep=",".join(more)), schema_registry=registry.url)
    monkeypatch.setattr(avro, "MANY", 1000)
    alone = decode(values, schema_of(keep=",".join(more)), schema_registry=registry.url)
    assert (rows_of(together.batch), together.rejects) == (rows_of(alone.batch), alone.rejects)
    if not flaw:
        assert len(avro._as_table(schema, [value[5:] for value in values]).frame) == 100


def test_client_properties_reach_the_registry(registry):
    value = registry.writer(SCHEMA)(RECORD)
    assert read(
        registry, [value], registry={"basic.auth.user.info": "a:b", "timeout": 2.5, "max.retries": 1}
    ) == [ROW]
    assert registry.requests[-1][1] == "Basic YTpi"


@pytest.mark.parametrize(
    "settings",
    [
        {"schema_registry": "http://user:hunter2@127.0.0.1:1"},
        {"schema_registry": "127.0.0.1:1"},
        {"schema_registry": "http://127.0.0.1:1", "registry": {"pasword": "hunter2"}},
        {"schema_registry": "http://127.0.0.1:1", "registry": {"timeout": "soon"}},
        {"registry": {"timeout": 1}},
    ],
)
def test_a_wrong_setting_is_one_sentence_without_the_password(settings):
    with pytest.raises(UserError, match="registry") as raised:
        Decoder(schema_of(), validated(MessageFormat, settings))
    assert "hunter2" not in str(raised.value)


def test_cut_and_altered_records_are_refused_or_read_as_they_are(registry):
    rng = random.Random(0)
    whole = registry.writer(SCHEMA)({**RECORD, "temperature": 71.5})
    values = [whole[:5] + damaged(rng, whole[5:]) for _ in range(1000)] + [
        damaged(rng, whole) for _ in range(50)
    ]
    decoded = decode(values, schema_registry=registry.url)
    assert sorted([*reasons(decoded), *decoded.batch.position]) == list(range(len(values)))
    assert 100 < len(decoded.batch) < 900
    for offset, _, _, numbers, _, _ in rows_of(decoded.batch):
        record = fastavro.schemaless_reader(io.BytesIO(values[offset][5:]), SCHEMA)
        assert all(
            n is None or n == record[name]
            for n, name in zip(numbers, ("pressure", "temperature"), strict=True)
        )
