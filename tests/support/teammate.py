"""A process that takes a seat in a team. It does not import the engine, so it starts quickly."""

import signal
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from stream_detector.metrics.families import Distribution, Tally
from stream_detector.metrics.server import Health, health_families
from stream_detector.metrics.team import seated


def work(seat, tombstones):
    registry, health = CollectorRegistry(), Health(live=True, ready=True)
    tally, latency = Tally("tombstones", "."), Distribution("latency_seconds", ".", [1])
    tally.add(tombstones)
    latency.observe(0.2)
    for collector in (tally, latency, SimpleNamespace(collect=lambda: health_families(health))):
        registry.register(collector)
    with seated(SimpleNamespace(registry=registry, health=lambda: health), seat):
        signal.pause()
