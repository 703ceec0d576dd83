"""The short form of the fault test."""

import pytest

from stream_detector.kafka.client.topics import replicas_of
from tests.kafka.faults.run import run_faults
from tests.support.apache_kafka import Cluster
from tests.support.brokers import require_apache_kafka


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require_apache_kafka()
    with Cluster(tmp_path_factory.mktemp("cluster")) as kafka:
        yield kafka


@pytest.mark.parametrize(
    ("delivery", "faults"),
    [
        ("at-least-once", ["disturb", "kill", "add_partition", "new_model", "freeze", "delete_records"]),
        ("exactly-once", ["join", "new_threshold", "kill", "restart_broker", "add_partition"]),
    ],
)
@pytest.mark.timeout(600)
def test_faults_lose_no_alert_and_no_message(cluster, tmp_path, delivery, faults):
    verdict = run_faults(cluster, tmp_path, faults, delivery)
    assert verdict.holds(delivery), verdict


def test_fault_test_fails_with_restore_switched_off(cluster, tmp_path):
    verdict = run_faults(
        cluster, tmp_path, ["kill", "terminate", "terminate"], "at-least-once", restore=False
    )
    assert verdict.missing_alerts + verdict.wrong_alerts > 0
    assert verdict.wrong_scores > 0


def test_topics_get_as_many_replicas_as_the_input(cluster, plant_on):
    plant, admin = plant_on(cluster), cluster.admin()
    plant.thread(score_topic=plant.score_topic).wait_until_ready()
    topics = [
        topic for name, topic in admin.list_topics(timeout=60).topics.items() if name.startswith(plant.group)
    ]
    assert [replicas_of(topic) for topic in topics] == [3] * 5
