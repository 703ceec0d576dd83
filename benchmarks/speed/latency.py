"""Produce to alert, beside a bare relay, under a steady load.

Probe streams spike one after another. The time runs from handing the producer the message that causes an alert
to reading that alert. The relay passes on every probe message.
"""

import json
import multiprocessing
import time

import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks.speed.cluster import load, partition_of, running
from benchmarks.speed.figures import CORES, on_cores, show, spread
from benchmarks.speed.forms import flat
from benchmarks.speed.reference import Shape, fleet, probe, trained

PROBES = 1000
SECONDS = 10
NORMAL, SPIKED = 300, 6


def _send(brokers, topic, frame, rate, pipe):
    """Sends what is due each millisecond, and reports when each message was handed over."""
    producer = Producer({"bootstrap.servers": brokers, "linger.ms": 1, "socket.nagle.disable": True})
    messages = list(zip(flat(frame), frame["machine"], partition_of(frame), strict=True))
    producer.list_topics(topic)
    sent, done, start = np.zeros(len(messages)), 0, time.monotonic()
    while done < len(messages):
        time.sleep(0.001)
        due = min(int((time.monotonic() - start) * rate), len(messages))
        sent[done:due] = time.monotonic()
        for value, key, partition in messages[done:due]:
            producer.produce(topic, value, key, partition)
        producer.poll(0)
        done = due
    producer.flush()
    pipe.send(sent)


def _milliseconds(kafka, options, who, rate):
    shape = Shape()
    one = probe(shape, "", NORMAL, SPIKED)
    probes = [one.with_columns(machine=pl.lit(f"probe-{i}")) for i in range(PROBES + 4)]
    settled = (pl.concat([p[:NORMAL] for p in probes[i : i + 100]]) for i in range(0, PROBES, 100))
    topic = load(kafka, [*settled, *probes[PROBES:]])
    spikes = pl.concat([p[NORMAL:] for p in probes[:PROBES]])
    parts = [fleet(shape, max(int(rate * SECONDS) - len(spikes), 0)), spikes]
    frame = pl.concat(p.with_columns(at=np.linspace(0, 1, len(p))) for p in parts).sort("at").drop("at")
    folder = trained(shape, options.work)
    with running(kafka, options, who, folder, topic) as contender, on_cores(CORES[:-1] or CORES):
        while not contender.probe_alert(1):
            pass
        while contender.probe_alert(3):  # the backlog
            pass
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        sender = context.Process(target=_send, args=(kafka.brokers, topic, frame, rate, theirs))
        sender.start()
        arrivals = []
        while (message := contender.probe_alert(0.5)) or not ours.poll():
            if message:
                arrivals.append((time.monotonic(), message))
        sent = frame.select("machine", "time", sent=ours.recv())
        sender.join()
    read = [(m.key().decode(), json.loads(m.value())["time"], at) for at, m in arrivals]
    both = pl.DataFrame(read, ["machine", "time", "read"], orient="row").join(sent, ["machine", "time"])
    assert len(both) >= PROBES, f"{who} answered {len(both)} probes"
    return np.percentile(1000 * (both["read"] - both["sent"]), [50, 99])


def reference(kafka, options, peak):
    def rows():
        for name, rate in (("20% of peak", peak / 5), ("quiet", PROBES * SPIKED / SECONDS)):
            runs = [
                [_milliseconds(kafka, options, who, rate) for who in ("product", "relay")]
                for _ in range(options.repeats)
            ]
            ours, relay = np.array(runs).transpose(1, 2, 0)
            figures = (*ours, *relay, ours[1] - relay[1])
            yield f"{name}, {rate:,.0f}/s", *(spread(each, ".1f") for each in figures)

    show(
        "Latency, in ms",
        ("load", "median", "p99", "relay's median", "relay's p99", "p99 over the relay's"),
        rows(),
    )
