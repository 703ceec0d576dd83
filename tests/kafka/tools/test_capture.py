import io
import shlex
import signal
import subprocess
import sys
import time
from threading import Event

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.infer.history import read_history
from stream_detector.inputs.messages import Decoder
from stream_detector.kafka.client.clients import new_producer
from stream_detector.kafka.tools.capture import capture
from stream_detector.settings.columns import Columns
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.tools import Capturing
from tests.support.brokers import read, send, unique, wait_for
from tests.support.messages import GATEWAYS, PARTITION, SHAPES, as_bytes, rows_of
from tests.support.registry import Registry, reading_schema
from tests.support.workers import Plant, Rows

SECONDS = 1_772_348_400
ROWS = [
    (f"pump-{i % 2}", SECONDS + i, {"pressure": 4 + i / 7, "temperature": -70.5 - i % 5}) for i in range(60)
]
TAGS = [
    (s, {"tag": tag, "value": value, "ts": t}) for s, t, readings in ROWS for tag, value in readings.items()
]


def fill(broker, pairs):
    topic = unique("sensors")
    broker.create_topic(topic, 1)
    send(broker, topic, [(key, as_bytes(value)) for key, value in pairs])
    return topic


def captured(broker, topic, folder, options=None, **settings):
    """The file's text, and the account of it."""
    file, capturing = io.BytesIO(), Capturing(topic=topic, out=folder / "rows.csv", **(options or {}))
    account = capture(Connection(brokers=broker.brokers), capturing, MessageFormat(**settings), file, Event())
    return file.getvalue().decode(), account


def flags_of(account, command):
    words = shlex.split(next(line for line in account.splitlines() if f"stream-detector {command}" in line))
    flags = {flag[2:].replace("-", "_"): value for flag, value in zip(words[3::2], words[4::2], strict=True)}
    return {name: value for name, value in flags.items() if name not in ("out", "brokers", "topic")}


def read_both(embedded, pairs, tmp_path):
    """The file and the topic, each read with the options that `capture` printed."""
    topic = fill(embedded, pairs)
    text, account = captured(embedded, topic, tmp_path)
    (tmp_path / "rows.csv").write_text(text)
    history = read_history([tmp_path / "rows.csv"], Columns(**flags_of(account, "train")))
    live = Decoder(history.schema, MessageFormat(**flags_of(account, "run"))).decode(
        PARTITION, read(embedded, topic)
    )
    return history, live


@pytest.mark.parametrize(
    "pairs",
    [*(shape(ROWS) for shape in SHAPES.values()), TAGS, [(None, readings) for _, _, readings in ROWS]],
    ids=[*SHAPES, "one tag", "no key or time"],
)
def test_the_printed_commands_read_the_file_and_the_topic_alike(pairs, embedded, tmp_path):
    history, live = read_both(embedded, pairs, tmp_path)
    assert len(history.schema.sensors) == 2
    assert len(history.rows) >= 60
    first = 1 if pairs[0][0] else 2  # without a key, the file's one stream has another name
    in_file, on_topic = (
        sorted(repr(row[first:]) for row in rows_of(rows)) for rows in (history.rows, live.batch)
    )
    assert in_file == on_topic


@pytest.mark.parametrize("shape", [*GATEWAYS][:5])
def test_a_gateways_messages_are_captured_without_their_bad_readings(shape, embedded, tmp_path):
    rows = [*ROWS, ("pump-0", SECONDS + 60, {"pressure": None, "temperature": 1.5})]
    history, live = read_both(embedded, GATEWAYS[shape](rows), tmp_path)
    assert len(history.schema.sensors) == 2
    assert np.isnan(history.rows.values).sum() == 1
    assert [row[1:] for row in rows_of(history.rows)] == [row[1:] for row in rows_of(live.batch)]


def test_readings_that_each_have_a_time_field_get_one_time_column(embedded, tmp_path):
    history, live = read_both(embedded, GATEWAYS["a list for each sensor"](ROWS), tmp_path)
    assert history.schema.sensors == ("pressure.value", "temperature.value")
    assert history.rows.time[::2].tolist() == live.batch.time.tolist() == [t * 10**6 for _, t, _ in ROWS]


def test_a_column_that_stays_empty_is_never_written(embedded, tmp_path):
    text, account = captured(
        embedded, fill(embedded, [("a", {"ts": SECONDS, "p": 1.5, "wave": [1, 2]})]), tmp_path
    )
    assert text.split()[0] == "stream,ts,p"
    assert 'held no value: "wave"' in account
    with pytest.raises(UserError, match='"wave" would be empty'):
        captured(embedded, fill(embedded, [("a", {"ts": SECONDS, "wave": [1, 2]})]), tmp_path)


