"""A process that serves metrics to a supervisor. It does not import the engine, so it starts quickly."""

import signal

from prometheus_client import CollectorRegistry

from stream_detector.metrics.combined import serving_to_supervisor
from stream_detector.metrics.families import Histogram, LabelledCounter
from stream_detector.metrics.server import Health, health_families


class _ReadyWorker:
    def __init__(self, tombstones):
        self.registry = CollectorRegistry()
        tally, latency = LabelledCounter("tombstones", "."), Histogram("latency_seconds", ".", [1])
        tally.add(tombstones)
        latency.observe(0.2)
        for collector in (self, tally, latency):
            self.registry.register(collector)

    def health(self):
        return Health(live=True, ready=True)

    def collect(self):
        return health_families(self.health())


def work(shared_port, tombstones):
    with serving_to_supervisor(_ReadyWorker(tombstones), shared_port):
        signal.pause()
