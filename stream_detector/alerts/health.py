"""The metrics and health checks of a service that follows the alert topic."""

import time
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric

from stream_detector.alerts.feed import Feed
from stream_detector.metrics.families import gauge
from stream_detector.metrics.server import Health


class ServiceHealth:
    """Metrics are named after the service, so that no rule about workers takes it for one."""

    def __init__(self, service: str, feed: Feed, more: Callable[[], Iterable[Metric]] = tuple) -> None:
        self._service, self._feed, self._more = service, feed, more
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def health(self) -> Health:
        return Health(live=self._feed.alive, ready=self._feed.current)

    def collect(self) -> Iterator[Metric]:
        service, feed = self._service, self._feed
        yield gauge(f"{service}_ready", "1 while it is up to date with the alert topic.", feed.current)
        yield gauge(
            f"{service}_open_episodes", "Episodes that are open.", len(feed.episodes.open(time.time()))
        )
        yield from self._more()
