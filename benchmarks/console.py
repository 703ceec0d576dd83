"""The console's start, pages and memory, with 100,000 past episodes and 1,000 open ones that a worker raised.

Run `python -m benchmarks.console`. It needs Java and Maven, for Apache Kafka, and Linux.
"""

import re
import tempfile
import time
from pathlib import Path

from tests.support.alerts import firing, publish, resolved, service, text_at
from tests.support.apache_kafka import ApacheKafka, free_ports
from tests.support.models import make_model
from tests.support.workers import Plant, Rows

PAST, OPEN, SENSORS, ROWS = 100_000, 1000, 8, 400


def past_alerts():
    sensors = [{"name": f"sensor_{n}_bar", "value": 4.812, "expected": 2.137, "share": 0.2} for n in range(5)]
    for number in range(PAST):
        at, episode = 1_740_000_000 + 300 * number, f"{number:016x}"
        source = {"topic": "old", "partition": 0, "offset": number}
        yield firing(episode, at, stream=f"m{number % OPEN}", sensors=sensors, source=source)
        yield resolved(episode, at + 600, stream=f"m{number % OPEN}", source=source)


def timed(name, address):
    began = time.monotonic()
    text = text_at(address)
    print(f"{name}: {time.monotonic() - began:.2f} s")
    return text


def measure(plant, log):
    [port], began = free_ports(1), time.monotonic()
    options = ("--brokers", plant.broker.brokers, "--alert-topic", plant.alert_topic, "--port", port)
    with service(log, "console", *options) as console:
        print(f"Start, until every alert is read: {time.monotonic() - began:.1f} s")
        address = f"http://127.0.0.1:{port}"
        page = timed("Open now", address)
        assert f"{OPEN:,} alerts open" in page
        for episode in re.findall(r'href="/episodes/(\w+)', page)[:3]:
            timed("An episode's page", f"{address}/episodes/{episode}")
            assert 'alt="Score' in timed("Its charts", f"{address}/charts/{episode}")
        assert f"{PAST + OPEN:,} episodes" in timed("History", f"{address}/history")
        timed("A search", f"{address}/history?machine=m17&since=2025-06-01&answer=none")
        timed("Export of all", f"{address}/history.csv")
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{console.pid}/status").read_text())
        print(f"Most memory: {int(peak[1]) * 1024 / 1e6:.0f} MB")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        ApacheKafka(Path(folder)) as broker,
        Plant(broker, Path(folder), make_model(SENSORS)) as plant,
    ):
        broker.create_topic(plant.alert_topic, 3)
        publish(broker, plant.alert_topic, past_alerts())
        plant.send(
            Rows(OPEN, ROWS, [(stream, ROWS - 100, ROWS) for stream in range(OPEN)], SENSORS).messages()
        )
        plant.process("--silent-after=never")
        plant.catch_up()
        measure(plant, Path(folder, "console.log"))


if __name__ == "__main__":
    main()
