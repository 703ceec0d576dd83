import json
import threading

import pytest
from confluent_kafka import TopicPartition

from stream_detector.engine.engine import Engine
from stream_detector.kafka.client.clients import new_consumer, new_producer
from stream_detector.kafka.client.fetch import Fetched, Fetcher
from stream_detector.kafka.output.transactions import TransactionalOutbox
from stream_detector.kafka.state.checkpoint import read_checkpoint
from tests.support.brokers import read, wait_for
from tests.support.workers import Rows, by_id

ROWS = Rows(6, 400, faults=[(0, 150, 250), (3, 170, 300), (4, 330, 400)])


def scored_offsets(plant):
    return [row["source"]["offset"] for row in plant.read(plant.score_topic)]


@pytest.mark.parametrize("clean", [True, False], ids=["from a snapshot", "by a replay"])
def test_restart_in_an_episode_gives_the_alerts_of_an_uninterrupted_run_once(plant, crash, clean):
    plant.send(ROWS.messages(0, 200))
    first = plant.thread()
    plant.catch_up()
    first.stop() if clean else crash(first)
    plant.send(ROWS.messages(200))
    second = plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert len(plant.alerts()) == len(ROWS.alerts(plant.model))
    assert second.metric("restores_total", outcome="restored") == 2


def test_client_that_goes_back_within_one_fetch_costs_no_alert(broker, plant_on, crash, monkeypatch):
    plant, fetch, first_run, workers = plant_on(broker, partitions=1), Fetcher.fetch, [], []
    plant.send(ROWS.messages(0, 140))
    first = plant.thread()
    plant.catch_up()
    crash(first)
    plant.send(ROWS.messages(140))

    def going_back(*arguments):
        """The first fetch after the restore has every message twice."""
        fetched = fetch(*arguments)
        restored = workers and workers[0].metric("restores_total", outcome="restored")
        if not restored or len(first_run) == len(ROWS.streams):
            return fetched
        first_run.extend(message for run in fetched.runs.values() for message in run)
        whole = len(first_run) == len(ROWS.streams)
        return Fetched(dict.fromkeys(fetched.runs, first_run * 2) if whole else {}, {})

    monkeypatch.setattr(Fetcher, "fetch", going_back)
    workers.append(plant.thread())
    plant.catch_up()
    assert first_run
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def test_worker_runs_on_the_embedded_broker_and_waits_out_an_outage(embedded, plant_on, monkeypatch):
    plant = plant_on(embedded)
    process, cut = Engine.process, threading.Event()

    def outage_with_work_in_hand(engine, batch):
        if plant.topic in batch.origin and not cut.is_set():
            embedded.stop()
            cut.set()
        return process(engine, batch)

    monkeypatch.setattr(Engine, "process", outage_with_work_in_hand)
    plant.send(ROWS.messages())
    worker = plant.thread(score_topic=plant.score_topic)
    assert cut.wait(60)
    wait_for(lambda: not worker.metric("ready"))
    assert worker.metric("live")
    embedded.start()
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert len({str(row["source"]) for row in plant.read(plant.score_topic)}) == len(ROWS.streams)


def test_full_producer_queue_drops_nothing(broker, plant_on):
    plant = plant_on(broker, partitions=1)
    plant.send(ROWS.messages())
    plant.thread({"queue.buffering.max.messages": 50}, score_topic=plant.score_topic)
    plant.catch_up()
    assert scored_offsets(plant) == list(range(len(ROWS.streams)))


def test_scorer_that_stalls_past_the_poll_interval_rejoins(apache, plant_on, monkeypatch, caplog):
    plant = plant_on(apache)
    worker = plant.thread({"max.poll.interval.ms": 4000}).wait_until_ready()
    process, stalls = Engine.process, [6]

    def stalling(engine, batch):
        threading.Event().wait(stalls.pop() if stalls else 0)
        return process(engine, batch)

    monkeypatch.setattr(Engine, "process", stalling)
    plant.send(ROWS.messages())
    plant.catch_up()
    worker.wait_until_ready()
    assert "has dropped this worker" in caplog.text
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def test_worker_overtaken_by_retention_does_not_skip_in_silence(apache, plant_on, monkeypatch):
    plant = plant_on(apache, partitions=1)
    process, deleted = Engine.process, threading.Event()
    little = {"queued.min.messages": 1, "max.partition.fetch.bytes": 1}
    worker = plant.thread(little, score_topic=plant.score_topic).wait_until_ready()
    monkeypatch.setattr(Engine, "process", lambda engine, batch: deleted.wait(60) and process(engine, batch))
    for second in range(0, 400, 40):
        plant.send(ROWS.messages(second, second + 40))
    plant.delete_records(0, before=2000)
    deleted.set()
    plant.catch_up()
    offsets = scored_offsets(plant)
    assert offsets[-400:] == list(range(2000, 2400))
    assert worker.metric("restores_total", outcome="cold") == 0
    assert worker.metric("skipped_offsets_total") == 2400 - len(offsets) > 0


def test_deleted_snapshot_is_a_cold_start_that_rebuilds_the_state_without_repeats(apache, plant_on, caplog):
    plant = plant_on(apache, partitions=1)
    plant.send(ROWS.messages(0, 200))
    first = plant.thread()
    plant.catch_up()
    first.stop()
    admin = apache.admin()
    admin.delete_topics([plant.state_topic])[plant.state_topic].result()
    wait_for(lambda: plant.state_topic not in admin.list_topics(timeout=60).topics)
    plant.send(ROWS.messages(200))
    second = plant.thread()
    plant.catch_up()
    assert second.metric("restores_total", outcome="cold") == 1
    assert "no longer holds its checkpoint" in caplog.text
    assert [alert["id"] for alert in plant.alerts()] == list(ROWS.alerts(plant.model))


