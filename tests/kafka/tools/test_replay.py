import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.messages import Decoder
from stream_detector.kafka.tools.replay import LONGEST_PAUSE, as_messages, replay, schedule
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from tests.support.brokers import read, unique
from tests.support.messages import PARTITION, messages_of, rows_of, schema_of
from tests.support.models import make_batch, make_model

SENSORS = ("Pressure (bar)", 'a"b\\', "motor.temp", "\u00b0C")
HEADER = 'Pressure (bar),"a""b\\",motor.temp,\u00b0C'
READINGS = ["0.1,1e308,-200,Bad", "4.199999999999999,5e-324,-0.0,", ",,,", "1,2,3,true"]
FILES = {
    "dates": (
        {"file_format": {"missing": "-200"}},
        "time",
        ["2026-03-01T08:00:00.000001+01:00", "", "2026-03-01 09:00", "2399-01-01T00:00:00Z"],
    ),
    "local": (
        {"time": "Date,Time", "file_format": {"day_first": True, "timezone": "Europe/Oslo"}},
        "Date,Time",
        [f"01/03/2026,08:0{i}" for i in range(4)],
    ),
    "codes": (
        {"file_format": {"time_format": "%Y-%d-%m %H:%M", "timezone": "Asia/Tokyo"}},
        "time",
        [f"2026-01-03 08:0{i}" for i in range(4)],
    ),
    "counter": (
        {"time_kind": "counter", "time": "cycle", "stream": "unit"},
        "cycle,unit",
        ["1,7", "2.000001,007", "3,", "123456789012, a b "],
    ),
    "no time": ({"time_kind": "none"}, "other", ["a"] * 4),
    "extras": (
        {"time_kind": "none", "records": True, "keep": "id", "where": "kind==pump", "reset_on": "service"},
        "id,kind,service",
        ["007,pump,1.50", "1e3,,2", '"a,""b",fan,', "=1+1,pump,2"],
    ),
}


def both_ways(path, schema):
    rows = joined(read_batches([path], schema))
    values, keys = as_messages(rows, schema)
    decoded = Decoder(schema, MessageFormat()).decode(PARTITION, messages_of(values, keys))
    assert not decoded.rejects
    return [[repr(row[1:]) for row in rows_of(batch)] for batch in (rows, decoded.batch)]


@pytest.mark.parametrize("kind", FILES)
def test_a_worker_decodes_the_very_rows_of_the_file(kind, tmp_path):
    columns, header, cells = FILES[kind]
    lines = [f"{header},{HEADER}", *map(",".join, zip(cells, READINGS, strict=True))]
    (tmp_path / "rows.csv").write_text("\n".join(lines), encoding="utf-8")
    in_file, on_topic = both_ways(tmp_path / "rows.csv", schema_of(SENSORS, **columns))
    assert len(in_file) == 4
    assert on_topic == in_file


def test_one_tag_rows_are_sent_as_one_tag_messages(tmp_path):
    (tmp_path / "rows.csv").write_text(
        "Name,time,Reading\npressure,1772348400,4.1\nflow,1772348400,1\nTemperature,1772348401,Bad"
    )
    in_file, on_topic = both_ways(tmp_path / "rows.csv", schema_of(tag="Name", value="Reading"))
    assert len(in_file) == 3
    assert on_topic == in_file


def test_a_paced_replay_runs_streams_side_by_side_and_keeps_each_in_order():
    rows = make_batch(np.zeros((7, 1)), [0, 60, 30, 120, 0, 60, 10**9], "a a a a b b b".split())  # noqa: SIM905
    ordered, seconds = schedule(rows, speed=60, gap=180 * TICKS)
    assert ordered.position.tolist() == [1, 5, 2, 3, 6, 4, 7]
    assert seconds.tolist() == [0, 0, 1, 1, 1, 2, 2 + LONGEST_PAUSE]


@pytest.fixture
def files(tmp_path):
    make_model(1, stream="machine").save(tmp_path / "model")
    machines = ["21", "foobar", "a-little-bit-long-string", "abc"]
    rows = [(1772348400 + second, machine, 50.0) for machine in machines for second in range(5)]
    pl.DataFrame(rows, ["time", "machine", "s0"], orient="row").write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv", "--model", tmp_path / "model"


def test_keys_go_to_the_partitions_that_java_clients_choose(cli, broker, files):
    murmur2 = {
        b"21": -973932308,
        b"foobar": -790332482,
        b"a-little-bit-long-string": -985981536,
        b"abc": 479470107,
    }
    topic = unique("sensors")
    broker.create_topic(topic, 11)
    done = cli("replay", *files, "--brokers", broker.brokers, "--topic", topic)
    assert "Sent 20 rows" in done.stderr
    found = {(message.key(), message.partition()) for message in read(broker, topic)}
    assert found == {(key, (hashed & 0x7FFFFFFF) % 11) for key, hashed in murmur2.items()}


def test_speed_spreads_rows_over_time_on_a_topic_that_it_creates(cli, broker, files):
    topic = unique("sensors")
    cli("replay", *files, "--brokers", broker.brokers, "--topic", topic, "--speed", 10)
    sent = sorted(
        (message.timestamp()[1], json.loads(message.value())["time"]) for message in read(broker, topic)
    )
    assert len(sent) == 20
    assert sent[-1][0] - sent[0][0] >= 380  # four seconds at ten times the speed
    assert all(earlier[1] <= later[1] for earlier, later in pairwise(sent))


def test_a_file_that_does_not_fit_the_model_sends_nothing(cli, embedded, files):
    files[0].write_text("time,machine,other\n1772348400,a,1\n")
    done = cli("replay", *files, "--brokers", embedded.brokers, "--topic", "sensors", ok=False)
    assert '"s0"' in done.stderr
    assert read(embedded, "sensors") == []


def test_a_broker_that_goes_away_ends_the_replay_with_one_sentence(embedded, monkeypatch):
    monkeypatch.setattr("stream_detector.kafka.tools.replay.ensure_topics", lambda *_: embedded.stop())
    connection = Connection(brokers=embedded.brokers, kafka={"message.timeout.ms": "500"})
    with pytest.raises(UserError, match='Kafka did not take every row for "sensors"'):
        replay(connection, "sensors", schema_of(), [make_batch(np.zeros((5, 2)))], None, 0)
