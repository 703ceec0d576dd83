"""Compiled steps rewrite Avro and Protobuf as their libraries do, or leave a message to them."""

import io
import json
import math
import random
import re
import struct

import fastavro
import pytest
from google.protobuf import message_factory

from stream_detector.inputs.messages import Decoder
from stream_detector.inputs.messages.codecs import avro, protobuf
from stream_detector.inputs.messages.compiled.rewriter import Rewriter
from stream_detector.inputs.messages.compiled.texts import Texts
from stream_detector.inputs.messages.decoded import Refused
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import PARTITION, damaged, messages_of, schema_of
from tests.support.registry import Registry, compiled, protobuf_pool, reading_schema

PART = {
    "type": "record",
    "name": "Part",
    "fields": [{"name": "v", "type": ["null", "double", "long", "string"]}],
}
TYPES = {
    "ms": {"type": "long", "logicalType": "timestamp-millis"},
    "us": {"type": "long", "logicalType": "timestamp-micros"},
    "f": "float",
    "on": "boolean",
    "mode": {"type": "enum", "name": "Mode", "symbols": ["A", "B"]},
    "parts": {"type": "array", "items": PART},
    "named": {"type": "map", "values": "Part"},
}
AVRO = {
    "type": "record",
    "name": "All",
    "fields": [{"name": name, "type": kind} for name, kind in TYPES.items()],
}
PROTO = """name: "all.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
    enum_type { name: "Mode" value { name: "A" number: 0 } value { name: "B" number: 1 } }
    message_type { name: "Part" oneof_decl { name: "v" }
        field { name: "d" number: 1 type: TYPE_DOUBLE oneof_index: 0 }
        field { name: "n" number: 2 type: TYPE_SINT64 oneof_index: 0 }
        field { name: "s" number: 3 type: TYPE_STRING oneof_index: 0 } }
    message_type { name: "All"
        field { name: "at" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
        field { name: "f" number: 2 type: TYPE_FLOAT } field { name: "on" number: 3 type: TYPE_BOOL }
        field { name: "mode" number: 4 type: TYPE_ENUM type_name: ".Mode" }
        field { name: "i" number: 5 type: TYPE_INT32 }
        field { name: "parts" number: 300 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Part" } }"""


def values(rng):
    some = [rng.random(), math.nan, 0, rng.randrange(-(2**62), 2**62), "", 'é "\\']
    return rng.sample(some, rng.randint(0, 3))


def avro_records(rng):
    def record():
        parts, data = [{"v": v} for v in values(rng)], io.BytesIO()
        content = {
            "ms": rng.randrange(253 * 10**9) * 1000,
            "us": rng.randrange(4 * 10**15),
            "f": rng.random(),
        }
        content |= {"on": rng.random() < 0.5, "mode": rng.choice("AB"), "parts": parts}
        fastavro.schemaless_writer(data, AVRO, content | {"named": dict(zip("xyz", parts, strict=False))})
        return data.getvalue()

    return avro.codec({"": json.dumps(AVRO)}), [record() for _ in range(300)]


def protobuf_records(rng):
    pool = protobuf_pool(PROTO)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("All"))

    def record():
        at = {"seconds": rng.randrange(4 * 10**9), "nanos": rng.choice([0, 999, rng.randrange(10**9)])}
        content = {"at": at, "f": rng.random(), "on": True, "mode": 1, "i": rng.randrange(-(2**31), 2**31)}
        parts = [{{float: "d", int: "n", str: "s"}[type(v)]: v} for v in values(rng)]
        return b"\2\2" + kind(**dict(rng.sample(list(content.items()), 3)), parts=parts).SerializeToString()

    return protobuf.codec({"": compiled(pool.FindFileByName("all.proto"))}), [record() for _ in range(300)]


def spelled(found):
    if found[1] is None:
        return found[0]
    (number,) = struct.unpack("d", found[1])
    return json.dumps(number if math.isfinite(number) else None).encode()


@pytest.mark.parametrize("records", [avro_records, protobuf_records])
def test_whole_and_damaged_records_are_rewritten_as_the_library_reads_them(records):
    rng = random.Random(0)
    codec, whole = records(rng)
    bodies = whole + [damaged(rng, body) for body in whole * 5]
    data, bounds, _ = Rewriter(codec.steps())(Texts.of(bodies))
    for index, body in enumerate(bodies):
        text = data[bounds[index] : bounds[index + 1] - 1].tobytes()
        try:
            content = json.loads(
                re.sub(rb'"(?:[^"\\]|\\.)*"|\x01(.{8})', spelled, text, flags=re.DOTALL).decode()
            )
        except ValueError:
            assert index >= len(whole)
        else:
            assert content == json.loads(codec.as_json(body))


@pytest.mark.parametrize("name", ["avro", "protobuf"])
def test_the_library_reads_only_the_first_messages_and_the_odd_ones(name, monkeypatch):
    module, calls = {"avro": avro, "protobuf": protobuf}[name], []

    def refuse(*arguments):
        calls.append(arguments)
        raise Refused("odd", "")

    with Registry() as registry:
        write = registry.writer(reading_schema("ab")) if module is avro else registry.protobuf_writer("ab")
        time = 1_772_348_400_000 if module is avro else {"seconds": 1_772_348_400}
        values = [write({"time": time, "a": i / 7, "b": None}) for i in range(50)]
        original = module._as_json
        monkeypatch.setattr(module, "_as_json", lambda *given: (refuse if warm else original)(*given))
        decoder, warm = Decoder(schema_of("ab"), MessageFormat(schema_registry=registry.url)), False
        first = decoder.decode(PARTITION, messages_of(values)).batch
        warm = True
        again = decoder.decode(PARTITION, messages_of([*values, None, values[0][:-1]])).batch
    assert (again.values.tobytes(), again.time.tolist()) == (first.values.tobytes(), first.time.tolist())
    assert len(calls) == 1
