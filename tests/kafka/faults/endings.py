"""Looks for a worker that dies after it was frozen, or that crashes as it exits.

    python -m tests.kafka.faults.endings --repeats 200

Each repeat freezes a busy worker until its session and its transaction have expired, wakes it, waits until it
has caught up, and ends it with SIGTERM. Half are exactly-once. The C library fills freed memory with junk, so
that a use of it shows.
"""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.kafka.faults.launcher import Launcher
from tests.kafka.faults.load import Load
from tests.kafka.faults.saboteur import QUICK, new_model
from tests.support.apache_kafka import ApacheKafka
from tests.support.brokers import wait_for
from tests.support.workers import Plant

AT_ONCE = 8
DELIVERIES = ("at-least-once", "exactly-once")


def await_progress(plant, worker):
    """Or the worker's death."""
    [(_, end)] = plant.commits()
    wait_for(lambda: worker.process.poll() is not None or plant.commits()[0][0].offset >= end, why=worker.log)


def freeze_and_end(plants, launcher):
    """The logs of the workers that did not end well."""
    workers = [
        plant.process(
            f"--delivery={DELIVERIES[number % 2]}",
            f"--score-topic={plant.score_topic}",
            kafka=QUICK,
            launcher=launcher,
        )
        for number, plant in enumerate(plants)
    ]
    for worker in workers:
        wait_for(lambda: worker.metric("rows_total"), why=worker.log)  # noqa: B023
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for worker in workers:
            worker.process.send_signal(number)
        time.sleep(QUICK["transaction.timeout.ms"] / 1000 + 1 if number == signal.SIGSTOP else 0)
    for plant, worker in zip(plants, workers, strict=True):
        await_progress(plant, worker)
    died = [worker for worker in workers if worker.process.poll() is not None]
    failed = [worker for worker in workers if worker.stop() != 0 or worker in died]
    return [f"Exit code {worker.process.poll()}:\n{worker.log()}" for worker in failed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    rounds, failures = -(-parser.parse_args().repeats // AT_ONCE), []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(ApacheKafka(folder))
        launcher = stack.enter_context(Launcher(env={"MALLOC_PERTURB_": "165"}))
        plants, model = [], new_model(0)
        for number in range(AT_ONCE):
            (folder / str(number)).mkdir()
            plants.append(stack.enter_context(Plant(kafka, folder / str(number), model, partitions=1)))
            load = Load(plants[-1], number, rate=120)
            load.start()
            stack.callback(load.finish)
        for number in range(1, rounds + 1):
            failures += freeze_and_end(plants, launcher)
            print(f"{number * AT_ONCE} repeats, {len(failures)} failed", file=sys.stderr)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
