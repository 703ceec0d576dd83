"""Reads the alert topic and its notes into episodes: once, or for as long as a service runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException, Message
from confluent_kafka.admin import AdminClient

from stream_detector.alerts.background import in_background
from stream_detector.alerts.episodes import Episode, Episodes
from stream_detector.alerts.notes import decode_note, ensure_beside, notes_topic
from stream_detector.alerts.received import alert_in, published_at
from stream_detector.errors import UserError
from stream_detector.kafka.client.clients import new_admin, reach
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_PROBE_SECONDS = 3.0
"""How often the broker is asked whether it is there, and how long it has to answer."""


def take_in(episodes: Episodes, alert_topic: str, message: Message) -> Episode | None:
    """Add an alert or a note. Returns the episode that an alert changed."""
    if message.topic() != alert_topic:
        with suppress(ValueError, RecursionError):
            episodes.add_note(decode_note(message.value() or b""))
        return None
    if not (alert := alert_in(message)):
        return None
    return episodes.add_alert(alert, message.value() or b"", published_at(message), _group(message))


def _group(message: Message) -> str | None:
    with suppress(UnicodeDecodeError, SystemError):  # the client fails on a header whose name is not text
        group = dict(message.headers() or ()).get("group")
        return group.decode() if isinstance(group, bytes) else None
    return None


def read_episodes(connection: Connection, alert_topic: str) -> Episodes:
    """All that the topics hold now."""
    episodes, notes = Episodes(), {notes_topic(alert_topic)} & reach(connection).topics.keys()
    with Tail(connection, [alert_topic, *notes]) as tail:
        for message in tail.backlog():
            take_in(episodes, alert_topic, message)
    return episodes


class Feed:
    """Keeps `episodes` up to date from a thread. It joins no group, and waits out any trouble with Kafka."""

    def __init__(
        self, connection: Connection, alert_topic: str, on_change: Callable[[Episode], None] = lambda _: None
    ) -> None:
        self.connection, self.alert_topic = connection, alert_topic
        self.episodes = Episodes()
        self.loaded = threading.Event()  # what the topics held at the start has been read
        self.problem: str | None = None  # why `episodes` may be out of date
        self._on_change = on_change
        self._thread: threading.Thread | None = None
        self._warnings = ThrottledLog(log)

    @property
    def alive(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def current(self) -> bool:
        return self.alive and self.loaded.is_set() and not self.problem

    @contextmanager
    def running(self) -> Iterator[None]:
        with in_background(self._run) as self._thread:
            yield

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._follow(stop)
            except UserError as error:
                self._report(str(error))
                stop.wait(1)

    def _follow(self, stop: threading.Event) -> None:
        """Read from the start. Returns when asked to stop, or when the alert topic has gained partitions."""
        notes, admin = notes_topic(self.alert_topic), new_admin(self.connection)
        ensure_beside(self.connection, self.alert_topic, notes)
        with Tail(self.connection, [self.alert_topic, notes]) as tail:
            partitions = sum(partition.topic == self.alert_topic for partition in tail.partitions)
            self.problem, probed = None, time.monotonic()
            while not stop.is_set():
                for message in tail.read():
                    if episode := take_in(self.episodes, self.alert_topic, message):
                        self._on_change(episode)
                if tail.caught_up:
                    self.loaded.set()
                if time.monotonic() > probed + _PROBE_SECONDS:
                    if self._probe(admin) > partitions:
                        return
                    probed = time.monotonic()

    def _probe(self, admin: AdminClient) -> int:
        """The alert topic's partitions. A quiet topic and a lost broker look alike until the broker is asked."""
        try:
            topic = admin.list_topics(self.alert_topic, timeout=_PROBE_SECONDS).topics[self.alert_topic]
        except KafkaException:
            self._report("Kafka does not answer.")
            return 0
        if topic.error or any(partition.leader < 0 for partition in topic.partitions.values()):
            self._report("Kafka cannot serve the alert topic.")
        else:
            self.problem = None
        return len(topic.partitions)

    def _report(self, problem: str) -> None:
        self.problem = problem
        self._warnings.warn("feed", f"{problem} Still trying.")
