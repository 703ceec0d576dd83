"""Quix Streams: the window in its state store, and ONNX Runtime on batches, in a sink."""

import sys
import tempfile

import numpy as np
import orjson
from bundle import Bundle
from quixstreams import Application
from quixstreams.sinks import BatchingSink

folder, brokers, topic, alert_topic, group = sys.argv[1:]
model = Bundle(folder)
app = Application(
    brokers,
    consumer_group=group,
    auto_offset_reset="earliest",
    commit_every=2000,  # a sink gets its batch at each commit
    commit_interval=0.2,
    state_dir=tempfile.mkdtemp(dir=folder),
    consumer_extra_config=model.client,
    loglevel="ERROR",
)
producer = app.get_producer()


def window_of(body, state):
    window = [*state.get("window", []), model.values_of(body)][-model.lookback :]
    state.set("window", window)
    return window


class Scorer(BatchingSink):
    def write(self, batch):
        items = list(batch)
        errors = model.errors(model.scaled([item.value for item in items]))
        for at in np.flatnonzero(errors > model.threshold):
            producer.produce(alert_topic, orjson.dumps({"lstm_error": float(errors[at])}), items[at].key)
        producer.flush()


windows = app.dataframe(app.topic(topic)).apply(window_of, stateful=True)
windows.filter(lambda window: len(window) == model.lookback).sink(Scorer())
app.run()
