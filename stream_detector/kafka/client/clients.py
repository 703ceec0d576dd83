"""Builds Kafka clients from a user's settings, and words their errors without showing a secret."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._metadata import ClusterMetadata

from stream_detector.errors import UserError, quoted
from stream_detector.kafka.client.login import login_properties
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.settings.kafka import PROPERTY_NAME, Connection

log = logging.getLogger(__name__)

Properties = Mapping[str, Any]

REACH_SECONDS = 10.0

_NONE: Properties = MappingProxyType({})
_SECRET = re.compile(r"pass|secret|token|jaas|\.pem$|oauthbearer\.config|user\.info", re.IGNORECASE)
_SHARED = {
    "client.id": "stream-detector",
    "log_level": 0,  # errors come through `error_cb` instead, where they are redacted and throttled
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    "reconnect.backoff.max.ms": 2000,
}
_PRODUCER = {
    "partitioner": "murmur2_random",  # as Java clients do, so that a key stays in one partition
    "enable.idempotence": True,
}
_COMMITTED_ONLY = {"isolation.level": "read_committed"}
_CONSUMER = {
    "enable.auto.commit": False,
    "fetch.queue.backoff.ms": 10,  # the default of a second starves a reader that has a backlog
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 8 << 20,
    "max.partition.fetch.bytes": 4
    << 20,  # a batch is of one partition, and a larger one costs less for each row
}


class BrokerTimeout(Exception):
    """The broker did not answer in time. Nothing is known to be wrong, so ask again later."""


def new_producer(connection: Connection, defaults: Properties = _NONE, fixed: Properties = _NONE) -> Producer:
    """`--kafka` overrides `defaults`, and is refused where it contradicts `fixed`."""
    return _build(Producer, connection, {**_PRODUCER, **defaults}, fixed)


def new_consumer(connection: Connection, defaults: Properties = _NONE, fixed: Properties = _NONE) -> Consumer:
    """It reads committed messages, and commits nothing by itself. Give it a `group.id`."""
    return _build(Consumer, connection, {**_CONSUMER, **defaults}, {**_COMMITTED_ONLY, **fixed})


def new_admin(connection: Connection) -> AdminClient:
    return _build(AdminClient, connection, {}, {})


def reach(connection: Connection) -> ClusterMetadata:
    """The cluster's brokers and topics, or one sentence on why it cannot be reached."""
    errors: list[KafkaError] = []
    _refuse_changes(connection, _COMMITTED_ONLY)  # here, so that it is refused before any topic is created
    probe = _build(Producer, connection, {"error_cb": errors.append}, {})
    deadline = time.monotonic() + REACH_SECONDS
    patience = 0.5
    while True:
        try:
            metadata: ClusterMetadata = probe.list_topics(timeout=patience)
            return metadata
        except KafkaException:
            probe.poll(0)
        refused = any(error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) for error in errors)
        if refused or time.monotonic() > deadline:
            raise UserError(_why_unreachable(connection, errors))
        patience = min(2 * patience, 3)


def redacted(connection: Connection, text: object) -> str:
    """A client's or broker's words, on one line and with every secret that the user gave hidden."""
    shown = text.str() if isinstance(text, KafkaError) else str(text)
    # A value may hold a second property, if two were written on one line.
    secrets = [
        value
        for key, value in connection.kafka.items()
        if value and _SECRET.search(f"{key} {value}" if "=" in value else key)
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        shown = shown.replace(secret, "***")
    return " ".join(shown.split()).rstrip(".")


def _why_unreachable(connection: Connection, errors: list[KafkaError]) -> str:
    brokers = quoted(connection.brokers)
    said = {error.code(): redacted(connection, error) for error in errors}
    if text := said.get(KafkaError._AUTHENTICATION):
        check = "sasl.mechanism, sasl.username and sasl.password"
        if connection.msk_iam:
            check = "the region, and that the IAM policy allows this cluster"
        elif any("oauthbearer" in key for key in connection.kafka):
            check = "the sasl.oauthbearer properties"
        return f"Kafka at {brokers} refused the login ({text}). Check {check}."
    if text := said.get(KafkaError._SSL):
        return f"TLS to Kafka at {brokers} failed ({text}). Check security.protocol and ssl.ca.location."
    text = said.get(KafkaError._RESOLVE) or said.get(KafkaError._TRANSPORT) or "no answer"
    return (
        f"Cannot reach Kafka at {brokers} ({text}). "
        "Check --brokers, and give --kafka security.protocol=... if the broker needs TLS or SASL."
    )


def _build[Client: (Producer, Consumer, AdminClient)](
    kind: Callable[[dict[str, Any]], Client], connection: Connection, defaults: Properties, fixed: Properties
) -> Client:
    fixed = {"bootstrap.servers": connection.brokers, **login_properties(connection), **fixed}
    _refuse_changes(connection, fixed)
    warnings = ThrottledLog(log)

    def report(error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # the cause comes as an error of its own
            warnings.warn(error.code(), f"Kafka: {redacted(connection, error)}.")

    try:
        return kind({**_SHARED, "error_cb": report, **defaults, **connection.kafka, **fixed})
    except (KafkaException, TypeError, ValueError) as error:
        raise UserError(f"--kafka: {_why_invalid(redacted(connection, error.args[0]))}.") from None


def _refuse_changes(connection: Connection, fixed: Properties) -> None:
    for key in fixed.keys() & connection.kafka.keys():
        if connection.kafka[key].lower() != str(fixed[key]).lower():
            raise UserError(f"--kafka cannot change {key}, which this command sets itself. Leave it out.")


def _why_invalid(said: str) -> str:
    """librdkafka quotes what it refuses. Only what has the form of a property's name is safe to show."""
    if "GSSAPI" in said:
        return (
            "Kerberos (GSSAPI, the default sasl.mechanism) is not in this build of confluent-kafka. "
            "Give another sasl.mechanism, or build confluent-kafka against a librdkafka that has it"
        )
    return re.sub(
        r'"([^"]*)"', lambda found: found[0] if PROPERTY_NAME.fullmatch(found[1]) else '"***"', said
    )
