"""What people say about episodes and machines, and the topic that keeps it."""

import secrets
import time
from typing import Final

import msgspec
from confluent_kafka import KafkaError, KafkaException

from stream_detector.alerts.received import Time
from stream_detector.errors import UserError, closest, quoted
from stream_detector.kafka.client.clients import new_producer, reach, redacted
from stream_detector.kafka.client.topics import TopicSpec, ensure_topics, replicas_of
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.kafka import Connection

VERDICTS: Final = ("real", "false")

_WRITE_SECONDS = 5
_LONGEST_SNOOZE = "365d"


class Note(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One on an episode repeats its kind and times, so that it is of use after the alerts have expired."""

    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    action: str  # seen, real, false, snooze, repaired or retired
    author: str
    at: float = msgspec.field(default_factory=time.time)  # seconds since the epoch
    stream: str | None
    episode: str | None = None
    kind: str | None = None
    time: Time = None  # of the alert that began the episode
    end_time: Time = None  # of the one that resolved it, if it had come
    cause: str = ""
    note: str = ""
    until: float | None = None  # the end of a snooze, in seconds since the epoch


decode_note = msgspec.json.Decoder(Note).decode


def notes_topic(alert_topic: str) -> str:
    return f"{alert_topic}.notes"


def snooze_end(length: str) -> float:
    """`length` is a duration, or "off", which gives a time that has passed."""
    if length == "off":
        return 0.0
    if ticks(length) > ticks(_LONGEST_SNOOZE):
        raise UserError(f"A snooze lasts at most {_LONGEST_SNOOZE}. Retire a machine that is gone for good.")
    return time.time() + ticks(length) / TICKS


def ensure_beside(connection: Connection, alert_topic: str, name: str) -> None:
    """Create a topic that goes with the alert topic. It is compacted, so each key's last value never expires."""
    topics = reach(connection).topics
    if alert_topic not in topics:
        raise UserError(
            f"Kafka has no topic {quoted(alert_topic)}.{closest(alert_topic, topics)} "
            "Start the worker, which creates it, or check --alert-topic."
        )
    spec = TopicSpec(1, required={"cleanup.policy": "compact"}, replicas=replicas_of(topics[alert_topic]))
    ensure_topics(connection, {name: spec})


def write_note(connection: Connection, alert_topic: str, note: Note) -> None:
    """Returns when Kafka has it. All notes go to one partition, so that every reader sees one order."""
    topic, errors = notes_topic(alert_topic), list[KafkaError | None]()
    producer = new_producer(connection, {"linger.ms": 0, "message.timeout.ms": 1000 * _WRITE_SECONDS})
    try:
        producer.produce(topic, msgspec.json.encode(note), note.id, 0, lambda error, _: errors.append(error))
        producer.flush(2 * _WRITE_SECONDS)
    except KafkaException as error:
        errors.append(error.args[0])
    if errors != [None]:
        why = redacted(connection, errors[0] if errors else "no answer")
        raise UserError(
            f"Kafka did not confirm the note ({why}). Check that the brokers are up and that this user "
            f"may write to {quoted(topic)}, then try again."
        )
