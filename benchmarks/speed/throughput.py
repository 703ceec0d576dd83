"""Messages a second from a loaded topic to alerts, on one core.

Each partition starts and ends with a probe stream, which raises an alert. The clock runs from the first of those
alerts to the last, so starting up is left out and a run can be short.
"""

import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from benchmarks.members import MEMBERS, many_members, with_types
from benchmarks.speed import forms
from benchmarks.speed.cluster import PARTITIONS, load, running
from benchmarks.speed.figures import AVX2, ratio, show, spread
from benchmarks.speed.reference import Shape, fleet, probe, trained
from stream_detector import Detector, Model
from tests.support.brokers import unique
from tests.support.registry import Registry

_CHUNK = 20_000


class Backlog(NamedTuple):
    shape: Shape = Shape()
    form: Callable = forms.flat
    share: float = 1  # its rows, as a share of --messages


class Entry(NamedTuple):
    who: str  # "product" or a peer
    backlog: Backlog = Backlog()
    flags: tuple = ()
    avx2: bool = False
    by: str | None = None  # the column that picks one of a hundred members


class Run(NamedTuple):
    rate: float  # messages a second
    cpu_rate: float
    megabytes: float  # at the peak
    resident: float
    start: float  # seconds to the first alert


PRODUCT, PEER = Entry("product"), Entry("hand_batched", flags=("flat",))


class Bench:
    """Loads each topic once, and runs each entry once a repeat, however many comparisons use it."""

    def __init__(self, kafka, options):
        self._kafka, self._options = kafka, options
        self._loaded = cache(self._load)

    def _load(self, backlog):
        """The topic, and its messages after the first probe."""
        shape, count = backlog.shape, int(backlog.share * self._options.messages)
        first, last = (
            [probe(shape, f"probe-{end}-{n}") for n in range(PARTITIONS)] for end in ("first", "last")
        )
        frames = (fleet(shape, min(_CHUNK, count - done), done) for done in range(0, count, _CHUNK))
        topic = load(self._kafka, chain(first, frames, last), backlog.form)
        os.sync()
        rows = count + sum(map(len, first[1:] + last))
        return topic, rows * (shape.sensors if backlog.form is forms.one_tag else 1)

    def drain(self, entry, env=None):
        (topic, count), shape = self._loaded(entry.backlog), entry.backlog.shape
        folder, alerts, marks = trained(shape, self._options.work), {}, []
        folder = _with_members(folder, entry.by) if entry.by else folder
        env = os.environ | (AVX2 if entry.avx2 else {}) | (env or {})
        with running(self._kafka, self._options, entry.who, folder, topic, entry.flags, env) as contender:
            while sum(key.startswith(b"probe-last") for key in alerts) < PARTITIONS:
                assert time.perf_counter() < contender.started + 300, f"{entry.who} did not finish"
                if message := contender.probe_alert(0.2):
                    alerts[message.key()] = json.loads(message.value())
                    marks = [*marks[:1], (time.perf_counter(), contender.cpu_seconds())]
            memory = [contender.megabytes(field) for field in ("VmHWM", "VmRSS")]
        if entry.who != "product" and not shape.records:
            ours = _probe_errors(folder, shape)
            assert all(np.isclose(ours, alert["lstm_error"], 1e-4).any() for alert in alerts.values())
        return Run(*count / np.subtract(marks[1], marks[0]), *memory, marks[0][0] - contender.started)

    def measure(self, entries):
        """Each entry's runs, as arrays with a value a repeat. They take turns, so a slow minute falls on all."""
        runs = {entry: [] for entry in entries}
        for entry in runs:
            self._loaded(entry.backlog)
        for entry in (entry for entry in runs if entry[:3] == PRODUCT[:3]):
            self.drain(entry)  # compiles the kernels, and warms the broker
        for _ in range(self._options.repeats):
            for entry, own in runs.items():
                own.append(self.drain(entry))
        return {entry: Run(*np.array(own).T) for entry, own in runs.items()}

    def compare(self, title, pairs):
        """`pairs` has, by name, what is measured and what it is set against."""
        pairs = {
            name: pair for name, pair in pairs.items() if not self._options.rows or name in self._options.rows
        }
        runs = self.measure(chain(*pairs.values()))
        header = "", "messages/s", "the other's", "ratio", "ratio of CPU time", "peak MB"
        rows = [
            (
                name,
                spread(a.rate),
                spread(b.rate),
                ratio(a.rate, b.rate),
                ratio(a.cpu_rate, b.cpu_rate),
                spread(a.megabytes),
            )
            for name, (a, b) in ((name, map(runs.get, pair)) for name, pair in pairs.items())
        ]
        show(title, header, rows)
        return runs


