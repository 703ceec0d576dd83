"""`notify`: one thread follows the alerts, and each receiver has another, so that none holds up the rest."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from queue import SimpleQueue

from prometheus_client.core import Metric

from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.feed import Feed
from stream_detector.alerts.health import ServiceHealth
from stream_detector.alerts.notify.ledger import Ledger, read_ledger
from stream_detector.alerts.notify.messages import notification, trial
from stream_detector.alerts.notify.receivers import NotSent, Receiver, receivers_of
from stream_detector.alerts.notify.schedule import News, Schedule, Stage
from stream_detector.errors import UserError, counted
from stream_detector.kafka.client.clients import reach
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.metrics.families import counter, gauge
from stream_detector.metrics.server import serving
from stream_detector.settings.alerts import Notifying
from stream_detector.settings.kafka import Connection
from stream_detector.settings.metrics import Monitoring

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.25
_FIRST_RETRY, _LAST_RETRY = 1.0, 30.0  # seconds; the wait doubles from one to the other


class Courier:
    """Takes one receiver its messages. Each is sent and then recorded, so a crash can repeat one but lose none."""

    def __init__(self, receiver: Receiver, options: Notifying, shutdown: Shutdown) -> None:
        self.receiver = receiver
        self.changed = SimpleQueue[Episode]()
        self.sent = self.failed = 0
        self.failing_since: float | None = None
        self._options, self._shutdown = options, shutdown
        self._retry_after, self._retry_at = _FIRST_RETRY, 0.0
        self._warnings = ThrottledLog(log)

    def run(self, feed: Feed, told: dict[str, Stage]) -> None:
        schedule = Schedule(self._options, feed.episodes, told, time.time())
        with closing(Ledger(feed.connection, feed.alert_topic, self.receiver.id, self._shutdown)) as ledger:
            ledger.write(dict.fromkeys(_needless(schedule, feed), Stage.NOTHING))
            while not self._shutdown.requested:
                while not self.changed.empty():
                    schedule.add(self.changed.get(), time.time())
                message, done = schedule.plan(time.time())
                if message and time.monotonic() >= self._retry_at and self._deliver(message, schedule):
                    done += message
                schedule.mark_told(done)
                ledger.write({news.episode.id: news.stage for news in done})
                if not done:
                    time.sleep(_TURN_SECONDS)

    def _deliver(self, message: list[News], schedule: Schedule) -> bool:
        name, text = self.receiver.name, notification(message, self._options.console_url, time.time())
        try:
            self.receiver.send(text)
        except NotSent as why:
            self._warnings.warn("send", f"Receiver {name} did not take a message: {why}. It is tried again.")
            schedule.failed(message)
            self.failed, self.failing_since = self.failed + 1, self.failing_since or time.time()
            self._retry_at = time.monotonic() + self._retry_after
            self._retry_after = min(2 * self._retry_after, _LAST_RETRY)
            return False
        log.info("Told receiver %s: %s", name, text.title)
        schedule.sent(message, time.time())
        self.sent, self.failing_since, self._retry_after = self.sent + 1, None, _FIRST_RETRY
        return True


def _needless(schedule: Schedule, feed: Feed) -> Iterator[str]:
    """The entries of episodes that would not be told again even without one."""
    for name, stage in schedule.told.items():
        episode = feed.episodes.by_id.get(name)
        if stage == Stage.OVER and (episode is None or schedule.is_history(episode)):
            yield name


def _metrics(couriers: list[Courier]) -> Iterator[Metric]:
    now, named = time.time(), {courier.receiver.name: courier for courier in couriers}
    sent = {name: courier.sent for name, courier in named.items()}
    failed = {name: courier.failed for name, courier in named.items()}
    failing = {name: now - (courier.failing_since or now) for name, courier in named.items()}
    yield counter("notify_messages", "Messages that a receiver took.", sent, "receiver")
    yield counter("notify_failures", "Attempts that failed.", failed, "receiver")
    yield gauge("notify_failing_seconds", "How long a receiver has been failing.", failing, "receiver")


def notify(
    connection: Connection, alert_topic: str, options: Notifying, monitoring: Monitoring, shutdown: Shutdown
) -> None:
    """Run until `shutdown.request()`."""
    couriers = [Courier(receiver, options, shutdown) for receiver in receivers_of(options.to)]

    def hand_out(episode: Episode) -> None:
        for courier in couriers:
            courier.changed.put(episode)

    reach(connection)
    feed = Feed(connection, alert_topic, hand_out)
    health = ServiceHealth("notify", feed, lambda: _metrics(couriers))
    with feed.running(), serving(health, monitoring), ThreadPoolExecutor(len(couriers)) as threads:
        while not feed.loaded.wait(_TURN_SECONDS):
            if shutdown.requested:
                return
        told = read_ledger(connection, alert_topic)
        log.info("Telling %s of the episodes on %s.", counted(len(couriers), "receiver"), alert_topic)
        running = [threads.submit(courier.run, feed, told[courier.receiver.id]) for courier in couriers]
        while feed.alive and not wait(running, _TURN_SECONDS, FIRST_EXCEPTION).done:
            pass
        shutdown.request()
        for each in running:
            each.result()
        if not feed.alive:
            raise UserError("Stopped, since the alert topic is no longer being read. The log above says why.")


def send_trial(options: Notifying) -> None:
    failures = []
    for receiver in receivers_of(options.to):
        try:
            receiver.send(trial(options.console_url))
            print(f"Receiver {receiver.name} took the trial message.")
        except NotSent as why:
            failures.append(f"Receiver {receiver.name} did not take the trial message: {why}.")
    if failures:
        raise UserError(f"{' '.join(failures)} Check --to.")
