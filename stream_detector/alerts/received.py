"""An alert as a reader takes it. Kinds, reasons and fields from a newer worker are no error."""

import logging
import time
from datetime import UTC, datetime

import msgspec
from confluent_kafka import Message

from stream_detector.kafka.client.throttled_log import ThrottledLog

Time = str | int | float | None

_warnings = ThrottledLog(logging.getLogger(__name__))


class Sensor(msgspec.Struct, frozen=True):
    name: str
    value: float | None = None
    expected: float | None = None
    share: float | None = None
    per: float | None = None  # of a total: the seconds or steps in which it rose by `value`


class Source(msgspec.Struct, frozen=True):
    topic: str = ""  # empty for a file
    partition: int = 0
    offset: int = 0


class EventIn(msgspec.Struct, frozen=True):
    """Percentiles of the time to the event, in seconds or in a counter's steps."""

    low: float
    typical: float
    high: float


class Cause(msgspec.Struct, frozen=True):
    name: str
    probability: float | None = None


class ReceivedAlert(msgspec.Struct, frozen=True):
    """docs/alerts.md explains the fields."""

    id: str
    episode: str
    kind: str
    state: str
    stream: str | None = None
    time: Time = None
    severity: str | None = None
    reason: str | None = None
    detail: str | None = None
    expected_by: Time = None
    event_in: EventIn | None = None
    cause: Cause | None = None
    score: float | None = None
    threshold: float | None = None
    model: str = ""
    record: bool = False
    sensors: tuple[Sensor, ...] = ()
    keep: dict[str, str | None] | None = None
    source: Source | None = None


decode_alert = msgspec.json.Decoder(ReceivedAlert).decode


def alert_in(message: Message) -> ReceivedAlert | None:
    """None, and a warning in the log, for any other message."""
    try:
        return decode_alert(message.value() or b"")
    except ValueError, RecursionError:
        place = f"partition {message.partition()}, offset {message.offset()}"
        _warnings.warn(message.topic(), f"The message at {place} is not an alert. Check --alert-topic.")
        return None


def published_at(message: Message) -> float:
    """Seconds since the epoch, and never in the future."""
    now, stamp = time.time(), message.timestamp()[1] / 1000
    return stamp if 0 < stamp < now else now


def epoch_seconds(moment: Time) -> float | None:
    """None unless it is a date. One without a zone is in UTC."""
    if not isinstance(moment, str):
        return None
    try:
        date = datetime.fromisoformat(moment)
        return (date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
    except ValueError, OverflowError:
        return None


def happened_at(alert: ReceivedAlert, published: float) -> float:
    """The date of the alert's row or, where rows have no dates, when the alert was published."""
    date = epoch_seconds(alert.time)
    return published if date is None else date