@cache
def _with_members(folder, column):
    (own := folder / f"by-{column}").mkdir(exist_ok=True)
    many_members(Model.load(folder / "model"), column=column).save(own / "model")
    return own


def _against_one_member(backlog, column):
    return Entry("product", backlog, by=column), Entry("product", backlog)


def _typed(frame):
    return forms.flat(with_types(frame))


@cache
def _probe_errors(folder, shape):
    return Detector.load(folder / "model").process(probe(shape, "probe")).scores["lstm_error"].to_numpy()


def _same_topic(backlog, peer_reads="flat", *flags):
    return Entry("product", backlog, flags), Entry("hand_batched", backlog, (peer_reads,))


def _of_shape(shape):
    return _same_topic(
        Backlog(shape, share=min(59 / shape.sensors, 10 / shape.lookback, 3 if shape.sensors < 10 else 1))
    )


def targets(bench, options):
    """Returns the product's rate on flat JSON, if that was measured."""
    folder = trained(Shape(), options.work)
    with Registry() as registry:
        avro, protobuf = (form(registry, Shape().names, folder) for form in (forms.avro, forms.protobuf))
        registered = "--schema-registry", registry.url
        pairs = {
            "flat JSON": (PRODUCT, PEER),
            "flat JSON, held to AVX2": (PRODUCT._replace(avx2=True), PEER._replace(avx2=True)),
            "nested JSON": (Entry("product", Backlog(form=forms.nested)), PEER),
            "Telegraf": (Entry("product", Backlog(form=forms.telegraf)), PEER),
            "a null in every message": (Entry("product", Backlog(form=forms.with_null)), PEER),
            "a score topic": (Entry("product", flags=("--score-topic", unique("scores"))), PEER),
            "exactly once": (Entry("product", flags=("--delivery", "exactly-once")), PEER),
            "Connect's envelope": _same_topic(Backlog(form=forms.connect, share=0.4), "connect"),
            "a list of readings": _same_topic(Backlog(form=forms.sparkplug, share=0.15), "sparkplug"),
            "a list with long tags": _same_topic(Backlog(form=forms.kepware, share=0.15), "kepware"),
            "3 sensors": _of_shape(Shape(sensors=3)),
            "500 sensors": _of_shape(Shape(sensors=500)),
            "Avro": _same_topic(Backlog(form=avro, share=0.5), "avro", *registered),
            "Protobuf": _same_topic(Backlog(form=protobuf, share=0.4), "protobuf", *registered),
            "one tag a message": _same_topic(
                Backlog(form=forms.one_tag, share=0.06), "one_tag", "--tag-from", "tag"
            ),
            "100 members by type, against one": _against_one_member(Backlog(form=_typed), "type"),
            "100 members by stream, against one": _against_one_member(
                Backlog(Shape(streams=MEMBERS)), "machine"
            ),
            "against Quix Streams": (PRODUCT, Entry("quix", Backlog(share=0.1))),
        }
        runs = bench.compare("Kafka to alert, against a hand-batched consumer unless another is named", pairs)
    return np.median(runs[PRODUCT].rate) if PRODUCT in runs else None


def shapes(bench, named):
    bench.compare("Kafka to alert, other shapes", {name: _of_shape(shape) for name, shape in named.items()})


def scale(bench):
    many = Entry("product", Backlog(Shape(streams=100_000), share=16))  # long enough for snapshots to count
    few, wide = bench.measure([PRODUCT._replace(backlog=Backlog(share=6)), many]).values()
    with tempfile.TemporaryDirectory() as empty:
        cold = bench.drain(PRODUCT, {"NUMBA_CACHE_DIR": empty})
    rows = [
        ("rate with 100,000 streams ÷ with 1,000", ratio(wide.cpu_rate, few.cpu_rate)),
        ("KB resident a stream", spread((wide.resident - few.resident) / 99, ".1f")),
        (
            "KB of peak memory a stream, checkpoints included",
            spread((wide.megabytes - few.megabytes) / 99, ".1f"),
        ),
        ("seconds from start to the first alert", spread(few.start, ".1f")),
        ("the same, compiling the kernels first", f"{cold.start:.1f}"),
    ]
    show("Scale and start", ("", ""), rows)
