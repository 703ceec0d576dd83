"""Shows the alert topic in a terminal."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from confluent_kafka import Message
from rich.console import Console
from rich.text import Text

from stream_detector.alerts import wording
from stream_detector.alerts.feed import read_episodes
from stream_detector.alerts.received import ReceivedAlert, alert_in, epoch_seconds, happened_at, published_at
from stream_detector.alerts.wording import plain
from stream_detector.errors import UserError, quoted
from stream_detector.kafka.client.tail import Tail
from stream_detector.settings.alerts import Watching
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_REMEMBERED_IDS = 100_000
_SEARCHED = 10_000  # messages of each partition in which --only looks for earlier alerts
_SENSORS_SHOWN = 3
_STYLES = {
    "anomaly": "bold red",
    "sensor_fault": "bold magenta",
    "silent": "bold cyan",
    "unwatched": "bold cyan",
}


class Line(NamedTuple):
    alert: ReceivedAlert
    json: bytes  # as it was published
    remarks: tuple[str, ...] = ()


def watch(connection: Connection, alert_topic: str, watching: Watching) -> None:
    console, alerts = Console(highlight=False, soft_wrap=True), _NewAlerts(watching)
    given = watching.model_fields_set
    limited = "last" in given or not (watching.open or watching.since)
    follow = watching.follow and ("follow" in given or not watching.open)

    def show(lines: Iterable[Line]) -> None:
        for alert, json, remarks in lines:
            if watching.as_json:
                print(msgspec.json.format(json, indent=-1).decode(errors="replace"), flush=True)
            else:
                console.print(
                    describe(alert), Text("  ".join(["", plain(alert.episode), *remarks]), "dim"), sep=""
                )

    # Commits take offsets too, so twice as many are read as are shown.
    last = watching.last and max(2 * watching.last, _SEARCHED if watching.only else 0)
    with Tail(connection, [alert_topic], 0 if watching.open else None if watching.since else last) as tail:
        messages = list(tail.backlog())
        found = (
            _open(connection, alert_topic, alerts)
            if watching.open
            else alerts.among(_in_order_sent(messages))
        )
        earlier = list(found)
        if limited and len(earlier) > watching.last:
            earlier = earlier[len(earlier) - watching.last :]
            log.info("Showing only the last %d. --open alone shows every open episode.", watching.last)
        show(earlier)
        if follow:
            log.info("Watching %s. Ctrl-C stops.", alert_topic)
        elif not earlier:
            log.info(
                "There are no %s to show on %s.", "open episodes" if watching.open else "alerts", alert_topic
            )
        while follow:
            show(alerts.among(tail.read()))


def describe(alert: ReceivedAlert) -> Text:
    """One line. What came from users is never taken for markup or terminal codes."""
    firing, parts = alert.state == "firing", []
    critical = firing and alert.severity == "critical"
    if not firing:
        parts.append(wording.spaced(alert.reason or ""))
        parts.append("(stopped, or outside --where)" * (alert.reason == "skipped"))
    elif alert.detail:
        parts.append(plain(alert.detail, wording.LONGEST_DETAIL))
    elif alert.score is not None and alert.threshold is not None:
        parts.append(f"score {alert.score:.3g} > {alert.threshold:.3g}")
    if alert.event_in:
        parts.append(f"in {wording.time_left(alert)}")
    elif alert.expected_by is not None:
        parts.append(f"expected by {plain(alert.expected_by)}")
    parts.append(wording.cause(alert))
    if firing and not alert.detail:
        parts.append(", ".join(map(wording.reading, alert.sensors[:_SENSORS_SHOWN])))
    parts.append(", ".join(f"{plain(name)}={plain(value)}" for name, value in (alert.keep or {}).items()))
    style = "bold red" if critical else _STYLES.get(alert.kind, "bold yellow") if firing else "green"
    state = "CRITICAL" if critical else "FIRING" if firing else plain(alert.state)
    return Text.assemble(
        (f"{plain(alert.time)}  ", "dim"),
        (f"{state:8}  {wording.spaced(alert.kind):13}  ", style),
        (plain(alert.stream), "bold"),
        *(f"  {part}" for part in parts if part),
    )


class _NewAlerts:
    """Leaves out other streams and times, what is no alert, and the repeats that a worker's crash can cause."""

    def __init__(self, watching: Watching) -> None:
        self._streams, self._since = watching.only, _since(watching.since)
        self._seen: dict[str, None] = {}

    def among(self, messages: Iterable[Message]) -> Iterator[Line]:
        for message in messages:
            if (alert := alert_in(message)) and self.admits(alert, published_at(message)):
                yield Line(alert, message.value() or b"")

    def admits(self, alert: ReceivedAlert, published: float) -> bool:
        other = self._streams and alert.stream not in self._streams
        if other or alert.id in self._seen or happened_at(alert, published) < self._since:
            return False
        if len(self._seen) >= _REMEMBERED_IDS:
            self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED_IDS // 2 :])
        self._seen[alert.id] = None
        return True


def _since(text: str | None) -> float:
    if text is None:
        return float("-inf")
    with suppress(ValueError):
        return time.time() - ticks(text) / TICKS
    if (date := epoch_seconds(text)) is None:
        raise UserError(
            f"--since: cannot read {quoted(text)}. Give a duration such as 8h, or 2026-03-01T08:00."
        )
    return date


def _open(connection: Connection, alert_topic: str, alerts: _NewAlerts) -> Iterator[Line]:
    """The latest alert of each open episode, oldest first."""
    episodes, now = read_episodes(connection, alert_topic), time.time()
    for episode in sorted(episodes.open(now), key=lambda episode: episode.started):
        latest = episode.firings[-1]
        if alerts.admits(latest.alert, latest.published):
            notes = filter(None, (episodes.answer(episode), episodes.snooze(episode.stream, now)))
            yield Line(
                latest.alert, latest.json, tuple(f"{wording.action(n)}, by {plain(n.author)}" for n in notes)
            )


def _in_order_sent(messages: list[Message]) -> list[Message]:
    """By timestamp, except that a partition keeps its order even if workers' clocks differ."""
    latest: dict[int | None, int] = {}
    keys = []
    for message in messages:
        latest[message.partition()] = max(message.timestamp()[1], latest.get(message.partition(), 0))
        keys.append(latest[message.partition()])
    return [messages[index] for index in sorted(range(len(messages)), key=keys.__getitem__)]
