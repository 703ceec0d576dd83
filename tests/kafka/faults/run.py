"""The fault test: workers under load on Apache Kafka meet a seeded sequence of faults.

Its long form: python -m tests.kafka.faults.run --faults 300 [--delivery exactly-once] [--no-restore]
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from stream_detector.kafka.state.resets import request_resets
from stream_detector.settings.kafka import Membership
from tests.kafka.faults.launcher import Launcher
from tests.kafka.faults.load import NAMES, Load
from tests.kafka.faults.saboteur import FAULTS, Saboteur, new_model
from tests.kafka.faults.verdict import judge
from tests.support.apache_kafka import ApacheKafka, Cluster
from tests.support.brokers import wait_for
from tests.support.workers import Plant


def run_faults(kafka, folder, faults, delivery, seed=1, restore=True, rate=600):
    with Launcher(restore=restore) as launcher, Plant(kafka, folder, new_model(0), partitions=4) as plant:
        load = Load(plant, seed, rate)
        flags = ("--delivery", delivery, "--score-topic", plant.score_topic)
        saboteur = Saboteur(plant, load, seed, flags, launcher)
        load.start()
        try:
            for number, fault in enumerate(faults, 1):
                print(f"{time.strftime('%X')} fault {number}: {fault}", file=sys.stderr)
                saboteur.strike(fault)
        finally:
            load.finish()
        plant.catch_up(300)
        request_resets(plant.connection, Membership(group=plant.group), NAMES, retire=True)
        wait_for(lambda: not any(worker.wait_until_ready().metric("streams") for worker in saboteur.workers))
        wait_for(lambda: not any("unsent" in commit.metadata for commit, _ in plant.commits()))
        for worker in saboteur.workers:
            assert worker.stop() == 0, worker.log()
        return judge(plant, load, saboteur.models, saboteur.deleted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--delivery", choices=["at-least-once", "exactly-once"], default="at-least-once")
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rate", type=int, default=300, help="messages a second")
    parser.add_argument(
        "--only", nargs="+", choices=FAULTS, default=list(FAULTS), help="the faults to draw from"
    )
    parser.add_argument("--no-restore", action="store_true", help="switch restore off, so the test must fail")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    given = parser.parse_args()
    faults = random.Random(given.seed).choices(
        given.only, [FAULTS[name] for name in given.only], k=given.faults
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with (Cluster if given.brokers == 3 else ApacheKafka)(folder) as kafka:
            verdict = run_faults(
                kafka, folder, faults, given.delivery, given.seed, not given.no_restore, given.rate
            )
    print(dict(Counter(faults)), verdict, sep="\n")
    sys.exit(0 if verdict.holds(given.delivery) else "The guarantee does not hold.")


if __name__ == "__main__":
    main()
