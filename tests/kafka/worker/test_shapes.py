"""Through a broker and a worker, every way of sending the same readings gives the alerts of the file."""

import json

import numpy as np
import polars as pl
import pytest

from stream_detector.cli.models.score import score
from stream_detector.inputs.files.reader import read_batches
from stream_detector.kafka.tools.replay import replay
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.models.scoring import Outputs
from tests.support.brokers import read, wait_for
from tests.support.messages import GATEWAYS, SHAPES, as_bytes
from tests.support.models import START, make_model
from tests.support.registry import Registry, reading_schema
from tests.support.workers import Plant, Rows, by_id

SENSORS = ["s0", "s1", "s2", "s3"]
ROWS = Rows(streams=3, seconds=400, faults=[(0, 150, 170), (1, 190, 260), (2, 300, 330)])
ROWS.values[400:460:3, 2] = np.nan
TABLE = pl.DataFrame({"machine": ROWS.streams, "time": START // TICKS + ROWS.seconds}).hstack(
    pl.DataFrame(ROWS.values, SENSORS).fill_nan(None)
)
READINGS = [
    (machine, time, dict(zip(SENSORS, values, strict=True))) for machine, time, *values in TABLE.rows()
]
ONE_TAG = TABLE.unpivot(SENSORS, index=["machine", "time"], variable_name="tag").sort(
    "time", maintain_order=True
)


def alerts_of_file(plant, table):
    table.write_csv(plant.folder / "rows.csv")
    outputs = Outputs(out=plant.folder / "scores.csv", alerts=plant.folder / "alerts.jsonl")
    score(plant.path, [plant.folder / "rows.csv"], outputs, FileFormat())
    alerts = by_id(map(json.loads, outputs.alerts.read_text().splitlines()))
    assert len(alerts) >= 4
    return alerts


def alerts_of_topic(plant):
    plant.catch_up()
    return by_id(plant.alerts())


def send_file(plant):
    schema = plant.model.schema
    replay(plant.connection, plant.topic, schema, read_batches([plant.folder / "rows.csv"], schema), None, 0)


@pytest.mark.parametrize("shape", SHAPES | GATEWAYS)
def test_each_shape_gives_the_alerts_of_the_file(shape, broker, tmp_path):
    with Plant(broker, tmp_path, make_model(stream="machine")) as plant:
        pairs = (SHAPES | GATEWAYS)[shape](READINGS)
        if shape == "change events":  # keyed as with message.key.columns, so that a machine has one partition
            pairs = [
                (json.dumps({"machine": event["payload"]["after"]["machine"]}), event) for _, event in pairs
            ]
        plant.send((key, as_bytes(value)) for key, value in pairs)
        plant.thread(silent_after="never")
        assert alerts_of_topic(plant) == alerts_of_file(plant, TABLE)


def test_protobuf_gives_them_too(broker, tmp_path):
    with Registry() as registry, Plant(broker, tmp_path, make_model(stream="machine")) as plant:
        write = registry.protobuf_writer(SENSORS)
        plant.send([(key, write({"time": {"seconds": time}, **values})) for key, time, values in READINGS])
        plant.thread(messages=MessageFormat(schema_registry=registry.url), silent_after="never")
        assert alerts_of_topic(plant) == alerts_of_file(plant, TABLE)


def test_avro_gives_them_too_and_a_registry_outage_only_pauses(broker, tmp_path):
    with Registry() as registry, Plant(broker, tmp_path, make_model(stream="machine")) as plant:
        write = registry.writer(reading_schema(SENSORS))
        plant.send([(key, write({"time": time * 1000, **values})) for key, time, values in READINGS])
        registry.outage, asked = 503, len(registry.requests)
        worker = plant.thread(messages=MessageFormat(schema_registry=registry.url), silent_after="never")
        wait_for(lambda: worker.check() or len(registry.requests) >= asked + 3)
        assert all(commit.offset <= 0 for commit, _ in plant.commits())
        registry.outage = None
        assert alerts_of_topic(plant) == alerts_of_file(plant, TABLE)
        assert read(broker, plant.dead_letter_topic) == []


@pytest.mark.parametrize(
    "columns",
    [
        {"time_kind": "none", "stream": "machine"},
        {
            "time_kind": "counter",
            "stream": "machine",
            "keep": "lot",
            "where": ["mode==run", "s3>48"],
            "reset_on": "service",
        },
        {"stream": "machine", "resample": "2s", "interval": 2},
    ],
    ids=["no time", "extras", "resampled"],
)
def test_a_replay_gives_the_alerts_of_the_file(columns, broker, tmp_path):
    second = pl.col("time") - START // TICKS
    mode = pl.when(second.is_between(240, 244)).then(pl.lit("stop")).otherwise(pl.lit("run"))
    table = TABLE.with_columns(lot=second / 2, mode=mode, service=second // 320)
    with Plant(broker, tmp_path, make_model(**columns)) as plant:
        expected = alerts_of_file(plant, table)
        send_file(plant)
        plant.thread(silent_after="never")
        assert alerts_of_topic(plant) == expected


@pytest.mark.parametrize("batched", [False, True])
def test_records_give_the_same_alerts_each_under_its_own_id(batched, broker, tmp_path):
    table = TABLE.drop("machine", "time").with_row_index("id")
    with Plant(broker, tmp_path, make_model(records=True, time_kind="none", keep="id")) as plant:
        expected = alerts_of_file(plant, table)
        if batched:
            plant.send((None, as_bytes(part.to_dicts())) for part in table.iter_slices(50))
        else:
            send_file(plant)
        plant.thread()
        found = [
            {a["keep"]["id"]: (a["score"], a["sensors"]) for a in each.values()}
            for each in (alerts_of_topic(plant), expected)
        ]
        assert found[0] == found[1]


def test_one_tag_messages_give_the_alerts_of_the_file_across_a_kill(broker, tmp_path):
    messages = [(row["machine"], as_bytes(row)) for row in ONE_TAG.to_dicts()]
    middle = 200 * 12 + 5  # within an interval and within an episode
    with Plant(broker, tmp_path, make_model(stream="machine", tag="tag", value="value")) as plant:
        plant.send(messages[:middle])
        first = plant.process("--silent-after=never")
        plant.catch_up()
        plant.send(messages[middle : middle + 100])
        first.close()
        plant.send(messages[middle + 100 :])
        plant.thread(silent_after="never")
        assert alerts_of_topic(plant) == alerts_of_file(plant, ONE_TAG)
