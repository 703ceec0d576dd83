"""Fixtures that give a test a broker, and plain ways to write and read a topic."""

import os
import secrets
import time
import warnings

import pytest
from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from stream_detector.kafka.client.clients import new_consumer, new_producer
from stream_detector.kafka.client.embedded import EmbeddedBroker
from stream_detector.settings.kafka import Connection
from tests.support import apache_kafka

NO_JAVA = "Apache Kafka needs Java and Maven"


def _has_apache_kafka():
    if os.environ.get("CI") == "true" and not apache_kafka.available():
        pytest.fail(f"{NO_JAVA}, and CI must test against it.")
    return apache_kafka.available()


def require_apache_kafka():
    if not _has_apache_kafka():
        pytest.skip(NO_JAVA)


@pytest.fixture(scope="session")
def apache(tmp_path_factory):
    """Apache Kafka, for what the embedded broker cannot do. It has a SASL_SSL listener too."""
    require_apache_kafka()
    with apache_kafka.ApacheKafka(tmp_path_factory.mktemp("kafka"), secure=True) as kafka:
        yield kafka


@pytest.fixture
def embedded():
    """A fresh embedded broker. It starts at once."""
    with EmbeddedBroker() as broker:
        yield broker


@pytest.fixture
def broker(request):
    """Apache Kafka where it can run, otherwise the embedded broker."""
    if _has_apache_kafka():
        return request.getfixturevalue("apache")
    warnings.warn(f"{NO_JAVA}, so the embedded broker stands in.", stacklevel=1)
    return request.getfixturevalue("embedded")


def unique(prefix):
    """A topic or group name that no other test has."""
    return f"{prefix}-{secrets.token_hex(4)}"


def wait_for(condition, timeout=120, why=lambda: "", pause=0.1):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout} s in vain. {why()}"
        time.sleep(pause)
    return value


def send(broker, topic, messages, partition=-1):
    """Delivers (key, value) pairs."""
    failures = []
    producer = new_producer(Connection(brokers=broker.brokers), {"delivery.report.only.error": True})
    for key, value in messages:
        while len(producer) > 50_000:
            producer.poll(0.05)
        producer.produce(topic, value, key, partition, lambda error, _: failures.append(error))
    assert producer.flush(120) == 0
    assert not any(failures), failures[0]


def read(broker, topic):
    """Every committed message that the topic holds now; none if it does not exist."""
    consumer = new_consumer(
        Connection(brokers=broker.brokers),
        {"group.id": "tests", "enable.partition.eof": True, "fetch.wait.max.ms": 10},
    )
    with consumer:
        known = consumer.list_topics(timeout=60).topics
        unread = set(known[topic].partitions) if topic in known else set()
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        messages = []
        while unread:
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        return messages
