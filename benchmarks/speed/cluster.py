"""Loading topics, and starting the product and its peers on them."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.speed.figures import CORES, on_cores
from benchmarks.speed.forms import flat
from benchmarks.speed.reference import COMMAND
from tests.support.apache_kafka import free_ports
from tests.support.brokers import unique

PARTITIONS = 4
PEERS = Path(__file__).parent / "peers"


def partition_of(frame):
    return frame["machine"].str.extract(r"(\d+)$").cast(pl.Int64) % PARTITIONS


def load(kafka, frames, encode=flat):
    """A new topic with these rows."""
    topic = unique("sensors")
    kafka.create_topic(topic, PARTITIONS)
    producer = Producer(
        {
            "bootstrap.servers": kafka.brokers,
            "linger.ms": 50,
            "enable.idempotence": True,
            "queue.buffering.max.messages": 0,
        }
    )
    for frame in frames:
        messages = pl.DataFrame(
            {"value": encode(frame), "key": frame["machine"], "partition": partition_of(frame)}
        )
        if messages["value"].dtype == pl.List:
            messages = messages.explode("value")
        for value, key, partition in messages.iter_rows():
            producer.produce(topic, value, key, partition)
        assert producer.flush(120) == 0
    return topic


class Contender:
    """A process that reads a topic on a core of its own, and a reader of its alerts."""

    def __init__(self, kafka, process, alert_topic):
        self.process, self.started = process, time.perf_counter()
        settings = {"bootstrap.servers": kafka.brokers, "group.id": "unused", "enable.auto.commit": False}
        self._reader = Consumer(settings | {"fetch.queue.backoff.ms": 10})
        self._reader.assign([TopicPartition(alert_topic, 0, 0)])

    def probe_alert(self, timeout):
        """The next message about a probe stream, or None."""
        assert self.process.poll() is None, "the contender stopped"
        message = self._reader.poll(timeout)
        return message if message and (message.key() or b"").startswith(b"probe") else None

    def cpu_seconds(self):
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(each.cpu_times()[:2]) for each in family)

    def megabytes(self, field):
        """VmHWM is the peak, and VmRSS what is resident now."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6

    def stop(self):
        self._reader.close()
        self.process.kill()
        self.process.wait()


@contextmanager
def running(kafka, options, who, folder, topic, flags=(), env=None):
    """`who` is "product" or a peer's name."""
    alerts, group = unique("alerts"), unique("group")
    kafka.create_topic(alerts)
    if who == "product":
        command = [*COMMAND, "run", folder / "model", "--brokers", kafka.brokers, "--topic", topic, *flags]
        command += ["--alert-topic", alerts, "--group", group, "--metrics-port", free_ports(1)[0]]
    else:
        python = options.quix_python if who == "quix" else sys.executable
        command = [python, PEERS / f"{who}.py", folder, kafka.brokers, topic, alerts, group, *flags]
    with on_cores(CORES[-1:]), (options.work / f"{who}.log").open("w") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env=env)
    contender = Contender(kafka, process, alerts)
    try:
        yield contender
    finally:
        contender.stop()
