"""A machine's sensors come on two topics."""

import json
import subprocess
import sys
import time

import pytest

from stream_detector.kafka.client.clients import new_producer
from tests.support.brokers import wait_for
from tests.support.workers import Rows, by_id

ROWS = Rows(3, 400, faults=[(0, 150, 200), (2, 250, 330)])
HALVES = (("s0", "s1"), ("s2", "s3"))
PINNED = ("id", "episode", "kind", "state", "stream", "time", "score")


@pytest.fixture
def plant(apache, plant_on):
    plant = plant_on(apache)
    plant.halves = [f"{plant.topic}-{number}" for number in range(2)]
    for number, topic in enumerate(plant.halves):
        apache.create_topic(topic, 1 + number)
    return plant


def send_halves(plant, first, end):
    """One topic after the other, each message with the timestamp that it would have had."""
    producer, began = new_producer(plant.connection), round(time.time() - 1000) * 1000
    plant.began = getattr(plant, "began", began)
    for topic, sensors in zip(plant.halves, HALVES, strict=True):
        for number, (key, value) in enumerate(ROWS.messages(first, end), 3 * first):
            part = {name: cell for name, cell in json.loads(value).items() if name in ("time", *sensors)}
            producer.produce(topic, json.dumps(part), key, timestamp=plant.began + number)
    assert producer.flush(60) == 0


def test_each_stream_is_reported_as_split_and_has_no_sensor_fault(plant, caplog):
    send_halves(plant, 0, 100)
    worker = plant.thread(topic=plant.halves)
    wait_for(
        lambda: (
            worker.metric("split_streams_total") == len({alert["stream"] for alert in plant.alerts()}) == 3
        )
    )
    worker.stop()
    assert {(alert["kind"], alert["state"]) for alert in plant.alerts()} == {("unwatched", "firing")}
    assert len({alert["id"] for alert in plant.alerts()}) == 3
    assert "stream-detector merge" in caplog.text


def test_merged_topic_gives_the_alerts_of_whole_rows_from_a_backlog_and_across_a_restart(plant):
    flags = ["--brokers", plant.broker.brokers, "--topic", ",".join(plant.halves), "--into", plant.topic]
    for first, end in ((0, 180), (180, 400)):
        send_halves(plant, first, end)
        with subprocess.Popen([sys.executable, "-m", "stream_detector", "merge", *flags]) as merge:
            try:
                wait_for(lambda: sum(high for _, high in plant.commits()) >= 6 * end)  # noqa: B023
            finally:
                merge.terminate()
        assert merge.returncode == 0
    assert sum(high for _, high in plant.commits()) == 6 * 400
    plant.thread()
    plant.catch_up()

    def pinned(alerts):
        return sorted([alert[name] for name in PINNED] for alert in alerts.values())

    assert pinned(by_id(plant.alerts())) == pinned(ROWS.alerts(plant.model))
