"""The floor for latency: consumes every message, decodes none, and passes on those of the probe streams."""

import sys

from bundle import Bundle
from confluent_kafka import Consumer, Producer

folder, brokers, topic, alert_topic, group = sys.argv[1:]
settings = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
consumer = Consumer({**Bundle(folder).client, **settings})
producer = Producer({"bootstrap.servers": brokers, "linger.ms": 0, "socket.nagle.disable": True})
consumer.subscribe([topic])
while True:
    message = consumer.poll(1)
    if message and message.key().startswith(b"probe"):
        producer.produce(alert_topic, message.value(), message.key())
        producer.poll(0)
