from contextlib import suppress
from pathlib import Path

import pytest

from stream_detector.kafka.client.clients import new_producer
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.output.transactions import TransactionalOutbox
from stream_detector.settings.kafka import Connection
from tests.support.brokers import unique, wait_for

THREADS = Path("/proc/self/task")


@pytest.mark.parametrize("wait", ["flush", "send"])
def test_fenced_producer_with_messages_in_hand_is_replaced(apache, wait):
    connection, topic = Connection(brokers=apache.brokers), unique("out")
    apache.create_topic(topic, 4)
    outbox = TransactionalOutbox(connection, Shutdown(), {"linger.ms": 20}, "group")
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
    outbox.close()


@pytest.mark.skipif(not THREADS.exists(), reason="it reads Linux's list of threads")
@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_stopped_worker_leaves_no_client_thread_to_run_during_the_exit(apache, plant_on, delivery):
    def clients():
        return {task.name for task in THREADS.iterdir() if name_of(task) == "rdk:main"}

    def name_of(task):
        with suppress(OSError):  # it has just ended
            return (task / "comm").read_text().strip()

    plant, before = plant_on(apache), clients()
    worker = plant.thread(delivery=delivery).wait_until_ready()
    assert clients() - before
    worker.stop()
    wait_for(lambda: not clients() - before, timeout=10)