def test_offset_set_by_hand_says_where_to_start(apache, plant_on):
    plant = plant_on(apache, partitions=1)
    plant.send(ROWS.messages())
    with new_consumer(plant.connection, {"group.id": plant.group}) as consumer:
        consumer.commit(offsets=[TopicPartition(plant.topic, 0, 2000)], asynchronous=False)
    plant.thread(score_topic=plant.score_topic)
    plant.catch_up()
    assert scored_offsets(plant) == list(range(2000, 2400))


def test_from_latest_skips_the_backlog_of_a_new_group_only(broker, plant_on, crash):
    plant = plant_on(broker, partitions=1)
    latest = {"score_topic": plant.score_topic, "from": "latest"}
    plant.send(ROWS.messages(0, 100))
    crash(plant.thread(**latest).wait_until_ready())
    plant.send(ROWS.messages(100))
    plant.thread(**latest)
    plant.catch_up()
    assert scored_offsets(plant) == list(range(600, 2400))


def test_aborted_input_is_not_scored_and_markers_are_no_gap(apache, plant_on, crash):
    plant = plant_on(apache, partitions=1)
    producer = new_producer(plant.connection, {"transactional.id": plant.group})
    producer.init_transactions(60)
    wild = Rows(6, 400, faults=[(1, 0, 400)], seed=1)
    worker = plant.thread()
    for second in range(0, 400, 100):
        for rows, end in ((wild, producer.abort_transaction), (ROWS, producer.commit_transaction)):
            producer.begin_transaction()
            for key, value in rows.messages(second, second + 100):
                producer.produce(plant.topic, value, key)
            producer.flush(60)
            end(60)
        if second == 100:
            plant.catch_up()
            crash(worker)
            worker = plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert worker.metric("restores_total", outcome="cold") == 0


def test_state_topic_keeps_only_what_the_commits_name(apache, plant_on):
    plant = plant_on(apache, partitions=1)
    for second in range(0, 300, 100):
        plant.send(ROWS.messages(second, second + 100))
        worker = plant.thread()
        plant.catch_up()
        worker.stop()
    latest = {message.key(): message.value() for message in read(apache, plant.state_topic)}
    chunks = [value for key, value in latest.items() if key.startswith(b"chunk/")]
    assert sum(map(bool, chunks)) == len(read_checkpoint(plant.commits()[0][0].metadata).blobs) == 3
    assert chunks.count(None) >= 5


def test_several_topics_are_read_even_one_that_is_made_later(broker, plant_on, caplog):
    plant = plant_on(broker, partitions=1)
    other = f"{plant.topic}2"
    worker = plant.thread({"topic.metadata.refresh.interval.ms": 300}, topic=[plant.topic, other])
    plant.send(message for message in ROWS.messages() if message[0] != "m3")
    plant.catch_up()
    assert (
        f'The topic "{other}" does not exist; it is read once it does. Closest: "{plant.topic}"'
        in caplog.text
    )
    broker.create_topic(other, 1)
    plant.topic = other
    plant.send(message for message in ROWS.messages() if message[0] == "m3")
    plant.catch_up()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert worker.metric("split_streams_total") == 0


def test_snapshots_keep_ahead_of_a_short_retention(embedded, plant_on):
    plant = plant_on(embedded, partitions=1)  # it keeps 5 MiB
    plant.thread()
    padding = f', "padding": "{"x" * 4000}"}}'
    for second in range(0, 400, 40):
        plant.send((key, value[:-1] + padding) for key, value in ROWS.messages(second, second + 40))
        plant.catch_up()
    oldest = read(embedded, plant.topic)[0].offset()
    assert oldest > 0
    wait_for(lambda: json.loads(plant.commits()[0][0].metadata)["start"] > oldest, timeout=30)


def test_transaction_call_that_never_returns_is_abandoned_and_repeats_nothing(apache, plant_on, monkeypatch):
    plant, ending, hung = plant_on(apache), TransactionalOutbox._end_and_begin, threading.Event()
    test_over = threading.Event()
    monkeypatch.setattr("stream_detector.kafka.output.transactions._CALL_SECONDS", 1.5)
    plant.thread(delivery="exactly-once").wait_until_ready()

    def hanging_once(outbox, *calls):
        if outbox.wants_commit and not hung.is_set():
            hung.set()
            calls = (lambda _: test_over.wait(),)
        ending(outbox, *calls)

    monkeypatch.setattr(TransactionalOutbox, "_end_and_begin", hanging_once)
    plant.send(ROWS.messages())
    plant.catch_up()
    test_over.set()
    assert hung.is_set()
    assert sorted(alert["id"] for alert in plant.alerts()) == sorted(ROWS.alerts(plant.model))


def test_alert_is_committed_without_waiting_for_the_next_round(broker, plant_on, monkeypatch):
    monkeypatch.setattr("stream_detector.kafka.worker.periodic._ROUND_SECONDS", 3600)
    plant = plant_on(broker, partitions=1)
    plant.thread().wait_until_ready()
    plant.send(ROWS.messages(0, 160))
    [alert] = wait_for(plant.alerts)
    wait_for(lambda: plant.commits()[0][0].offset > alert["source"]["offset"])
