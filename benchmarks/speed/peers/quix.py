"""Quix Streams: the window in its state store, and ONNX Runtime for each message."""

import sys
import tempfile

import numpy as np
from bundle import Bundle
from quixstreams import Application

folder, brokers, topic, alert_topic, group = sys.argv[1:]
model = Bundle(folder)
app = Application(
    brokers,
    consumer_group=group,
    auto_offset_reset="earliest",
    state_dir=tempfile.mkdtemp(dir=folder),
    consumer_extra_config=model.client,
    loglevel="ERROR",
)


def score(body, state):
    window = [*state.get("window", []), model.values_of(body)][-model.lookback :]
    state.set("window", window)
    if len(window) < model.lookback:
        return None
    error = model.session.run(None, {"windows": model.scaled(np.array([window]))})[0][0]
    return {"time": body["time"], "lstm_error": float(error)}


frame = app.dataframe(app.topic(topic)).apply(score, stateful=True)
frame.filter(lambda alert: alert and alert["lstm_error"] > model.threshold).to_topic(app.topic(alert_topic))
app.run()
