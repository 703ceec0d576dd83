"""The embedded broker, and the worker of `run` on a thread beside it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from confluent_kafka import TopicPartition

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.kafka.client.clients import new_consumer
from stream_detector.kafka.client.embedded import EmbeddedBroker
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.worker.start import Job, new_shutdown, work
from stream_detector.metrics.metrics import Metrics
from stream_detector.model.model import Bundle
from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat

SENSOR_TOPIC: Final = "sensors"

_PARTITIONS = 3
_RUNNING = Running.model_validate({"topic": SENSOR_TOPIC, "silent_after": "never"})
ALERT_TOPIC: Final = _RUNNING.alert_topic


@dataclass(frozen=True)
class Rig:
    connection: Connection
    worker: Future[None]
    tail: Tail

    def new_alerts(self) -> list[Alert]:
        self._check()
        return _alerts(self.tail)

    def all_alerts(self, sent: int) -> list[Alert]:
        """Every alert of the first `sent` messages. The worker commits an offset only after its alerts."""
        partitions = [TopicPartition(SENSOR_TOPIC, number) for number in range(_PARTITIONS)]
        with closing(new_consumer(self.connection, {"group.id": _RUNNING.group})) as group:
            self.wait_until(lambda: sum(max(done.offset, 0) for done in group.committed(partitions)) >= sent)
        alerts = []
        with Tail(self.connection, [ALERT_TOPIC]) as tail:
            while not tail.caught_up:
                alerts += _alerts(tail)
        return alerts

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._check()
            time.sleep(0.05)

    def _check(self) -> None:
        """Raises what stopped the worker."""
        if self.worker.done():
            self.worker.result()


@contextmanager
def running_rig(model: Bundle, metrics: Metrics) -> Iterator[Rig]:
    """Yields once the worker is ready."""
    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()), "plant.model")
        model.save(path)
        broker, shutdown = stack.enter_context(EmbeddedBroker()), new_shutdown(metrics)
        broker.create_topic(SENSOR_TOPIC, _PARTITIONS)
        broker.create_topic(ALERT_TOPIC)
        connection, thread = Connection(brokers=broker.brokers), stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(shutdown.request)
        worker = thread.submit(work, Job(path, connection, _RUNNING, MessageFormat()), metrics, shutdown)
        rig = Rig(connection, worker, stack.enter_context(Tail(connection, [ALERT_TOPIC])))
        rig.wait_until(lambda: metrics.health().ready)
        yield rig


def _alerts(tail: Tail) -> list[Alert]:
    return [Alert.model_validate_json(message.value() or b"") for message in tail.read(timeout=0.02)]
