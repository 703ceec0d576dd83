"""Shows the alert topic in a terminal."""

import logging
from collections.abc import Iterable, Iterator

from confluent_kafka import Message
from pydantic import ValidationError
from rich.console import Console
from rich.text import Text

from stream_detector.engine.alerts import Alert, SensorShare
from stream_detector.errors import quoted
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.settings.kafka import Connection
from stream_detector.settings.tools import Watching

log = logging.getLogger(__name__)

_REMEMBERED_IDS = 100_000
_SEARCHED = 10_000  # messages of each partition in which --only looks for earlier alerts
_SENSORS_SHOWN = 3
_STYLES = {
    "early_warning": "bold yellow",
    "anomaly": "bold red",
    "sensor_fault": "bold magenta",
    "silent": "bold cyan",
    "unwatched": "bold cyan",
}


def watch(connection: Connection, watching: Watching) -> None:
    console, alerts = Console(highlight=False, soft_wrap=True), _NewAlerts(watching.only)
    last = watching.last and max(
        2 * watching.last, _SEARCHED if watching.only else 0
    )  # commits take offsets too
    with Tail(connection, [watching.alert_topic], last) as tail:
        messages: list[Message] = []
        while not tail.caught_up:
            messages += tail.read()
        earlier = list(alerts.among(_in_order_sent(messages)))[-watching.last :]
        for alert in earlier:
            console.print(describe(alert))
        if watching.follow:
            log.info("Watching %s. Ctrl-C stops.", watching.alert_topic)
        elif not earlier:
            log.info("There are no alerts to show on %s.", watching.alert_topic)
        while watching.follow:
            for alert in alerts.among(tail.read()):
                console.print(describe(alert))


def describe(alert: Alert) -> Text:
    """One line. What came from users is never taken for markup or terminal codes."""
    firing = alert.state == "firing"
    parts = []
    if not firing:
        parts.append((alert.reason or "").replace("_", " "))
    elif alert.detail:
        parts.append(alert.detail if alert.detail.isprintable() else quoted(alert.detail, limit=1000))
    elif alert.score is not None:
        parts.append(f"score {alert.score:.3g} > {alert.threshold:.3g}")
    if alert.expected_by is not None:
        parts.append(f"expected by {_plain(alert.expected_by)}")
    if firing and not alert.detail:
        parts.append(", ".join(_sensor(sensor) for sensor in alert.sensors[:_SENSORS_SHOWN]))
    parts.append(", ".join(f"{_plain(name)}={_plain(value)}" for name, value in (alert.keep or {}).items()))
    style = _STYLES[alert.kind] if firing else "green"
    return Text.assemble(
        (f"{_plain(alert.time)}  ", "dim"),
        (f"{'FIRING' if firing else 'resolved':8}  {alert.kind.replace('_', ' '):13}  ", style),
        (_plain(alert.stream), "bold"),
        *(f"  {part}" for part in parts if part),
    )


class _NewAlerts:
    """Leaves out other streams, what is no alert, and the repeats that a worker's crash can cause."""

    def __init__(self, streams: tuple[str, ...]) -> None:
        self._streams = streams
        self._seen: dict[str, None] = {}
        self._warnings = ThrottledLog(log)

    def among(self, messages: Iterable[Message]) -> Iterator[Alert]:
        for message in messages:
            try:
                alert = Alert.model_validate_json(message.value() or b"")
            except ValidationError:
                place = f"partition {message.partition()}, offset {message.offset()}"
                self._warnings.warn("other", f"The message at {place} is not an alert. Check --alert-topic.")
                continue
            if alert.id not in self._seen and (not self._streams or alert.stream in self._streams):
                if len(self._seen) >= _REMEMBERED_IDS:
                    self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED_IDS // 2 :])
                self._seen[alert.id] = None
                yield alert


def _in_order_sent(messages: list[Message]) -> list[Message]:
    """By timestamp, except that a partition keeps its order even if workers' clocks differ."""
    latest: dict[int | None, int] = {}
    keys = []
    for message in messages:
        latest[message.partition()] = max(message.timestamp()[1], latest.get(message.partition(), 0))
        keys.append(latest[message.partition()])
    return [messages[index] for index in sorted(range(len(messages)), key=keys.__getitem__)]


def _sensor(sensor: SensorShare) -> str:
    name = _plain(sensor.name)
    if sensor.value is None:
        return f"{name} missing"
    if sensor.expected is None:
        return f"{name} stuck at {sensor.value:.5g}"
    return f"{name} {sensor.value:.5g} (expected {sensor.expected:.5g})"


def _plain(value: object) -> str:
    text = "-" if value is None else str(value)
    return text if text.isprintable() and len(text) <= 120 else quoted(text)
