"""A model, topics and workers on a broker, and rows to send them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.error import URLError
from urllib.request import urlopen

import numpy as np
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.engine.engine import Engine
from stream_detector.kafka.client.clients import new_consumer
from stream_detector.kafka.worker.start import Job, new_shutdown, work
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.metrics import Monitoring
from tests.support.apache_kafka import free_ports
from tests.support.brokers import read, send, unique, wait_for
from tests.support.models import START, make_batch, make_model, normal_rows, with_policies

QUICK_GROUP = {"session.timeout.ms": "4000", "heartbeat.interval.ms": "300"}


class Rows:
    """Streams that take turns, a row a second each. `faults` are (stream, first second, end) of a large step."""

    def __init__(self, streams, seconds, faults=(), sensors=4, seed=0):
        names = [f"m{number}" for number in range(streams)]
        self.streams = names * seconds
        self.seconds = np.repeat(np.arange(seconds), streams)
        self.values = normal_rows(len(self.streams), sensors, seed).round(3)
        for stream, first, end in faults:
            self.values[first * streams + stream : end * streams : streams, stream % sensors] += 20
        self._width = streams

    def messages(self, first=0, end=None):
        """(key, value) pairs for a range of seconds."""
        rows = slice(first * self._width, end and end * self._width)
        times = (START // TICKS + self.seconds[rows]).tolist()
        for stream, time, values in zip(self.streams[rows], times, self.values[rows].tolist(), strict=True):
            yield stream, json.dumps({"time": time, **{f"s{i}": value for i, value in enumerate(values)}})

    def batch(self, first=0, end=None):
        rows = slice(first * self._width, end and end * self._width)
        extras = {"service": [None] * len(self.streams[rows])}  # for `settling_model`
        return make_batch(self.values[rows], self.seconds[rows], self.streams[rows], extras)

    def alerts(self, model):
        """Those of an uninterrupted run."""
        return published(Engine(model).process(self.batch()).alerts)


def published(alerts):
    return by_id(json.loads(alert.model_dump_json()) for alert in alerts)


def by_id(alerts):
    """Without `source`, which differs between a file and a topic. A repeat must say the same."""
    found = {}
    for alert in alerts:
        content = {name: value for name, value in alert.items() if name != "source"}
        assert found.setdefault(alert["id"], content) == content
    return found


def open_episodes(alerts):
    """The firing alerts that none has resolved."""
    ended = {alert["episode"] for alert in alerts if alert["state"] == "resolved"}
    return list({alert["episode"]: alert for alert in alerts if alert["episode"] not in ended}.values())


def settling_model(sensors=4, **options):
    """Each stream finds its own levels, so one that starts afresh during a fault takes the fault for normal."""
    return make_model(sensors, reset_on="service", **options)


def with_threshold(model, factor):
    policies = (member.manifest.policy for member in model.members)
    return with_policies(
        model, [each.at(each.threshold * factor, each.release * factor) for each in policies]
    )


class Plant:
    """One group's topics and model file. Use it in a `with`, which ends the workers that it started."""

    def __init__(self, broker, folder, model=None, partitions=2):
        self.broker, self.folder, self.partitions = broker, folder, partitions
        self.model = model or make_model()
        self.path = folder / "plant.model"
        self.model.save(self.path)
        self.group = unique("group")
        self.topic, self.alert_topic, self.score_topic = (
            f"{self.group}-{use}" for use in ("in", "alerts", "scores")
        )
        self.dead_letter_topic, self.state_topic = f"{self.group}.dead-letters", f"{self.group}.state"
        self.connection = Connection(brokers=broker.brokers)
        self.workers, self._reader = [], None
        broker.create_topic(self.topic, partitions)

    def send(self, messages, partition=-1):
        send(self.broker, self.topic, messages, partition)

    def read(self, topic):
        return [json.loads(message.value()) for message in read(self.broker, topic)]

    def alerts(self, **having):
        return [alert for alert in self.read(self.alert_topic) if having.items() <= alert.items()]

    def thread(self, kafka=None, messages=None, **running):
        """A worker in this process."""
        settings = Running(
            **{"topic": self.topic, "group": self.group, "alert_topic": self.alert_topic, **running}
        )
        connection = Connection(brokers=self.broker.brokers, kafka={**QUICK_GROUP, **(kafka or {})})
        self.workers.append(ThreadWorker(Job(self.path, connection, settings, messages or MessageFormat())))
        return self.workers[-1]

    def arguments(self, brokers=None):
        topics = ("--topic", self.topic, "--alert-topic", self.alert_topic, "--group", self.group)
        return ["run", self.path, "--brokers", brokers or self.broker.brokers, *topics]

    def process(
        self, *flags, program=("-m", "stream_detector"), brokers=None, kafka=QUICK_GROUP, launcher=None
    ):
        """A worker started as a user starts it, or by a `launcher`."""

        def start(arguments, log):
            with log.open("ab") as output:
                return subprocess.Popen(
                    [sys.executable, "-X", "faulthandler", *program, *arguments], stderr=output
                )

        properties = [f"--kafka={key}={value}" for key, value in kafka.items()]
        arguments = [*self.arguments(brokers), *properties, *flags]
        self.workers.append(
            ProcessWorker(launcher or start, arguments, self.folder / f"worker-{len(self.workers)}.log")
        )
        return self.workers[-1]

    def add_partitions(self, count):
        self.partitions += count
        admin = self.broker.admin()
        admin.create_partitions([NewPartitions(self.topic, self.partitions)])[self.topic].result()
        self.commits()  # it waits for their leaders

    def delete_records(self, partition, before):
        def deleted():
            admin = self.broker.admin()
            [future] = admin.delete_records([TopicPartition(self.topic, partition, before)]).values()
            error = future.exception()
            if error and error.args[0].code() == KafkaError.NOT_LEADER_FOR_PARTITION:
                return False  # as just after a broker's restart
            return future.result()

        wait_for(deleted)

    def commits(self):
        """Each partition's commit, and its end."""
        partitions = [TopicPartition(self.topic, number) for number in range(self.partitions)]
        self._reader = self._reader or new_consumer(self.connection, {"group.id": self.group})

        def ask():
            with suppress(KafkaException, TypeError):  # as while a leader is elected
                ends = [self._reader.get_watermark_offsets(each, timeout=3)[1] for each in partitions]
                commits = self._reader.committed(partitions, timeout=10)
                if min(ends) >= 0 and not any(commit.error for commit in commits):
                    return list(zip(commits, ends, strict=True))
            with suppress(KafkaException):
                self._reader.list_topics(self.topic, timeout=3)
            return None

        return wait_for(ask)

    def catch_up(self, timeout=120):
        """Wait until all input is committed, and so all that it caused is published, and the workers are idle."""

        def done():
            for worker in self.workers:
                worker.check()
            return all(
                commit.offset == end and "reach" not in (commit.metadata or "")
                for commit, end in self.commits()
            )

        wait_for(done, timeout, why=lambda: "\n".join(worker.log()[-2000:] for worker in self.workers[-3:]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.close()
        if self._reader:
            self._reader.close()


class ThreadWorker:
    def __init__(self, job):
        self.metrics = Metrics(Monitoring())
        self._shutdown = new_shutdown(self.metrics)
        self.outcome = ThreadPoolExecutor(1).submit(work, job, self.metrics, self._shutdown)

    def metric(self, name, **labels):
        self.check()
        return self.metrics.registry.get_sample_value(f"stream_detector_{name}", labels) or 0

    def wait_until_ready(self):
        wait_for(lambda: self.metric("ready"))
        return self

    def check(self):
        if self.outcome.done():
            self.outcome.result()

    def log(self):
        return ""  # pytest shows it

    def stop(self):
        self._shutdown.request()
        self.outcome.result(60)

    def close(self):
        self._shutdown.request()
        self.outcome.exception(60)


class ProcessWorker:
    def __init__(self, start, arguments, log):
        self._log, self._ended = log, False
        [self.port] = free_ports(1)
        log.touch()
        self.process = start([*map(str, arguments), f"--metrics-port={self.port}"], log)

    def metric(self, name, **labels):
        """Summed over the labels that are not given. 0 until it serves."""
        self.check()
        try:
            with urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=60) as answer:
                families = list(text_string_to_metric_families(answer.read().decode()))
        except URLError, ConnectionError:
            return 0
        samples = [sample for family in families for sample in family.samples]
        named = [sample for sample in samples if sample.name.removeprefix("stream_detector_") == name]
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def wait_until_ready(self):
        wait_for(lambda: self.metric("ready"), why=self.log)
        return self

    def check(self):
        assert self._ended or self.process.poll() is None, f"Exit code {self.process.poll()}:\n{self.log()}"

    def log(self):
        return self._log.read_text()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self._ended = True
        self.process.terminate()
        return self.process.wait(90)

    def close(self):
        """kill -9"""
        self._ended = True
        self.process.kill()
        self.process.wait()
