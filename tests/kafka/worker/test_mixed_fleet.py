"""A topic with several types of machine, and a trial beside the live worker."""

import json

import polars as pl
import pytest

from stream_detector.cli.models.scoring import write_scores
from stream_detector.inputs.files.reader import read_batches
from stream_detector.kafka.tools.check import check
from stream_detector.settings.base import TICKS
from stream_detector.settings.messages import MessageFormat
from tests.support.brokers import read, wait_for
from tests.support.models import START, make_model, mixed, normal_rows
from tests.support.workers import Rows, by_id

SENSORS = {"pump": ["flow", "heat", "hum"], "fan": ["rpm", "heat", "amps", "dust"], "oven": ["door", "gas"]}
STREAMS = {"p1": "pump", "p2": "pump", "f1": "fan", "f2": "fan", "o1": "oven"}
MODEL = mixed(
    {kind: make_model(SENSORS[kind], seed=len(kind), stream="machine") for kind in ("pump", "fan")},
    {"p1": "pump"},
)


def fleet(seconds=120):
    """Each stream has a fault. Only those that end in 2 say what they are."""
    for second in range(seconds):
        for number, (stream, kind) in enumerate(STREAMS.items()):
            values = normal_rows(1, len(SENSORS[kind]), 10 * second + number)[0].round(3)
            values[0] += 20 * (50 + number <= second < 80)
            row = {"machine": stream, "time": START // TICKS + second} | (
                {"type": kind} if "2" in stream else {}
            )
            yield row | dict(zip(SENSORS[kind], values.tolist(), strict=True))


def send(plant, rows):
    plant.send((row["machine"], json.dumps(row)) for row in rows)


def test_two_types_of_machine_get_the_alerts_of_score_and_a_third_is_counted(
    broker, plant_on, tmp_path, caplog
):
    plant, rows = plant_on(broker, MODEL), list(fleet())
    pl.DataFrame(rows, infer_schema_length=None).write_csv(tmp_path / "rows.csv")
    with (tmp_path / "scores").open("wb") as scores, (tmp_path / "alerts").open("wb") as alerts:
        tally = write_scores(MODEL, read_batches([tmp_path / "rows.csv"], MODEL.schema), None, scores, alerts)
    expected = by_id(map(json.loads, (tmp_path / "alerts").read_text().splitlines()))
    assert {(alert["stream"], alert["member"]) for alert in expected.values()} == set(STREAMS.items()) - {
        ("o1", "oven")
    }
    assert 'Without a member: rows of "o1"' in str(tally)

    send(plant, rows[:300])
    first = plant.thread()
    plant.catch_up()
    assert first.metric("rows_total", status="no_member") == 60
    assert first.metric("member_rows_total", member="fan") == 120
    assert first.metric("threshold", member="fan") == MODEL.members[1].manifest.policy.threshold
    assert first.metric("stream_score", topic=plant.topic, stream="f1", member="fan") > 0
    first.stop()
    send(plant, rows[300:])
    plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == expected
    assert not read(broker, plant.dead_letter_topic)
    assert "No member of the model fits" in caplog.text
    assert "has no field for" not in caplog.text


def test_a_known_machine_whose_fields_are_renamed_still_gives_dead_letters(broker, plant_on):
    plant = plant_on(broker, MODEL)
    send(plant, [{"machine": "p1", "time": START // TICKS, "Durchfluss": 50}])
    plant.thread()
    plant.catch_up()
    assert [message.key() for message in read(broker, plant.dead_letter_topic)] == [b"p1"]


def test_check_judges_each_members_rows_by_its_own_sensors(broker, plant_on, capsys):
    plant = plant_on(broker, MODEL)
    send(plant, fleet(40))
    check(MODEL, plant.connection, [plant.topic], MessageFormat())
    said = capsys.readouterr().out
    assert '"fan": 80 rows of "f1", "f2"' in said
    assert "40 hold no sensor of any member" in said
    assert "The messages fit the model." in said


@pytest.mark.parametrize("source", ["flags", "file", "variables"])
def test_a_shadow_touches_nothing_of_the_live_workers(plant, source, monkeypatch):
    rows, named = (
        Rows(2, 90, [(0, 50, 70)]),
        {"score_topic": plant.score_topic, "dead_letter_topic": f"{plant.group}-bad"},
    )
    plant.send([*rows.messages(), ("m0", "junk")])
    flags = [f"--{name.replace('_', '-')}={topic}" for name, topic in named.items()]
    if source == "file":
        (plant.folder / "live.yaml").write_text(json.dumps(named))
        flags = ["--config", plant.folder / "live.yaml"]
    for name, topic in named.items() if source == "variables" else ():
        monkeypatch.setenv(f"STREAM_DETECTOR_{name.upper()}", topic)
    worker = plant.process("--shadow", *([] if source == "variables" else flags))
    wait_for(lambda: worker.metric("shadow_stream_detector_dead_letters_total"), why=worker.log)
    assert not worker.metric("rows_total")
    assert worker.stop() == 0
    assert by_id(plant.read(f"{plant.group}.shadow.alerts")) == rows.alerts(plant.model)
    admin = plant.broker.admin()
    made = {name for name in admin.list_topics(timeout=60).topics if plant.group in name} - {plant.topic}
    assert made == {f"{plant.group}.shadow.{use}" for use in ("alerts", "scores", "dead-letters", "state")}
    assert all(commit.offset < 0 for commit, _ in plant.commits())
