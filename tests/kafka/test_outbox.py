import pytest

from stream_detector.kafka.clients import new_producer
from stream_detector.kafka.outbox import Undelivered
from stream_detector.kafka.pulse import Pulse
from stream_detector.kafka.transactions import TransactionalOutbox
from stream_detector.settings.kafka import Connection
from tests.support.brokers import unique, wait_for


@pytest.mark.parametrize("wait", ["flush", "send"])
def test_fenced_producer_with_messages_in_hand_is_replaced(apache, wait):
    connection, topic = Connection(brokers=apache.brokers), unique("out")
    apache.create_topic(topic, 4)
    outbox = TransactionalOutbox(connection, Pulse(), {"linger.ms": 20}, "group")
    for _ in range(3):
        new_producer(connection, {"transactional.id": outbox._fixed["transactional.id"]}).init_transactions(
            60
        )
        outbox.send_all(topic, [b"lost"] * 100, list(map(str, range(100))))
        if wait == "flush":
            with pytest.raises(Undelivered, match=r"(?i)fenced|epoch|purged"):
                outbox.flush()
        else:
            with pytest.raises(Undelivered):
                wait_for(lambda: outbox.send(topic, b"lost", None))
        outbox.start_over()
    outbox.send(topic, b"delivered", None)
    outbox.flush()
