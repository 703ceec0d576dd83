"""A hand-tuned consumer: batches of 2,000, a decoder for its one format, a deque a stream, and ONNX Runtime."""

import gc
import sys
from collections import defaultdict, deque
from itertools import chain

import formats
import numpy as np
import orjson
from bundle import Bundle
from confluent_kafka import Consumer, Producer

folder, brokers, topic, alert_topic, group, form = sys.argv[1:]
model = Bundle(folder)
read = getattr(formats, form)(model)
consumer = Consumer(
    {**model.client, "bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
)
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
consumer.subscribe([topic])
buffers = defaultdict(lambda: deque(maxlen=model.lookback))
width = len(model.sensors)
gc.disable()
while True:
    messages = consumer.consume(2000, 0.02)
    if not messages:
        continue
    messages, readings = read(messages)
    values = np.fromiter(chain.from_iterable(readings), np.float64, len(readings) * width)
    rows, due = [], []
    for index, (message, row) in enumerate(
        zip(messages, model.scaled(values.reshape(-1, width)), strict=True)
    ):
        buffer = buffers[message.key()]
        buffer.append(row.tobytes())
        if len(buffer) == model.lookback:
            rows += buffer
            due.append(index)
    if due:
        errors = model.errors(
            np.frombuffer(b"".join(rows), np.float32).reshape(len(due), model.lookback, width)
        )
        for at in np.flatnonzero(errors > model.threshold):
            alert = {"lstm_error": float(errors[at])}
            producer.produce(alert_topic, orjson.dumps(alert), messages[due[at]].key())
        producer.flush()
    consumer.commit(asynchronous=True)
