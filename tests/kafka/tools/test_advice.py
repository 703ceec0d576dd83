"""The options that `run --check` advises do read the messages."""

import random
import shlex

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.files.choices import as_flags
from stream_detector.inputs.messages import Decoder
from stream_detector.kafka.tools.advice import advise
from stream_detector.kafka.tools.check import check
from stream_detector.kafka.tools.examine import examine
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.sources import load_settings
from tests.support.brokers import send, unique
from tests.support.messages import GATEWAYS, PARTITION, as_bytes, messages_of
from tests.support.models import make_model

T = 1_772_348_400
SENSORS = ["pressure", "temperature"]
ROWS = [
    (f"p{i % 2}", T + 60 * (i // 2), {"pressure": 48 + i % 7 / 2, "temperature": 52 - i % 5 / 2})
    for i in range(24)
]


@pytest.fixture(scope="module")
def model():
    return make_model(SENSORS, interval=60, stream="machine")


def advised(model, pairs):
    """The flags as they are printed, and the settings that they give."""
    messages = messages_of([value for _, value in pairs], [key for key, _ in pairs])
    line = as_flags(advise(model, MessageFormat(), messages, examine(model, MessageFormat(), messages)))
    words, flags = shlex.split(line), {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        flags[name] = [*flags.get(name, []), value] if name == "field" else value
    return line, load_settings([MessageFormat], flags, None)[0], messages


def invented(rng):
    """ROWS, as some producer might send them."""
    machine, time = rng.choice(["machine", "deviceId", "src"]), rng.choice(["ts", "at", "acquired"])
    tag, value = rng.choice(["tag", "signal", "k"]), rng.choice(["value", "v", "reading"])
    key, shape = (
        rng.choice(["stream", "none", "random", "gateway"]),
        rng.choice(["row", "renamed", "tags", "list"]),
    )
    pairs = []
    for number, (stream, seconds, readings) in enumerate(ROWS):
        around = {"firmware": "2.4.1", "seq": number, machine: stream, time: seconds * 1000}
        each = [{tag: name, value: reading} for name, reading in readings.items()]
        bodies = {
            "row": [readings],
            "renamed": [{"data": {"press": readings["pressure"], "temp": readings["temperature"]}}],
            "tags": each,
            "list": [{"items": each}],
        }[shape]
        keys = {"stream": stream, "none": None, "gateway": "gw"}
        pairs += [(keys.get(key, str(rng.random())), around | body) for body in bodies]
    return pairs


@pytest.mark.parametrize("seed", range(16))
def test_with_the_advice_every_reading_has_its_machine_time_and_sensor(model, seed):
    _, settings, messages = advised(model, invented(random.Random(seed)))
    rows, found = Decoder(model.schema, settings).decode(PARTITION, messages).batch, set()
    for row, column in np.argwhere(~np.isnan(rows.values)).tolist():
        sensor = SENSORS[column if rows.tag is None else rows.tag[row]]
        found.add((rows.stream_column()[row], rows.time[row] // 10**6, sensor, rows.values[row, column]))
    assert found == {(s, t, *reading) for s, t, readings in ROWS for reading in readings.items()}


@pytest.mark.parametrize("shape", GATEWAYS)
def test_messages_that_fit_get_no_advice(model, shape):
    line, _, messages = advised(model, GATEWAYS[shape](ROWS))
    assert (line, examine(model, MessageFormat(), messages).fits) == ("", True)


def test_an_update_is_read_from_after_it(model):
    pairs = [(s, {"before": {"time": t - 60, **r}, "after": {"time": t, **r}}) for s, t, r in ROWS]
    assert advised(model, pairs)[0] == "--rows-from after"


def test_readings_that_each_have_their_own_time_are_assembled(model):
    pairs = GATEWAYS["kepware"](ROWS)
    for _, message in pairs:
        message["values"][1]["t"] += 7
    assert advised(model, pairs)[0] == "--tag-from values.id"


def test_nothing_is_advised_where_nothing_works(model):
    assert advised(model, [(s, {"time": t, "humidity": 50.5}) for s, t, _ in ROWS])[0] == ""


def test_a_reading_out_of_range_is_not_swapped_for_a_calmer_field(model):
    pairs = [(s, {"time": t, **r, "pressure": 300, "room": r, "spare": r}) for s, t, r in ROWS]
    assert advised(model, pairs)[0] == ""


def test_a_large_fleet_seen_once_is_not_taken_for_one_machine(model):
    pairs = [(f"m{i}", {"time": T * 1000 + 20 * i, "site": "ab"[i % 2], **ROWS[0][2]}) for i in range(200)]
    assert advised(model, pairs)[0] == ""


def test_machines_that_are_named_in_their_fields_are_never_advised_into_one_stream(model):
    assert advised(model, [(None, {"time": t, "values": {s: r}}) for s, t, r in ROWS])[0] == ""


def test_a_machine_that_spans_partitions_is_told_how_to_key_its_rows(model):
    keys, values = zip(*GATEWAYS["change events"](ROWS), strict=True)
    messages = messages_of(values[:12], list(keys[:12])) + messages_of(
        values[12:], list(keys[12:]), partition=1
    )
    assert "message.key.columns" in dict(examine(model, MessageFormat(), messages).lines)["Problem"]


def test_check_prints_the_advice_and_fails_until_it_is_taken(model, embedded, capsys):
    embedded.create_topic(topic := unique("sensors"), 1)
    send(embedded, topic, [(str(i), as_bytes({"pump": s, "ts": t, **r})) for i, (s, t, r) in enumerate(ROWS)])
    with pytest.raises(UserError, match="useful warning"):
        check(model, Connection(brokers=embedded.brokers), [topic], MessageFormat())
    assert capsys.readouterr().out.splitlines()[-1] == "Use --stream-from pump"
    check(model, Connection(brokers=embedded.brokers), [topic], MessageFormat(stream_from="pump"))
