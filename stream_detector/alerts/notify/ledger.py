"""What each receiver has been told, in a compacted topic. A key is RECEIVER/EPISODE, and its value a stage."""

from collections import defaultdict
from collections.abc import Mapping

from stream_detector.alerts.notes import ensure_beside
from stream_detector.alerts.notify.schedule import Stage
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.settings.kafka import Connection

_STAGES: dict[bytes | None, Stage] = {stage.name.lower().encode(): stage for stage in Stage}


def ledger_topic(alert_topic: str) -> str:
    return f"{alert_topic}.notified"


def read_ledger(connection: Connection, alert_topic: str) -> dict[str, dict[str, Stage]]:
    """By receiver and episode."""
    told, topic = defaultdict[str, dict[str, Stage]](dict), ledger_topic(alert_topic)
    ensure_beside(connection, alert_topic, topic)
    with Tail(connection, [topic]) as tail:
        for message in tail.backlog():
            receiver, _, episode = (message.key() or b"").decode(errors="replace").partition("/")
            if stage := _STAGES.get(message.value()):
                told[receiver][episode] = stage
            else:
                told[receiver].pop(episode, None)
    return told


class Ledger:
    """Writes one receiver's entries."""

    def __init__(self, connection: Connection, alert_topic: str, receiver: str, shutdown: Shutdown) -> None:
        self._outbox = Outbox(connection, shutdown, {})
        self._topic, self._receiver, self._shutdown = ledger_topic(alert_topic), receiver, shutdown

    def write(self, stages: Mapping[str, Stage]) -> None:
        """Returns when Kafka has them, however long that takes. NOTHING deletes an entry."""
        keys = [f"{self._receiver}/{episode}" for episode in stages]
        values = [stage.name.lower() if stage else None for stage in stages.values()]
        while keys:
            try:
                self._outbox.send_all(self._topic, values, keys, partition=0)
                self._outbox.flush()
                return
            except Undelivered as error:
                self._shutdown.keep_waiting(f"the topic {self._topic}", f"{error}.")
                self._outbox.start_over()

    def close(self) -> None:
        self._outbox.close()
