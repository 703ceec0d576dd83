"""Kafka loses rows, offsets or the state topic. The fault goes on alerting where it can, and every episode ends."""

import time

import pytest
from confluent_kafka import TopicPartition

from stream_detector.engine.engine import Engine
from stream_detector.kafka.client.clients import new_consumer, new_producer
from stream_detector.kafka.state.partition import PartitionState
from tests.support.brokers import wait_for
from tests.support.workers import Rows, by_id, open_episodes, published, settling_model

ROWS = Rows(3, 400, faults=[(0, 150, 300), (1, 170, 350)])


@pytest.fixture
def plant(apache, plant_on):
    return plant_on(apache, settling_model(), partitions=1)


def score_until(plant, first, end, **options):
    plant.send(ROWS.messages(first, end))
    worker = plant.thread(**options)
    plant.catch_up()
    return worker


def alerts_without(plant, first, end):
    engine = Engine(plant.model)
    return published(engine.process(ROWS.batch(0, first)).alerts + engine.process(ROWS.batch(end)).alerts)


def delete_state_topic(plant):
    admin = plant.broker.admin()
    admin.delete_topics([plant.state_topic])[plant.state_topic].result()
    wait_for(lambda: plant.state_topic not in admin.list_topics(timeout=60).topics)


def test_rows_deleted_before_they_were_read_are_a_gap_and_the_fault_goes_on(plant, caplog):
    score_until(plant, 0, 200).stop()
    plant.send(ROWS.messages(200))
    plant.delete_records(0, before=3 * 210)
    worker = plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == alerts_without(plant, 200, 210)
    assert [alert["reason"] for alert in plant.alerts(state="resolved")] == ["recovered"] * 2
    assert worker.metric("restores_total", outcome="restored") == 1
    assert worker.metric("skipped_offsets_total") == 30
    assert "were deleted before they were read" in caplog.text


def test_episodes_that_began_in_rows_that_cannot_be_replayed_end_and_the_faults_fire_again(
    plant, crash, monkeypatch
):
    monkeypatch.setattr(PartitionState, "snapshot_due", lambda *_, **__: False)
    score_until(plant, 0, 140).stop()
    crash(score_until(plant, 140, 200))
    plant.delete_records(0, before=3 * 190)
    score_until(plant, 200, 220)
    wait_for(lambda: len(plant.alerts(reason="state_lost")) == 2)
    plant.send(ROWS.messages(220, 280))
    plant.catch_up()
    assert sorted(alert["stream"] for alert in open_episodes(plant.alerts())) == ["m0", "m1"]
    plant.send(ROWS.messages(280))
    plant.catch_up()
    assert not open_episodes(plant.alerts())
    assert len(plant.alerts(state="firing")) == len(plant.alerts(state="resolved")) == 4


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_cold_start_ends_the_episodes_of_its_own_group_only(plant, delivery):
    plant.thread(group=f"{plant.group}-other")
    first = score_until(plant, 0, 200, silent_after="500ms", delivery=delivery)
    wait_for(lambda: len(plant.alerts(state="firing")) == 2 + 2 + 3)
    first.stop()
    plant.workers[0].stop()
    delete_state_topic(plant)
    plant.delete_records(0, before=3 * 200)
    second = plant.thread(delivery=delivery)
    wait_for(lambda: len(plant.alerts(reason="state_lost")) >= 5)
    second.stop()
    assert second.metric("restores_total", outcome="cold") == 1
    assert len(plant.alerts(reason="state_lost")) == 5
    assert not open_episodes(plant.alerts())


def test_group_whose_offsets_expired_goes_on_from_the_state_topic(plant):
    score_until(plant, 0, 200).stop()
    admin = plant.broker.admin()
    admin.delete_consumer_groups([plant.group])[plant.group].result()
    plant.delete_records(0, before=3 * 200)
    score_until(plant, 200, None)
    assert [alert["id"] for alert in plant.alerts()] == list(ROWS.alerts(plant.model))


def test_offset_moved_ahead_by_hand_is_a_gap(plant):
    score_until(plant, 0, 200).stop()
    plant.send(ROWS.messages(200))
    with new_consumer(plant.connection, {"group.id": plant.group}) as consumer:
        consumer.commit(offsets=[TopicPartition(plant.topic, 0, 3 * 220)], asynchronous=False)
    plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == alerts_without(plant, 200, 220)


@pytest.mark.parametrize("offsets", ["kept", "deleted"])
def test_input_topic_that_is_made_again_keeps_the_streams(plant, offsets):
    score_until(plant, 0, 250).stop()
    admin = plant.broker.admin()
    if offsets == "deleted":
        admin.delete_consumer_groups([plant.group])[plant.group].result()
    admin.delete_topics([plant.topic])[plant.topic].result()
    wait_for(lambda: plant.topic not in admin.list_topics(timeout=60).topics)
    plant.broker.create_topic(plant.topic, 1)
    score_until(plant, 250, None)
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def test_cold_start_finds_its_alerts_behind_another_producers_open_transaction(plant):
    first = plant.thread().wait_until_ready()
    other = new_producer(plant.connection, {"transactional.id": plant.group})
    other.init_transactions(60)
    other.begin_transaction()
    other.produce(plant.alert_topic, b"no alert", b"m0")
    other.flush(60)
    plant.send(ROWS.messages(0, 200))
    plant.catch_up()
    first.stop()
    delete_state_topic(plant)
    plant.thread().wait_until_ready()
    time.sleep(1)
    other.abort_transaction(60)
    plant.send(ROWS.messages(200))
    plant.catch_up()
    assert [alert["id"] for alert in plant.alerts()] == list(ROWS.alerts(plant.model))


def test_cold_start_of_the_partition_that_a_stream_moved_to_ends_its_episode(plant):
    worker = score_until(plant, 0, 200, kafka={"topic.metadata.refresh.interval.ms": 300})
    plant.add_partitions(1)
    plant.send(ROWS.messages(200, 220), partition=1)
    plant.catch_up()
    worker.stop()
    with new_consumer(plant.connection, {"group.id": plant.group}) as consumer:
        consumer.commit(offsets=[TopicPartition(plant.topic, 1, 0)], asynchronous=False)
    plant.thread()
    wait_for(lambda: len(plant.alerts(reason="state_lost")) == 2)
    assert not open_episodes(plant.alerts())
