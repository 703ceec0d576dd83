"""Messages a second from a loaded topic to alerts, on one core.

Each partition ends with a probe stream, whose alert shows that the partition is done. The same run on a topic
with the probes alone gives the cost of starting, which is taken off.
"""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.speed.cluster import PARTITIONS, flat, load, running
from benchmarks.speed.figures import ratio, show, spread
from benchmarks.speed.reference import Shape, fleet, probe, trained
from stream_detector import Detector

_CHUNK = 20_000


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    resident: float


class Rates(NamedTuple):
    """Each has a value a repeat."""

    wall: list
    cpu: list
    megabytes: list
    resident: list
    start: list


class Backlog(NamedTuple):
    shape: Shape
    count: int
    full: str
    empty: str


@contextmanager
def backlog(kafka, shape, count, encode=flat):
    probes = [probe(shape, f"probe-{partition}") for partition in range(PARTITIONS)]
    frames = (fleet(shape, min(_CHUNK, count - first), first) for first in range(0, count, _CHUNK))
    topics = load(kafka, chain(frames, probes), encode), load(kafka, probes, encode)
    os.sync()
    yield Backlog(shape, count, *topics)
    admin = kafka.admin()
    for deletion in admin.delete_topics(list(topics)).values():
        deletion.result()


def drain(kafka, options, who, shape, topic, flags=(), env=None):
    folder, alerts = trained(shape, options.work), {}
    with running(kafka, options, who, folder, topic, flags, env) as contender:
        while len(alerts) < PARTITIONS:
            assert time.perf_counter() < contender.started + 300, f"{who} did not finish"
            if message := contender.probe_alert(0.2):
                alerts[message.key()] = json.loads(message.value())
        wall, memory = time.perf_counter() - contender.started, map(contender.megabytes, ("VmHWM", "VmRSS"))
        run = Run(wall, contender.cpu_seconds(), *memory)
    if who != "product" and not shape.records:
        rows = probe(shape, "probe")
        ours = Detector.load(folder / "model").process(rows).scores["lstm_error"]
        for alert in alerts.values():
            np.testing.assert_allclose(
                alert["lstm_error"], ours[rows["time"].index_of(alert["time"])], rtol=1e-4
            )
    return run


def measure(kafka, options, *entries):
    """Each entry is who, a backlog and flags. They take turns, so that a slow minute falls on all."""
    measured = [Rates([], [], [], [], []) for _ in entries]
    for _ in range(options.repeats):
        for (who, loaded, *flags), rates in zip(entries, measured, strict=True):
            start, whole = (
                drain(kafka, options, who, loaded.shape, t, flags) for t in (loaded.empty, loaded.full)
            )
            rates.wall.append(loaded.count / (whole.wall - start.wall))
            rates.cpu.append(loaded.count / (whole.cpu - start.cpu))
            rates.megabytes.append(whole.megabytes)
            rates.resident.append(whole.resident)
            rates.start.append(start.wall)
    return measured


def reference(kafka, options):
    count = options.messages
    with (
        backlog(kafka, Shape(), count) as usual,
        backlog(kafka, Shape(), count // 40) as short,
        backlog(kafka, Shape(streams=100_000), count * 5 // 2) as many,
        tempfile.TemporaryDirectory() as empty,
    ):
        cold = drain(
            kafka, options, "product", usual.shape, usual.empty, env=os.environ | {"NUMBA_CACHE_DIR": empty}
        )
        drain(kafka, options, "product", usual.shape, usual.full)  # warms the broker, and the usual cache
        entries = ("product", usual), ("hand_batched", usual), ("quix", short), ("product", many)
        ours, _, _, wide = measured = measure(kafka, options, *entries)
    names = "stream-detector", "hand-batched consumer", "Quix Streams", "stream-detector, 100,000 streams"
    header = "", "messages/s", "messages/CPU s", "first row ÷ this, wall", "first row ÷ this, CPU", "peak MB"
    rows = [
        (
            name,
            spread(r.wall),
            spread(r.cpu),
            ratio(ours.wall, r.wall),
            ratio(ours.cpu, r.cpu),
            spread(r.megabytes),
        )
        for name, r in zip(names, measured, strict=True)
    ]
    show("Kafka to alert", header, rows)
    per_stream = (np.array(wide.megabytes) - ours.megabytes) * 1000 / 99_000
    rows = [
        ("rate with 100,000 streams ÷ with 1,000", ratio(wide.cpu, ours.cpu)),
        ("KB resident a stream", spread((np.array(wide.resident) - ours.resident) * 1000 / 99_000, ".1f")),
        ("KB of peak memory a stream, checkpoints included", spread(per_stream, ".1f")),
        ("seconds from start to the first alerts", spread(ours.start, ".1f")),
        ("the same, compiling the kernel first", f"{cold.wall:.1f}"),
    ]
    show("Scale and start", ("", ""), rows)
    return np.median(ours.wall)


def shapes(kafka, options, named):
    def row(name, shape):
        work = max(shape.sensors / 59, shape.lookback / 10, 1)
        with backlog(kafka, shape, int(options.messages / 3 / work)) as loaded:
            ours, theirs = measure(kafka, options, ("product", loaded), ("hand_batched", loaded))
        return name, spread(ours.cpu), ratio(ours.cpu, theirs.cpu), ratio(ours.wall, theirs.wall)

    header = "shape", "messages/CPU s", "against hand-batched, CPU", "the same, wall"
    show("Kafka to alert, other shapes", header, (row(*item) for item in named.items()))


def _wrapped(template):
    """The flat row's sensors and time, inside another shape of message."""

    def encode(frame):
        before, between, after = template.split("%")
        return before + flat(frame.drop("time")) + between + frame["time"] + after

    return encode


FORMS = {
    "nested JSON": _wrapped('{"motor":%,"time":"%"}'),
    "Telegraf": _wrapped('{"name":"pump","tags":{"site":"a"},"fields":%,"timestamp":"%"}'),
    "Kafka Connect's envelope": lambda frame: '{"schema":{"type":"struct"},"payload":' + flat(frame) + "}",
    "a null in every message": lambda frame: flat(
        frame.with_columns(x7=pl.when(pl.col("x7") > 200).then("x7"))
    ),
}


def features(kafka, options):
    def rows():
        count = options.messages // 3
        with backlog(kafka, Shape(), count) as loaded:
            entries = {
                "hand-batched consumer, flat JSON": ("hand_batched", loaded),
                "flat JSON": ("product", loaded),
                "with a score topic": ("product", loaded, "--score-topic", "scores"),
                "exactly once": ("product", loaded, "--delivery", "exactly-once"),
            }
            measured = dict(zip(entries, measure(kafka, options, *entries.values()), strict=True))
        for name, encode in FORMS.items():
            with backlog(kafka, Shape(), count, encode) as loaded:
                (measured[name],) = measure(kafka, options, ("product", loaded))
        peer = next(iter(measured.values()))
        return [(name, spread(rates.cpu), ratio(rates.cpu, peer.cpu)) for name, rates in measured.items()]

    show("Kafka to alert, other features", ("", "messages/CPU s", "against the first row"), rows())
