"""The fault test's input: streams that fail and recover, sent through a network that disturbs them."""

import json
import threading
from collections import defaultdict, deque

import numpy as np

from stream_detector.kafka.client.clients import new_producer

STREAMS, SENSORS = 60, 4
NAMES = [f"m{number}" for number in range(STREAMS)]
FIELDS = {"pump": ("s0", "s1", "s2", "s3"), "fan": ("s0", "s1", "t0", "t1"), "oven": ("s0", "u0", "u1", "u2")}
KNOWN = 30  # the first so many streams were in the history
DISTURBANCES = ("dropout", "shuffled", "newest_first", "resent", "backfilled", "in_parts")


def type_of(stream, tick=0):
    """The models have no member for an oven. Two streams keep changing their type."""
    if stream >= STREAMS - 2:
        return "fan" if tick // 70 % 2 else "pump"
    return "oven" if stream == KNOWN else "fan" if stream % 3 == 0 else "pump"


class Load(threading.Thread):
    """Sends a row of each stream at each tick, until told to stop. Some values are missing, some messages junk.

    Half of the streams say which type they are.
    """

    def __init__(self, plant, seed, rate):
        super().__init__(daemon=True)
        self.rows = []  # in the order sent
        self.sources = {}  # of every delivered message but a tombstone: its row's number, or None for junk
        self.failures = []
        self.disturbance = (None, 0)  # its kind, and the tick at which it ends
        self.tick = 0
        self._plant, self._rate, self._rng = plant, rate, np.random.default_rng(seed)
        self._done = threading.Event()
        self._delayed, self._recent = defaultdict(list), defaultdict(lambda: deque(maxlen=12))
        # Two gateways, which learn of new partitions at different times.
        self._producers = [
            new_producer(
                plant.connection, {"message.timeout.ms": 0, "topic.metadata.refresh.interval.ms": ms}
            )
            for ms in (300, 1100)
        ]

    def run(self):
        rng, second = self._rng, 1_772_323_200
        step, missing = np.zeros((STREAMS, SENSORS)), np.zeros((STREAMS, SENSORS), bool)
        while not self._done.wait(STREAMS / self._rate):
            self.tick += 1
            second += 10 if rng.random() < 0.002 else 1
            step = np.where(rng.random(step.shape) < np.where(step, 0.03, 0.001), 20 - step, step)
            missing ^= rng.random(step.shape) < np.where(missing, 0.1, 0.0005)
            values = np.where(missing, None, (50 + step + rng.normal(size=step.shape)).round(3))
            for stream, line in enumerate(values.tolist()):
                self._offer(stream, second, dict(zip(FIELDS[type_of(stream, self.tick)], line, strict=True)))
            for stream, row in reversed(self._delayed.pop(self.tick, [])):
                self.rows.append(row)
                self._send(stream, json.dumps(row), len(self.rows) - 1)
            if rng.random() < 0.2:
                self._send(rng.integers(KNOWN), rng.choice([b"{not json", b"[1]", b"{}", None]), None)
            for producer in self._producers:  # so that a stream's rows reach two partitions in their order
                while producer.flush(1):
                    pass

    def _offer(self, stream, second, readings):
        """Schedule the messages of one row. Those that are due at one tick go newest first."""
        kind, until = self.disturbance
        kind = kind if self.tick < until and stream % 2 == until % 2 else None
        parts = [readings] * (2 if self._rng.random() < 0.002 else 1)
        # Half of an oven's row has no field that a model reads. That is a dead letter, and no row to compare.
        if kind == "in_parts" and type_of(stream) != "oven":
            parts = [dict(list(readings.items())[half::2]) for half in (0, 1)]
        head = {"machine": NAMES[stream], "time": second}
        head |= {"type": type_of(stream, self.tick)} if stream % 4 in (0, 3) else {}
        rows = [head | part for part in parts if any(part.values())]
        self._recent[stream].extend(rows)
        if kind == "dropout" and self._rng.random() < 0.3:
            return
        if kind == "resent" and self.tick % 8 == 0:
            rows = list(reversed(self._recent[stream]))
        delays = {"shuffled": int(self._rng.integers(6)), "newest_first": -self.tick % 5, "backfilled": 40}
        self._delayed[self.tick + delays.get(kind, 0)] += [(stream, row) for row in rows]

    def _send(self, stream, value, row):
        def delivered(error, message):
            if error:
                self.failures.append(error)
            elif value is not None:
                self.sources[message.partition(), message.offset()] = row

        self._producers[stream % 2].produce(self._plant.topic, value, NAMES[stream], on_delivery=delivered)

    def finish(self):
        self._done.set()
        self.join(180)
        assert not self.is_alive()
        assert not self.failures
        self._producers.clear()
