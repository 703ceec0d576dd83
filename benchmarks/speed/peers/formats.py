"""How the hand-batched consumer reads each kind of message: by code written for that kind alone.

Each gives a function from messages to the messages that complete a row, and those rows' readings.
"""

import io
import json
from base64 import b64decode
from operator import attrgetter, itemgetter

import orjson


def flat(model):
    return lambda messages: (messages, [model.values_of(orjson.loads(m.value())) for m in messages])


def connect(model):
    return lambda messages: (
        messages,
        [model.values_of(orjson.loads(m.value())["payload"]) for m in messages],
    )


def sparkplug(model):
    pair = itemgetter("name", "value")
    return lambda messages: (
        messages,
        [model.values_of(dict(map(pair, orjson.loads(m.value())["metrics"]))) for m in messages],
    )


def kepware(model):
    def row(readings):
        return model.values_of({r["id"].rpartition(".")[2]: r["v"] for r in readings if r["q"]})

    return lambda messages: (messages, [row(orjson.loads(m.value())["values"]) for m in messages])


def one_tag(model):
    """A row is complete when its stream's time moves on. A sensor keeps its last reading."""
    index, streams = {name: i for i, name in enumerate(model.sensors)}, {}

    def read(messages):
        completing, rows = [], []
        for message in messages:
            body, key = orjson.loads(message.value()), message.key()
            if (stream := streams.get(key)) is None:
                stream = streams[key] = [body["time"], [0.0] * len(index)]
            if body["time"] != stream[0]:
                stream[0] = body["time"]
                completing.append(message)
                rows.append(stream[1].copy())
            stream[1][index[body["tag"]]] = body["value"]
        return completing, rows

    return read


def avro(model):
    from fastavro import parse_schema, schemaless_reader

    schema = parse_schema(json.loads((model.folder / "reading.avsc").read_text()))
    return lambda messages: (
        messages,
        [model.values_of(schemaless_reader(io.BytesIO(m.value()[5:]), schema)) for m in messages],
    )


def protobuf(model):
    from google.protobuf import descriptor_pool, message_factory, timestamp_pb2  # noqa: F401

    file = descriptor_pool.Default().AddSerializedFile(
        b64decode((model.folder / "reading.descriptor").read_text())
    )
    parse = message_factory.GetMessageClass(file.message_types_by_name["R"]).FromString
    values_of = attrgetter(*model.sensors)
    return lambda messages: (messages, [values_of(parse(m.value()[6:])) for m in messages])
