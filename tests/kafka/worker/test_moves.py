"""Partitions are added, and streams move."""

import time

import pytest
from confluent_kafka.admin import NewPartitions

from stream_detector.kafka.worker import worker as worker_module
from stream_detector.kafka.worker.member import Member
from stream_detector.kafka.worker.moves import Moves
from tests.support.brokers import wait_for
from tests.support.workers import Rows, by_id, open_episodes, settling_model

ROWS = Rows(12, 400, faults=[(stream, 150, 300) for stream in range(12)])
QUICK = {"topic.metadata.refresh.interval.ms": 500}


@pytest.fixture
def plant(apache, plant_on):
    """Every stream is in an episode, in one of two partitions."""
    plant = plant_on(apache, settling_model())
    plant.send(ROWS.messages(0, 200))
    return plant


def assert_uninterrupted(plant):
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def test_new_partition_is_read_within_a_minute_with_default_settings_and_no_stream_is_silent(plant):
    worker = plant.thread(silent_after="5s")
    plant.catch_up()
    plant.add_partitions(1)
    added, second = time.monotonic(), 200
    while not all(commit.offset > 0 for commit, _ in plant.commits()):
        assert time.monotonic() < added + 60
        plant.send(ROWS.messages(second, second := second + 1))
        time.sleep(0.3)
    plant.send(ROWS.messages(second))
    assert_uninterrupted(plant)
    assert worker.metric("moved_streams_total") > 0


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_faults_go_on_alerting_when_streams_move_between_workers(plant, delivery):
    workers = [plant.thread(QUICK, delivery=delivery) for _ in range(2)]
    plant.catch_up()
    plant.add_partitions(3)
    plant.send(ROWS.messages(200))
    assert_uninterrupted(plant)
    assert len(plant.alerts()) == len(ROWS.alerts(plant.model))
    assert sum(worker.metric("streams", state="normal") for worker in workers) == 12
    assert not any(worker.metric("split_streams_total") for worker in workers)


def test_streams_move_at_the_right_row_in_a_backlog_that_overfills_the_queues(plant, crash, monkeypatch):
    monkeypatch.setattr(worker_module, "_QUEUED_MESSAGES", 30)
    monkeypatch.setattr("stream_detector.kafka.client.fetch.BATCH", 20)
    crash(plant.thread().wait_until_ready())
    plant.send(ROWS.messages(200, 250))
    plant.add_partitions(1)
    plant.send(message for message in ROWS.messages(250) if message[0] < "m5")
    plant.send(message for message in ROWS.messages(250) if message[0] >= "m5")
    plant.thread()
    assert_uninterrupted(plant)


@pytest.mark.parametrize("step", ["_answer", "_take_in", "done"])
def test_move_survives_a_crash_at_each_step(plant, crash, monkeypatch, step):
    first = plant.thread(QUICK)
    plant.catch_up()
    plant.add_partitions(1)
    with monkeypatch.context() as patch:
        if step != "done":
            patch.setattr(Moves, step, lambda *_: None)
        plant.send(ROWS.messages(200, 220))
        field = {"_answer": "request", "_take_in": "replies", "done": "changes"}[step]
        wait_for(lambda: any(field in (commit.metadata or "") for commit, _ in plant.commits()))
        if step == "done":
            plant.catch_up()
        crash(first)
    plant.send(ROWS.messages(220))
    plant.thread()
    assert_uninterrupted(plant)


def test_from_latest_skips_nothing_of_a_partition_that_was_added_while_no_worker_ran(plant):
    first = plant.thread()
    plant.catch_up()
    first.stop()
    plant.add_partitions(1)
    plant.send(ROWS.messages(200))
    plant.thread(**{"from": "latest"})
    assert_uninterrupted(plant)


def test_silent_stream_that_speaks_in_its_new_partition_has_recovered(plant):
    plant.thread(QUICK, silent_after="1s")
    wait_for(lambda: len(plant.alerts(kind="silent")) == 12)
    plant.add_partitions(1)
    plant.send(ROWS.messages(200))
    wait_for(lambda: len(plant.alerts(kind="silent", reason="recovered")) == 12)
    wait_for(lambda: len(plant.alerts(kind="silent", state="firing")) == 24)
    assert len(open_episodes(plant.alerts())) == 12


def test_stream_that_is_sent_to_two_partitions_at_once_is_reported_and_stalls_neither(plant, caplog):
    worker = plant.thread(QUICK)
    plant.catch_up()
    plant.add_partitions(1)
    for second in range(200, 210):
        plant.send(list(ROWS.messages(second, second + 1))[:1], partition=1 + second % 2)
    plant.catch_up()
    assert worker.metric("split_streams_total")
    assert 'The stream "m0" is in both' in caplog.text


def test_streams_move_between_partitions_that_have_different_models(plant, caplog):
    plant.thread(QUICK)
    plant.path = plant.folder / "other.model"
    settling_model(3, seed=1).save(plant.path)
    plant.catch_up()
    plant.thread(QUICK).wait_until_ready()
    wait_for(lambda: plant.alerts(reason="model_changed"))
    plant.add_partitions(3)
    plant.send(ROWS.messages(200, 280))
    plant.catch_up()
    # Three have their fault in the fourth sensor.
    assert len(open_episodes(plant.alerts(kind="anomaly"))) >= 9
    plant.send(ROWS.messages(280))
    plant.catch_up()
    # A stream that gains the fourth sensor during its fault takes the fault for normal, and its end for a fault.
    left_open = {(alert["stream"], alert["sensors"][0]["name"]) for alert in open_episodes(plant.alerts())}
    assert left_open <= {("m3", "s3"), ("m7", "s3"), ("m11", "s3")}


def test_partitions_added_during_a_revocation_do_not_hold_up_the_group(plant, monkeypatch):
    first, hand_over = plant.thread(kafka=QUICK), Member.hand_over
    plant.catch_up()

    def slowly(member, partitions):
        monkeypatch.setattr(Member, "hand_over", hand_over)
        admin = plant.broker.admin()
        admin.create_partitions([NewPartitions(plant.topic, 3)])[plant.topic].result()
        time.sleep(3)  # the client hears of them meanwhile
        hand_over(member, partitions)

    monkeypatch.setattr(Member, "hand_over", slowly)
    second = plant.thread(kafka=QUICK)
    wait_for(lambda: any(second.metric("restores_total", outcome=each) for each in ("restored", "new")))
    first.wait_until_ready()
    second.stop()
    plant.partitions = 3
    plant.send(ROWS.messages(200))
    assert_uninterrupted(plant)
