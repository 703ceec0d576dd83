"""The metrics and health of several worker processes, served as one.

Each worker serves its own on a free loopback port, and the supervisor asks them all whenever it is asked.
Series keep a `worker` label, because a sum would fall when one worker restarts, and so spoil every rate.
"""

import ctypes
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.metrics.server import Health, Server, Source, health_families

SharedPort = ctypes.c_int
"""Shared memory in which a worker leaves its port; 0 until it has one."""

_LOOPBACK = "127.0.0.1"
_PATIENCE = 3.0  # seconds; below the timeouts of a scrape and of the probes


class CombinedMetrics:
    """The supervisor's side."""

    def __init__(self, workers: int) -> None:
        self._ports: list[SharedPort] = [multiprocessing.RawValue(SharedPort) for _ in range(workers)]
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def port_for(self, worker: int) -> SharedPort:
        """An argument for the worker's process, each time that it is started."""
        self._ports[worker].value = 0
        return self._ports[worker]

    def health(self) -> Health:
        """A worker that is starting is live: the supervisor sees to those that exit."""
        answers = self._ask("/readyz")
        return Health(all(health.live for health, _ in answers), all(health.ready for health, _ in answers))

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for worker, (health, text) in enumerate(self._ask("/metrics")):
            for family in text_string_to_metric_families(text) if text else health_families(health):
                whole = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    whole.add_sample(sample.name, sample.labels | {"worker": str(worker)}, sample.value)
        yield from merged.values()

    def _ask(self, path: str) -> list[tuple[Health, str]]:
        with ThreadPoolExecutor(len(self._ports)) as pool:
            return list(pool.map(lambda shared_port: _answer(shared_port.value, path), self._ports))


def _answer(port: int, path: str) -> tuple[Health, str]:
    """What a worker's answer, or the lack of one, says of its health; and its text."""
    if not port:
        return Health(live=True, ready=False), ""
    try:
        with closing(HTTPConnection(_LOOPBACK, port, timeout=_PATIENCE)) as connection:
            connection.request("GET", path)
            text = connection.getresponse().read().decode()
    except (OSError, HTTPException) as error:
        return Health(live=not isinstance(error, TimeoutError), ready=False), ""
    return Health(live=text != "stalled\n", ready=text == "ready\n"), text


@contextmanager
def serving_to_supervisor(source: Source, shared_port: SharedPort) -> Iterator[None]:
    """The worker's side."""
    with Server(source, _LOOPBACK, 0).running() as port:
        shared_port.value = port
        try:
            yield
        finally:
            shared_port.value = 0