def test_late_fields_clashing_names_and_formulas_are_kept_as_text(embedded, tmp_path):
    pairs = [("=cmd", {"ts": 1, "stream": -1})] * 6000 + [
        ("b", b"junk"),
        ("b", None),
        ("b", {"ts": 2, "m": {"t": "@x"}}),
    ]
    text, account = captured(embedded, fill(embedded, pairs), tmp_path, field={"temp": "m.t"})
    lines = text.splitlines()
    assert (len(lines), lines[0], lines[1], lines[-1]) == (
        6002,
        "kafka_stream,ts,stream,temp",
        "'=cmd,1,-1,",
        "b,2,,'@x",
    )
    assert "Left out 1 as not_json" in account


def test_avro_is_captured_too(embedded, tmp_path):
    with Registry() as registry:
        record = registry.writer(reading_schema(["pressure"]))({"time": SECONDS * 1000, "pressure": 4.1})
        text, account = captured(
            embedded, fill(embedded, [("a", record)]), tmp_path, schema_registry=registry.url
        )
    assert text.split() == ["stream,time,pressure", "a,2026-03-01T07:00:00Z,4.1"]
    assert flags_of(account, "run") == {"schema_registry": registry.url}


def test_past_and_max_rows_choose_the_stretch(apache, tmp_path):
    topic = fill(apache, [])
    producer = new_producer(Connection(brokers=apache.brokers))
    for hours in (5, 4, 2, 1):
        producer.produce(
            topic, as_bytes({"ts": hours}), b"a", timestamp=int(time.time() - hours * 3600) * 1000
        )
    assert producer.flush(60) == 0
    assert captured(apache, topic, tmp_path, {"past": "3h"})[0].split() == ["stream,ts", "a,2", "a,1"]
    assert captured(apache, topic, tmp_path, {"max_rows": 1})[0].split() == ["stream,ts", "a,5"]


def test_ctrl_c_saves_what_has_come(embedded, tmp_path):
    topic, said = fill(embedded, SHAPES["flat"](ROWS)), tmp_path / "said"
    options = [
        "--brokers",
        embedded.brokers,
        "--topic",
        topic,
        "--out",
        tmp_path / "rows.csv",
        "--duration",
        "1h",
    ]
    with (
        said.open("w") as file,
        subprocess.Popen(
            [sys.executable, "-m", "stream_detector", "capture", *options], stderr=file
        ) as process,
    ):
        try:
            wait_for(lambda: "Read 60 messages" in said.read_text(), why=said.read_text)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 61


def test_an_empty_topic_leaves_an_older_file_alone(cli, embedded, tmp_path):
    (tmp_path / "rows.csv").write_text("older")
    done = cli(
        "capture",
        "--brokers",
        embedded.brokers,
        "--topic",
        fill(embedded, []),
        "--out",
        tmp_path / "rows.csv",
        ok=False,
    )
    assert "--duration" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def test_capture_then_train_then_run_needs_no_editing(cli, broker, tmp_path):
    pytest.importorskip("tensorflow")
    plant_rows = Rows(streams=2, seconds=700, faults=[(1, 650, 700)])
    rows = zip(plant_rows.streams, plant_rows.seconds.tolist(), plant_rows.values.tolist(), strict=True)
    metrics = SHAPES["telegraf"]([(s, SECONDS + t, dict(zip("abcd", v, strict=True))) for s, t, v in rows])
    pairs = [(key, as_bytes(value)) for key, value in metrics]
    with Plant(broker, tmp_path) as plant:
        plant.send(pairs[:1200])
        said = cli(
            "capture", "--brokers", broker.brokers, "--topic", plant.topic, "--out", "rows.csv", cwd=tmp_path
        )
        train, run = (
            shlex.split(line)[1:] for line in said.stderr.splitlines() if line.startswith("  stream-")
        )
        cli(*train, "--epochs", 1, cwd=tmp_path)
        assert "The messages fit the model." in cli(*run, "--check", cwd=tmp_path).stdout
        plant.send(pairs[1200:])
        plant.thread(silent_after="never")
        plant.catch_up()
        fired = [(alert["stream"], alert["sensors"][0]["name"]) for alert in plant.alerts(state="firing")]
        assert ("m1", "b") in fired
