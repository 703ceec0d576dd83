"""Messages without a broker, and the same readings in each shape that the decoder takes."""

import json
from datetime import UTC, datetime

import numpy as np
from confluent_kafka import Message

from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages import Decoder
from stream_detector.model.file.schema import Schema
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat
from stream_detector.settings.messages import MessageFormat

PARTITION = Partition("sensors", 0)
SENT_MS = 1_772_000_000_123


def schema_of(sensors=("pressure", "temperature"), time_kind="date", file_format=None, **columns):
    columns.setdefault("time", () if time_kind == "none" else "time")
    return Schema(
        sensors=sensors,
        columns=Columns(**columns),
        time_kind=time_kind,
        file_format=FileFormat(**(file_format or {})),
    )


def as_bytes(value):
    if isinstance(value, bytes | None):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


def messages_of(values, keys=b"pump-7", headers=None, partition=0):
    """`values` are bytes, JSON text, objects to write as JSON, or None for a tombstone."""
    keys = keys if isinstance(keys, list) else [keys] * len(values)
    place = {"topic": PARTITION.topic, "partition": partition, "timestamp": (1, SENT_MS)}
    return [
        Message(value=as_bytes(value), key=as_bytes(key), offset=offset, headers=headers, **place)
        for offset, (value, key) in enumerate(zip(values, keys, strict=True))
    ]


def rows_of(batch):
    """(offset, stream, time, values, extras, tag) of each row, with None for a missing value."""
    values = [[None if np.isnan(value) else value for value in row] for row in batch.values.tolist()]
    extras = batch.extras.rows() or [()] * len(batch)
    tags = [None] * len(batch) if batch.tag is None else batch.tag.tolist()
    columns = batch.position.tolist(), batch.stream_column(), batch.time.tolist(), values, extras, tags
    return list(zip(*columns, strict=True))


def decode(values, schema=None, keys=b"pump-7", headers=None, **settings):
    """Decodes twice, as the second time is by compiled layouts, and insists on one result."""
    decoder = Decoder(schema or schema_of(), MessageFormat(**settings))
    first, second = (decoder.decode(PARTITION, messages_of(values, keys, headers)) for _ in range(2))
    assert (rows_of(first.batch), first.rejects) == (rows_of(second.batch), second.rejects)
    return second


def reasons(decoded):
    return {reject.message: reject.reason for reject in decoded.rejects}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _metric(stream, seconds, readings):
    return {"fields": readings, "name": "pump", "tags": {"host": stream}, "timestamp": seconds}


def _envelope(seconds, readings):
    fields = [{"field": name, "type": "double", "optional": True} for name in readings]
    schema = {"type": "struct", "optional": False, "fields": [{"field": "ts", "type": "int64"}, *fields]}
    return {"schema": schema, "payload": {"ts": seconds * 1000, **readings}}


def _each(shape):
    return lambda rows: [(stream, shape(stream, seconds, readings)) for stream, seconds, readings in rows]


def _telegraf_batches(rows):
    """Up to seven metrics of one machine in a message."""
    metrics = {}
    for row in rows:
        metrics.setdefault(row[0], []).append(_metric(*row))
    return [
        (key, {"metrics": own[at : at + 7]}) for key, own in metrics.items() for at in range(0, len(own), 7)
    ]


SHAPES = {
    "flat": _each(lambda _, seconds, readings: {"time": iso(seconds), **readings}),
    "text": _each(
        lambda _, seconds, readings: {
            "TIME": str(seconds),
            **{k.upper(): str(v) for k, v in readings.items()},
        }
    ),
    "nested": _each(lambda _, seconds, readings: {"motor": readings, "meta": {"createdAt": iso(seconds)}}),
    "wrapped values": _each(
        lambda _, seconds, readings: {
            "ts": seconds,
            **{k: {"value": v, "unit": "bar"} for k, v in readings.items()},
        }
    ),
    "telegraf": _each(_metric),
    "telegraf batch": _telegraf_batches,
    "connect": _each(lambda _, seconds, readings: _envelope(seconds, readings)),
}
"""Each turns (stream, epoch seconds, readings by name) into (key, value) pairs."""


def _readings(element, around):
    """A message for each row, with a list of one element for each reading."""
    return _each(
        lambda stream, seconds, readings: around(
            seconds, [element(stream, seconds, name, value) for name, value in readings.items()]
        )
    )


GATEWAYS = {
    "kepware": _readings(
        lambda s, t, name, v: {"id": f"Line1.{s}.{name}", "v": v or 0, "q": v is not None, "t": t * 1000},
        lambda t, values: {"timestamp": t * 1000 + 40, "values": values},
    ),
    "sparkplug": _readings(
        lambda s, t, name, v: {"name": name, "dataType": "Float", "value": v},
        lambda t, metrics: {"timestamp": t * 1000, "seq": t % 256, "metrics": metrics},
    ),
    "opc publisher": _readings(
        lambda s, t, name, v: {
            "NodeId": f"nsu=urn:plant;s={name}",
            "Value": {"Value": v or 0, "SourceTimestamp": iso(t)}
            | ({"StatusCode": {"Symbol": "BadSensorFailure", "Code": 0x808C0000}} if v is None else {}),
        },
        lambda t, elements: elements,
    ),
    "sitewise": _readings(
        lambda s, t, name, v: {
            "propertyAlias": f"/north/{s}/{name}",
            "propertyValues": [
                {
                    "value": {"doubleValue": v or 0.0},
                    "timestamp": {"timeInSeconds": t, "offsetInNanos": 0},
                    "quality": "BAD" if v is None else "GOOD",
                }
            ],
        },
        lambda t, entries: {"entries": entries},
    ),
    "opc ua pubsub": _each(
        lambda s, t, readings: {
            "MessageId": f"m-{t}",
            "PublisherId": "plc-1",
            "Messages": [
                {
                    "SequenceNumber": t % 1000,
                    "Timestamp": iso(t),
                    "Payload": {
                        name: {"Value": v or 0, "SourceTimestamp": iso(t), "StatusCode": (v is None) << 31}
                        for name, v in readings.items()
                    },
                }
            ],
        }
    ),
    "a list for each sensor": _each(
        lambda s, t, readings: {name: [{"ts": t * 1000, "value": v}] for name, v in readings.items()}
    ),
    "rows under an envelope's time": _each(
        lambda s, t, readings: {"head": {"ts": t}, "body": {"lines": [{"units": [readings]}]}}
    ),
    "change events": lambda rows: [
        (
            json.dumps({"schema": {}, "payload": {"id": number}}),
            {
                "schema": {},
                "payload": {
                    "before": None,
                    "after": {"id": number, "machine": stream, "time": seconds * 10**6, **readings},
                    "ts_ms": seconds * 1000 + 12,
                },
            },
        )
        for number, (stream, seconds, readings) in enumerate(rows)
    ],
}
"""More shapes, as gateways send them. Some mark a missing reading as a 0 of bad quality."""


def damaged(rng, data):
    """Cut short, or with one byte changed, added or dropped."""
    at = rng.randrange(len(data))
    byte = bytes([rng.choice([*b'0123456789"{}[],:.-e\\ ', rng.randrange(256)])])
    return rng.choice(
        [
            data[:at],
            data[at:],
            data[:at] + byte + data[at + 1 :],
            data[:at] + byte + data[at:],
            data[:at] + data[at + 1 :],
        ]
    )
