import json

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from stream_detector.errors import UserError
from stream_detector.inputs.messages import Decoder, RegistryUnavailable
from tests.support.brokers import read, wait_for
from tests.support.models import make_model
from tests.support.workers import Rows, by_id

ROWS = Rows(4, 250, faults=[(1, 150, 200)])
GOOD = {"time": "2026-03-01T00:00:00Z", "s0": 50, "s1": 50, "s2": 50, "s3": 50}


def warnings(caplog, word):
    return [text for text in caplog.messages if word in text]


def test_bad_messages_are_dead_letters_and_the_rest_of_the_batch_is_scored(broker, plant_on):
    plant = plant_on(broker, partitions=1)
    bad = {
        "not_json": (b"x", b"\xff\x00 not json"),
        "wrong_shape": (b"x", b"42"),
        "no_stream": (None, json.dumps(GOOD).encode()),
        "no_time": (b"x", json.dumps(GOOD | {"time": None}).encode()),
        "no_values": (b"x", json.dumps(dict.fromkeys(GOOD) | {"time": GOOD["time"]}).encode()),
        "key_too_long": (b"k" * 300, json.dumps(GOOD).encode()),
    }
    plant.send([*ROWS.messages(0, 100), *bad.values(), (b"m1", None), *ROWS.messages(100)])
    worker = plant.thread()
    plant.catch_up()
    letters = [(dict(letter.headers()), letter) for letter in read(broker, plant.dead_letter_topic)]
    assert {headers["reason"].decode(): (letter.key(), letter.value()) for headers, letter in letters} == bad
    assert sorted(int(headers["offset"]) for headers, _ in letters) == list(range(400, 406))
    assert all(headers["topic"] == plant.topic.encode() and headers["detail"] for headers, _ in letters)
    assert worker.metric("tombstones_total") == 1
    assert worker.metric("dead_letters_total", reason="not_json") == 1
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def test_dead_letter_too_large_for_its_topic_is_cut_and_says_so(broker, plant_on):
    plant = plant_on(broker, partitions=1)
    plant.send([(b"k" * 20_000, b"x" * 979_000)])
    plant.thread()
    plant.catch_up()
    [letter] = read(broker, plant.dead_letter_topic)
    assert (len(letter.key()), len(letter.value()), dict(letter.headers())["truncated"]) == (
        10_000,
        900_000,
        b"true",
    )


def test_flood_of_dead_letters_is_one_log_line(plant, caplog):
    plant.send([("x\nforged line", "\x1b[31m\nforged line")] * 5000)
    worker = plant.thread()
    plant.catch_up()
    assert worker.metric("dead_letters_total", reason="not_json") == 5000
    [line] = warnings(caplog, "not_json")
    assert line.isprintable()


def test_limit_lowered_under_a_worker_stops_it_before_its_commit_and_the_next_start_adapts(apache, plant_on):
    plant = plant_on(apache, partitions=1)
    first, admin = plant.thread().wait_until_ready(), apache.admin()
    limit = ConfigEntry("max.message.bytes", "40000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", plant.dead_letter_topic, incremental_configs=[limit])
    admin.incremental_alter_configs([topic])[topic].result()
    wait_for(lambda: admin.describe_configs([topic])[topic].result()[limit.name].value == limit.value)
    plant.send([(b"x", b"x" * 50_000)])
    with pytest.raises(
        UserError, match=r"refused a message for .*dead-letters.* Raise the topic's max\.message"
    ):
        first.outcome.result(60)
    assert plant.commits()[0][0].offset == 0
    plant.workers.clear()
    plant.thread()
    plant.catch_up()
    assert len(read(apache, plant.dead_letter_topic)) == 1


def test_registry_outage_pauses_the_worker_and_makes_no_dead_letter(plant, monkeypatch, caplog):
    def unavailable(*_):
        raise RegistryUnavailable("The registry is away.")

    with monkeypatch.context() as outage:
        outage.setattr(Decoder, "decode", unavailable)
        plant.send(ROWS.messages())
        plant.thread()
        wait_for(lambda: warnings(caplog, "waiting for the Schema Registry"))
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert not read(plant.broker, plant.dead_letter_topic)


def test_keyless_stream_spread_over_partitions_is_reported_with_the_fix(broker, plant_on, caplog):
    plant = plant_on(broker, make_model(stream="machine"))
    keyless = [(None, json.dumps(json.loads(value) | {"machine": key})) for key, value in ROWS.messages()]
    for partition in (0, 1):
        plant.send(keyless[partition::3], partition)
    worker = plant.thread()
    plant.catch_up()
    [no_key], [split] = warnings(caplog, "have no key"), warnings(caplog, "is in both")
    assert "Give messages the stream id as their key" in no_key
    assert f"{plant.topic}[0]" in split
    assert f"{plant.topic}[1]" in split
    assert worker.metric("split_streams_total") == 4


def test_renamed_sensor_is_named_once(broker, plant_on, caplog):
    plant = plant_on(broker)
    plant.send((key, value.replace('"s2"', '"temperature"')) for key, value in ROWS.messages())
    plant.thread()
    plant.catch_up()
    assert len(warnings(caplog, '"s2"')) == 1


def test_million_keys_that_appear_once_leave_memory_and_metrics_bounded(apache, plant_on):
    plant, value = plant_on(apache), json.dumps(GOOD)
    worker = plant.process("--max-streams=20000", "--silent-after=never")
    memory = []
    for keys in (range(300_000), range(300_000, 1_000_000)):
        plant.send((f"key-{key}", value) for key in keys)
        plant.catch_up()
        memory.append(worker.metric("process_resident_memory_bytes"))
    assert 18_000 <= worker.metric("streams") <= 20_000
    assert worker.metric("evicted_streams_total") == 1_000_000 - worker.metric("streams")
    assert worker.metric("stream_score", stream="key-0") == 0
    assert memory[1] - memory[0] < 60 << 20
    assert "raise --max-streams" in worker.log()


def test_score_topic_has_the_scores_table_with_kept_columns_and_the_source(broker, plant_on):
    plant = plant_on(broker, make_model(records=True, keep="id,score"), partitions=1)
    rows = [GOOD | {"id": 'a"\n\u2028b', "score": 7}, GOOD | {"s0": 500}, GOOD | {"s0": 500}]
    plant.send((None, json.dumps(row)) for row in rows)
    plant.thread(score_topic=plant.score_topic)
    plant.catch_up()
    first, second, _ = sorted(plant.read(plant.score_topic), key=lambda row: row["source"]["offset"])
    columns = [
        "stream",
        "time",
        "score",
        "threshold",
        "above",
        "alerting",
        "lstm_error",
        "pca_error",
        "status",
    ]
    assert list(first) == [*columns, "keep", "source"]
    assert first["keep"] == {"id": 'a"\n\u2028b', "score": "7"}
    assert (first["time"], first["lstm_error"], first["above"], second["above"]) == (
        GOOD["time"],
        None,
        False,
        True,
    )
    assert second["source"] == {"topic": plant.topic, "partition": 0, "offset": 1}
    assert len(by_id(plant.alerts(kind="anomaly"))) == 2
