import pytest

from stream_detector.errors import UserError
from stream_detector.kafka.client import clients
from stream_detector.settings.kafka import Connection
from tests.support.brokers import read, send, unique


def test_keys_go_to_the_partitions_that_java_clients_choose(broker):
    java_hashes = {"21": -973932308, "foobar": -790332482, "abc": 479470107}  # from Kafka's UtilsTest
    topic = unique("keys")
    broker.create_topic(topic, 7)
    send(broker, topic, [(key, b"{}") for key in java_hashes])
    found = {message.key().decode(): message.partition() for message in read(broker, topic)}
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in java_hashes.items()}


def test_unreachable_broker_is_named_with_the_fix(embedded, monkeypatch):
    monkeypatch.setattr(clients, "REACH_SECONDS", 0.1)
    embedded.stop()
    with pytest.raises(UserError, match=f'Cannot reach Kafka at "{embedded.brokers}".*Check --brokers'):
        clients.reach(Connection(brokers=embedded.brokers))


def test_untrusted_certificate_is_named_with_the_fix(apache):
    login = {key: value for key, value in apache.login.items() if key != "ssl.ca.location"}
    with pytest.raises(UserError, match=r"TLS to Kafka .* ssl\.ca\.location"):
        clients.reach(Connection(brokers=apache.secure_brokers, kafka=login))
    assert clients.reach(Connection(brokers=apache.secure_brokers, kafka=apache.login)).brokers


@pytest.mark.parametrize(
    "properties",
    [
        {"sasl.pasword": "hunter2"},
        {"sasl.jaas.config": 'Module required password="hunter2";'},
        {"sasl.password": "hunter2", "security.protocol": "hunter2"},
    ],
)
def test_bad_property_is_refused_without_showing_a_secret(embedded, properties):
    connection = Connection(brokers=embedded.brokers, kafka=properties)
    with pytest.raises(UserError, match="--kafka") as refusal:
        clients.reach(connection)
    assert "hunter2" not in f"{refusal.value} {connection!r}"


def test_property_that_a_guarantee_rests_on_cannot_be_changed(embedded):
    connection = Connection(brokers=embedded.brokers, kafka={"enable.auto.commit": True})
    with pytest.raises(UserError, match=r"cannot change enable\.auto\.commit"):
        clients.new_consumer(connection, {"group.id": "g"}, fixed={"enable.auto.commit": False})
