"""The fault test: workers under load on Apache Kafka are killed, stopped, joined and frozen.

Its long form: python -m tests.kafka.faults --faults 100 [--delivery exactly-once] [--no-restore]
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from stream_detector.kafka.client.clients import new_producer
from tests.support.apache_kafka import ApacheKafka
from tests.support.brokers import read, wait_for
from tests.support.models import make_model
from tests.support.workers import Plant, by_id

FAULTS = {"kill": 6, "terminate": 3, "join": 4, "freeze": 4, "restart_broker": 2}
"""How often each is drawn."""
STREAMS, SENSORS = 60, 4


class Load(threading.Thread):
    """Sends rows until told to stop. Streams fail and recover; some values are missing, some messages junk."""

    def __init__(self, plant, seed, rate):
        super().__init__(daemon=True)
        self.rows = []
        self.sources = {}  # of every delivered message but a tombstone: its row, or None for junk
        self.failures = []
        self._plant, self._rate, self._rng = plant, rate, np.random.default_rng(seed)
        self._done = threading.Event()
        self._producer = new_producer(plant.connection, {"message.timeout.ms": 0})

    def run(self):
        rng, second = self._rng, 1_772_323_200
        step, missing = np.zeros((STREAMS, SENSORS)), np.zeros((STREAMS, SENSORS), bool)
        while not self._done.wait(STREAMS / self._rate):
            second += 10 if rng.random() < 0.002 else 1
            step = np.where(rng.random(step.shape) < np.where(step, 0.03, 0.001), 20 - step, step)
            missing ^= rng.random(step.shape) < np.where(missing, 0.1, 0.0005)
            values = np.where(missing, None, (50 + step + rng.normal(size=step.shape)).round(3))
            for stream, line in enumerate(values.tolist()):
                if any(line):
                    self._send_row(
                        {"machine": f"m{stream}", "time": second} | {f"s{i}": v for i, v in enumerate(line)}
                    )
            if rng.random() < 0.2:
                self._send(f"m{rng.integers(STREAMS)}", rng.choice([b"{not json", b"[1]", b"{}", None]), None)
            self._producer.poll(0)

    def _send_row(self, row):
        for _ in range(2 if self._rng.random() < 0.002 else 1):
            self.rows.append(row)
            self._send(row["machine"], json.dumps(row), len(self.rows) - 1)

    def _send(self, key, value, row):
        def delivered(error, message):
            if error:
                self.failures.append(error)
            elif value is not None:
                self.sources[message.partition(), message.offset()] = row

        while len(self._producer) > 50_000:
            self._producer.poll(0.1)
        self._producer.produce(self._plant.topic, value, key, on_delivery=delivered)

    def finish(self):
        self._done.set()
        self.join()
        assert self._producer.flush(120) == 0
        assert not self.failures


class Saboteur:
    """Keeps two or three workers going, and does them harm."""

    def __init__(self, plant, seed, flags, program):
        self._plant, self._rng, self._flags, self._program = plant, random.Random(seed), flags, program
        self.workers = []
        self._replenish()

    def strike(self, fault):
        self._await_progress()
        time.sleep(self._rng.uniform(0, 1))
        getattr(self, fault)()
        self._replenish()

    def kill(self):
        self._take_one().close()

    def terminate(self):
        worker = self._take_one()
        assert worker.stop() in (0, -signal.SIGTERM, 128 + signal.SIGTERM), worker.log()  # if still starting

    def join(self):
        if len(self.workers) == 3:
            self.terminate()
        self._start()

    def freeze(self):
        """Until the group has dropped it and another has gone on. It then wakes with work in hand."""
        worker = self._rng.choice(self.workers)
        wait_for(lambda: worker.metric("streams"), why=worker.log)
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(5)  # past the session timeout
        self._await_progress()
        worker.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        for worker in self.workers:  # one that finds no broker at its start exits, as it should
            worker.wait_until_ready()
        self._plant.broker.stop(kill=self._rng.random() < 0.5)
        self._plant.broker.start()

    def _await_progress(self):
        """Until every partition has a newer commit, so that faults meet workers at work."""

        def offsets():
            for worker in self.workers:
                worker.check()
            return np.array([commit.offset for commit, _ in self._plant.commits()])

        before = offsets()
        wait_for(lambda: time.sleep(0.3) or (offsets() > before).all(), 180, why=self._logs)

    def _logs(self):
        return "\n".join(worker.log()[-3000:] for worker in self.workers)

    def _take_one(self):
        return self.workers.pop(self._rng.randrange(len(self.workers)))

    def _start(self):
        self.workers.append(self._plant.process(*self._flags, program=self._program))

    def _replenish(self):
        while len(self.workers) < 2:
            self._start()


@dataclass
class Verdict:
    messages: int
    alerts: int  # those of `score` on the same rows
    missing_alerts: int
    wrong_alerts: int
    repeated_alerts: int
    unaccounted_messages: int  # on neither the score topic nor the dead-letter topic
    wrong_scores: int
    repeated_messages: int
    cold_starts: int

    def holds(self, delivery):
        repeats = self.repeated_alerts + self.repeated_messages if delivery == "exactly-once" else 0
        faults = self.missing_alerts + self.wrong_alerts + self.unaccounted_messages + self.wrong_scores
        return self.alerts > 0 and faults + repeats + self.cold_starts == 0


def run_faults(kafka, folder, faults, delivery, seed=1, restore=True, rate=1500):
    with Plant(kafka, folder, make_model(SENSORS, stream="machine", horizon=30), partitions=4) as plant:
        flags = ("--delivery", delivery, "--score-topic", plant.score_topic)
        saboteur = Saboteur(
            plant, seed, flags, ("-m", "tests.kafka.rigged", "restore" if restore else "forget")
        )
        load = Load(plant, seed, rate)
        load.start()
        try:
            for number, fault in enumerate(faults, 1):
                print(f"{time.strftime('%X')} fault {number}: {fault}", file=sys.stderr)
                saboteur.strike(fault)
        finally:
            load.finish()
        plant.catch_up(300)
        for worker in saboteur.workers:
            worker.stop()
        wait_for(lambda: all(commit.offset == end for commit, end in plant.commits()))
        return _judge(plant, load)


def _judge(plant, load):
    rows, scores, alerts = (plant.folder / name for name in ("rows.csv", "scores.csv", "alerts.jsonl"))
    pl.DataFrame(load.rows, infer_schema_length=None).write_csv(rows)
    command = [sys.executable, "-m", "stream_detector", "score", plant.path, rows]
    subprocess.run([*command, "--out", scores, "--alerts", alerts], check=True, capture_output=True)
    expected = by_id(map(json.loads, alerts.read_text().splitlines()))
    found = [alert for alert in plant.alerts() if alert["kind"] != "silent"]
    contents = [{name: value for name, value in alert.items() if name != "source"} for alert in found]
    ids = {alert["id"] for alert in found}

    backtest = pl.read_csv(scores, schema_overrides={"score": pl.Float64}).select("score", "status").rows()
    seen, wrong_scores = Counter(), 0
    for message in read(plant.broker, plant.score_topic):
        row = json.loads(message.value())
        source = row["source"]["partition"], row["source"]["offset"]
        if (number := load.sources[source]) is not None:
            seen[source] += 1
            wrong_scores += (row["score"], row["status"]) != backtest[number]
    for message in read(plant.broker, plant.dead_letter_topic):
        headers = dict(message.headers())
        source = int(headers["partition"]), int(headers["offset"])
        seen[source] += 1
        wrong_scores += load.sources[source] is not None
    return Verdict(
        messages=len(load.sources),
        alerts=len(expected),
        missing_alerts=len(expected.keys() - ids),
        wrong_alerts=sum(expected.get(alert["id"]) != alert for alert in contents),
        repeated_alerts=len(found) - len(ids),
        unaccounted_messages=len(load.sources.keys() - seen.keys()),
        wrong_scores=wrong_scores,
        repeated_messages=seen.total() - len(seen),
        cold_starts=sum(worker.log().count("Cold start") for worker in plant.workers),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--delivery", choices=["at-least-once", "exactly-once"], default="at-least-once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rate", type=int, default=1000, help="messages a second")
    parser.add_argument("--no-restore", action="store_true", help="switch restore off, so the test must fail")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    given = parser.parse_args()
    faults = random.Random(given.seed).choices(list(FAULTS), list(FAULTS.values()), k=given.faults)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with ApacheKafka(folder) as kafka:
            verdict = run_faults(
                kafka, folder, faults, given.delivery, given.seed, not given.no_restore, given.rate
            )
    print(dict(Counter(faults)), verdict, sep="\n")
    sys.exit(0 if verdict.holds(given.delivery) else "The guarantee does not hold.")


if __name__ == "__main__":
    main()
