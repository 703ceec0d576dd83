"""A process that takes a seat in a team. It does not import the engine, so it starts quickly."""

import signal

from prometheus_client import CollectorRegistry

from stream_detector.metrics.families import Distribution, Tally
from stream_detector.metrics.server import Health, health_families
from stream_detector.metrics.team import seated


class _ReadyWorker:
    def __init__(self, tombstones):
        self.registry = CollectorRegistry()
        tally, latency = Tally("tombstones", "."), Distribution("latency_seconds", ".", [1])
        tally.add(tombstones)
        latency.observe(0.2)
        for collector in (self, tally, latency):
            self.registry.register(collector)

    def health(self):
        return Health(live=True, ready=True)

    def collect(self):
        return health_families(self.health())


def work(seat, tombstones):
    with seated(_ReadyWorker(tombstones), seat):
        signal.pause()
