"""Keeps two or three workers going, and does harm to them, to their brokers and to their input."""

import json
import random
import signal
import time

from tests.kafka.faults.load import DISTURBANCES, FIELDS, KNOWN, NAMES, SENSORS, type_of
from tests.support.brokers import wait_for
from tests.support.models import make_model, mixed, with_critical
from tests.support.workers import with_threshold

_CRITICAL = 3  # thresholds

FAULTS = {
    "kill": 6,
    "terminate": 3,
    "join": 4,
    "freeze": 4,
    "disturb": 4,
    "new_model": 2,
    "new_threshold": 2,
    "delete_records": 2,
    "add_partition": 1,
    "restart_broker": 1,
}
"""How often each is drawn."""
SESSION_SECONDS = 2
QUICK = {
    "session.timeout.ms": 1000 * SESSION_SECONDS,
    "heartbeat.interval.ms": 300,
    "topic.metadata.refresh.interval.ms": 1500,
    "transaction.timeout.ms": 4000,
}


def new_model(number):
    """Every third one has no members, and lacks a sensor. Its episodes escalate."""

    def member(sensors, seed):
        return make_model(sensors, stream="machine", horizon=30, seed=3 * number + seed)

    if number % 3 == 1:
        return with_critical(member(SENSORS - 1, 0), _CRITICAL)
    members = {
        "pump": member(FIELDS["pump"], 0),
        "fan": member(FIELDS["fan"], 1),
        "(other)": member(FIELDS["pump"], 2),
    }
    streams = {NAMES[stream]: type_of(stream) for stream in range(KNOWN)}
    return with_critical(mixed(members, streams, ["fan", "(other)"]), _CRITICAL)


class Saboteur:
    def __init__(self, plant, load, seed, flags, launcher):
        self._plant, self._load, self._flags, self._launcher = plant, load, flags, launcher
        self._rng = random.Random(seed)
        self.workers = []
        self.models = [plant.model]
        self.deleted = set()  # the sources of the messages that were deleted unread
        self._replenish()

    def strike(self, fault):
        self._await_progress()
        time.sleep(self._rng.uniform(0, 0.3))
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
        worker.wait_until_ready()
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS)
        self._await_progress()
        worker.process.send_signal(signal.SIGCONT)

    def disturb(self):
        """It goes on during the next faults."""
        self._load.disturbance = self._rng.choice(DISTURBANCES), self._load.tick + self._rng.randint(20, 40)

    def new_model(self):
        self._deploy(new_model(len(self.models)))

    def new_threshold(self):
        self._deploy(with_critical(with_threshold(self.models[-1], self._rng.uniform(0.8, 1.25)), _CRITICAL))

    def add_partition(self):
        self._plant.add_partitions(1)
        self._perhaps_strike_midway(2)
        time.sleep(1.5)  # until both gateways know of it
        self._await_progress()

    def delete_records(self):
        """Retention overtakes a group that is stopped: each partition loses all that was read, and some more."""
        while self.workers:
            self.terminate()
        time.sleep(0.5)
        for commit, end in self._plant.commits():
            before = json.loads(commit.metadata)["start"]
            if before == commit.offset and "reach" not in commit.metadata:  # else the stop was not clean
                before = min(commit.offset + self._rng.randint(1, 40), end)
            self.deleted |= {(commit.partition, offset) for offset in range(commit.offset, before)}
            self._plant.delete_records(commit.partition, before)

    def restart_broker(self):
        for worker in self.workers:  # one that finds no broker at its start exits, as it should
            worker.wait_until_ready()
        node = self._rng.choice(self._plant.broker.nodes)
        node.stop(kill=self._rng.random() < 0.5)
        if len(self._plant.broker.nodes) > 1:
            self._await_progress()
        node.start()
        self._plant.broker.await_replicas()

    def _deploy(self, model):
        self.models.append(model)
        model.save(self._plant.path)
        self._perhaps_strike_midway(0.3)
        wait_for(
            lambda: all(model.id in (commit.metadata or "") for commit, _ in self._commits()), 180, self._logs
        )

    def _perhaps_strike_midway(self, seconds):
        time.sleep(self._rng.uniform(0, seconds))
        self._rng.choice([self.kill, self.freeze, lambda: None])()
        self._replenish()

    def _commits(self):
        for worker in self.workers:
            worker.check()
        return self._plant.commits()

    def _await_progress(self):
        """Until all that has been sent so far is committed, so that faults meet workers at work."""
        ends = [end for _, end in self._commits()]

        def done():
            return all(commit.offset >= end for (commit, _), end in zip(self._commits(), ends, strict=True))

        wait_for(done, 180, self._logs, pause=0.2)

    def _logs(self):
        return "\n".join(worker.log()[-3000:] for worker in self.workers)

    def _take_one(self):
        return self.workers.pop(self._rng.randrange(len(self.workers)))

    def _start(self):
        self.workers.append(self._plant.process(*self._flags, kafka=QUICK, launcher=self._launcher))

    def _replenish(self):
        while len(self.workers) < 2:
            self._start()
