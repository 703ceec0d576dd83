"""The fleet's rows as each kind of message. A form gives a message for each row, or a list of them."""

import io
import json

import fastavro
import polars as pl

from tests.support.registry import compiled, protobuf_type, reading_schema

MILLISECONDS = pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("ms")


def flat(frame):
    return frame.select(pl.struct(pl.exclude("machine")).struct.json_encode()).to_series()


def _sensors(frame):
    return frame.drop("machine", "time").columns


def nested(frame):
    return '{"motor":' + flat(frame.drop("time")) + ',"time":"' + frame["time"] + '"}'


def telegraf(frame):
    tags = '{"name":"pump","tags":{"host":"' + frame["machine"] + '"},"fields":'
    return tags + flat(frame.drop("time")) + ',"timestamp":' + _milliseconds(frame) + "}"


def connect(frame):
    """With the whole schema in every message, as Kafka Connect sends it."""
    types = {"time": "string"} | dict.fromkeys(_sensors(frame), "double")
    fields = [{"type": kind, "optional": True, "field": name} for name, kind in types.items()]
    schema = json.dumps({"type": "struct", "fields": fields, "optional": False}, separators=(",", ":"))
    return f'{{"schema":{schema},"payload":' + flat(frame) + "}"


def with_null(frame):
    return flat(frame.with_columns(x7=None))


def _milliseconds(frame):
    return frame.select(MILLISECONDS.cast(pl.String)).to_series()


def _readings(frame, reading):
    """For each row, a list with the text of each sensor's reading."""
    frame = frame.with_columns(ms=_milliseconds(frame))
    texts = [pl.struct(**reading(name)).struct.json_encode() for name in _sensors(frame.drop("ms"))]
    return frame.select(pl.concat_list(texts)).to_series()


def sparkplug(frame):
    readings = _readings(frame, lambda name: {"name": pl.lit(name), "value": pl.col(name)})
    return '{"timestamp":' + _milliseconds(frame) + ',"metrics":[' + readings.list.join(",") + "]}"


def kepware(frame):
    def reading(name):
        tag = "Line1." + pl.col("machine") + f".{name}"
        return {"id": tag, "v": pl.col(name), "q": pl.lit(True), "t": pl.col("ms").cast(pl.Int64)}

    return (
        '{"timestamp":'
        + _milliseconds(frame)
        + ',"values":['
        + _readings(frame, reading).list.join(",")
        + "]}"
    )


def one_tag(frame):
    return _readings(frame, lambda name: {"time": pl.col("time"), "tag": pl.lit(name), "value": pl.col(name)})


def avro(registry, sensors, folder):
    """Each sensor is a double or null. The schema is left in the folder for the peer."""
    schema = reading_schema(sensors)
    (folder / "reading.avsc").write_text(json.dumps(schema))
    frame_bytes, parsed = registry.add("avro", schema=json.dumps(schema)), fastavro.parse_schema(schema)

    def written(record):
        data = io.BytesIO()
        fastavro.schemaless_writer(data, parsed, record)
        return frame_bytes + data.getvalue()

    return lambda frame: pl.Series(map(written, frame.with_columns(MILLISECONDS).iter_rows(named=True)))


def protobuf(registry, sensors, folder):
    """Each sensor is an optional double."""
    (folder / "reading.descriptor").write_text(compiled(protobuf_type(sensors).DESCRIPTOR.file))
    write, time = registry.protobuf_writer(sensors), pl.struct(seconds=MILLISECONDS // 1000)
    return lambda frame: pl.Series(
        map(write, frame.drop("machine").with_columns(time=time).iter_rows(named=True))
    )
