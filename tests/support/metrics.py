"""A worker's metrics without the worker: engines and a clock that the test drives."""

import urllib.error
import urllib.request

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.base import MAX_STREAMS
from stream_detector.settings.metrics import Monitoring

FIRST, SECOND = Partition("sensors", 0), Partition("sensors", 1)
AWKWARD_NAMES = ['12" pump', "a.*|b(", "C:\\pump\\n", "two\nlines", "Kühler/泵 {{x}} $y", "it's", "back`tick"]


class Bench:
    def __init__(self, model, max_streams=MAX_STREAMS, **settings):
        self.now = 0.0
        self.metrics = Metrics(Monitoring(**settings), lambda: self.now)
        self.metrics.model(model)
        self.engines = {partition: Engine(model, max_streams) for partition in (FIRST, SECOND)}
        for partition, engine in self.engines.items():
            self.metrics.assigned(partition, engine)

    def feed(self, batch, partition=FIRST):
        results = self.engines[partition].process(batch)
        self.metrics.rows(partition, results)
        return results

    def swap(self, model):
        self.metrics.model(model)
        for partition, engine in self.engines.items():
            alerts = engine.swap(model)
            self.metrics.forget(partition)
            self.metrics.assigned(partition, engine)
            self.metrics.alerts(partition, alerts)

    def text(self):
        return generate_latest(self.metrics.registry).decode()

    def read(self, name, *labels):
        return values_in(self.text(), name, *labels)


def silent(stream, state="firing"):
    fields = {"time": None, "score": None, "threshold": 1, "model": "m"}
    return Alert(id=state, episode=stream, kind="silent", state=state, stream=stream, **fields)


def samples_in(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def values_in(text, name, *labels):
    """One metric of a scrape: its only value, or a value for each label or tuple of labels."""
    found = [sample for sample in samples_in(text) if sample.name == f"stream_detector_{name}"]
    keys = [tuple(sample.labels[label] for label in labels) for sample in found]
    assert len(set(keys)) == len(keys), f"{name} repeats a series"
    values = {key[0] if len(key) == 1 else key: sample.value for key, sample in zip(keys, found, strict=True)}
    return values if labels else values[()]


def get(port, path):
    """The status and text from a server of the test's own; (None, "") while nothing listens."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""
