"""A long run, and the time to take over from a dead worker, on Apache Kafka with default settings.

python -m benchmarks.recovery soak [--minutes 20] [--rate 5000]
python -m benchmarks.recovery takeover [--repeats 3]
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_detector.kafka.client.clients import new_producer
from stream_detector.settings.base import TICKS
from tests.support.apache_kafka import ApacheKafka
from tests.support.brokers import wait_for
from tests.support.models import START, make_model, normal_rows
from tests.support.workers import Plant

SENSORS, PARTITIONS = 59, 4


class Fleet(threading.Thread):
    """Streams take turns to send a message of about 1 KB, at `rate` messages a second in all."""

    def __init__(self, plant, streams, rate):
        super().__init__(daemon=True)
        self.sent, self.stopping = 0, False
        self._topic, self._streams, self._rate = plant.topic, streams, rate
        self._producer = new_producer(plant.connection, {"linger.ms": 50})
        rows = normal_rows(1009, SENSORS).round(6).tolist()
        self._readings = [json.dumps({f"s{i}": value for i, value in enumerate(row)})[1:] for row in rows]

    def send(self, count):
        for number in range(self.sent, self.sent + count):
            second, stream = divmod(number, self._streams)
            value = f'{{"time": {START // TICKS + second}, {self._readings[number % len(self._readings)]}'
            self._producer.produce(self._topic, value, f"pump-{stream}")
            if number % 20_000 == 0:
                self._producer.flush()
        self._producer.flush()
        self.sent += count

    def run(self):
        began, before = time.monotonic(), self.sent
        while not self.stopping:
            time.sleep(0.2)
            self.send(before + int((time.monotonic() - began) * self._rate) - self.sent)


@contextmanager
def running(streams, rate, rows_first=0):
    """A plant and its fleet, which has sent each stream's first rows and goes on sending."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ApacheKafka(folder, settings={"log.segment.delete.delay.ms": 1000}) as kafka,
        Plant(kafka, Path(folder), make_model(SENSORS), PARTITIONS) as plant,
    ):
        fleet = Fleet(plant, streams, rate)
        fleet.send(rows_first * streams)
        fleet.start()
        try:
            yield plant, fleet
        finally:
            fleet.stopping = True
            fleet.join()


def state_megabytes(plant):
    total = 0
    for segment in (plant.broker.folder / "data").glob(f"{plant.state_topic}-*/*.log"):
        with suppress(FileNotFoundError):  # the cleaner has just replaced it
            total += segment.stat().st_size
    return total / 1e6


def soak(minutes, rate, streams=100_000):
    print(
        "| minute | rows | streams | resident MB | snapshots written, MB | state topic, MB |\n"
        + "| --- " * 6
        + "|"
    )
    with running(streams, rate) as (plant, _):
        worker = plant.process(kafka={}).wait_until_ready()
        began = time.monotonic()
        for minute in range(1, minutes + 1):
            time.sleep(max(began + 60 * minute - time.monotonic(), 0))
            counts = [worker.metric(name) for name in ("rows_total", "streams")]
            sizes = [
                worker.metric(name) / 1e6
                for name in ("process_resident_memory_bytes", "checkpoint_bytes_total")
            ]
            cells = (f"{figure:,.0f}" for figure in (minute, *counts, *sizes, state_megabytes(plant)))
            print(f"| {' | '.join(cells)} |", flush=True)


def seconds_to_take_over(plant, survivor, streams, end):
    """From the signal until the survivor holds every stream and has committed new rows in every partition."""
    victim = plant.process(kafka={})
    wait_for(lambda: 0 < victim.metric("streams") == streams - survivor.metric("streams"), 600, victim.log)
    time.sleep(10)  # so that there is something to replay
    began = time.monotonic()
    getattr(victim, end)()
    before = [commit.offset for commit, _ in plant.commits()]
    wait_for(
        lambda: all(c.offset > offset for (c, _), offset in zip(plant.commits(), before, strict=True)), 600
    )
    took = time.monotonic() - began
    assert survivor.metric("streams") == streams
    assert survivor.metric("restores_total", outcome="cold") == 0
    return took


def takeover(repeats, rate):
    print("| streams | after kill -9, s | after SIGTERM, s |\n| --- | --- | --- |")
    for streams in (1000, 100_000):
        with running(streams, rate, rows_first=6) as (plant, _):
            survivor = plant.process(kafka={})
            wait_for(lambda: survivor.metric("rows_total") > 6 * streams, 600, pause=1)  # noqa: B023
            cells = []
            for end in ("close", "stop"):
                times = [seconds_to_take_over(plant, survivor, streams, end) for _ in range(repeats)]
                cells.append(f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})")
            print(f"| {streams:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["soak", "takeover"])
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=5000, help="messages a second")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if given.what == "soak":
        soak(given.minutes, given.rate)
    else:
        takeover(given.repeats, given.rate)
