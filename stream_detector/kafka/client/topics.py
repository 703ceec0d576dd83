"""Creates the topics that a command writes to, and checks the settings of those that exist."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic  # type: ignore[attr-defined]
from confluent_kafka.admin._metadata import ClusterMetadata, TopicMetadata

from stream_detector.errors import UserError, counted, quoted
from stream_detector.kafka.client.clients import new_admin, reach, redacted
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

DEFAULT_MESSAGE_BYTES = 1_000_000
"""The client's own limit on a message, which is just below a broker's default."""
LEAST_MESSAGE_BYTES = 32_768

_ADMIN_SECONDS = 10
_APPEAR_SECONDS = 30
_REPLICAS = "replication.factor"


@dataclass(frozen=True)
class TopicSpec:
    """`required` settings are checked on a topic that exists. `tuning` is for a new one, where it is allowed."""

    partitions: int = -1  # the broker's default
    required: Mapping[str, str] = field(default_factory=dict)
    tuning: Mapping[str, str] = field(default_factory=dict)
    replicas: int = 1  # at least; with 1, the broker's default


class Topic(NamedTuple):
    """What a writer must know of a topic."""

    partitions: int
    message_bytes: int  # the most that a message, or a batch of them, may have
    needs_keys: bool  # it is compacted, or its settings cannot be read

    @property
    def value_bytes(self) -> int:
        """The largest value that leaves room for a key and headers."""
        return min(self.message_bytes - 16_000, 900_000)


def takes_admin_calls(cluster: ClusterMetadata) -> bool:
    """The demo's embedded broker does not."""
    return cluster.controller_id in cluster.brokers


def replicas_of(topic: TopicMetadata) -> int:
    return min((len(partition.replicas) for partition in topic.partitions.values()), default=1)


def ensure_topics(connection: Connection, specs: Mapping[str, TopicSpec]) -> dict[str, Topic]:
    """Create those that are missing, or say what an administrator must do."""
    cluster, admin = reach(connection), new_admin(connection)
    administered = takes_admin_calls(cluster)
    if not administered:
        log.debug("This broker takes no admin calls, so it is left to create topics when they are used.")
    topics = {}
    for name, spec in specs.items():
        refusal = (
            _create(connection, admin, name, spec) if administered and name not in cluster.topics else None
        )
        found = _await_topic(admin, name, spec, refusal)
        settings = _read_settings(admin, name) if administered else dict(spec.required)
        _check(name, spec, replicas_of(found), settings)
        largest = min(
            int((settings or {}).get("max.message.bytes") or DEFAULT_MESSAGE_BYTES),
            int(connection.kafka.get("message.max.bytes", DEFAULT_MESSAGE_BYTES)),
        )
        needs_keys = settings is None or "compact" in settings.get("cleanup.policy", "")
        topics[name] = Topic(len(found.partitions), largest, needs_keys)
    return topics


def compacted_topics(connection: Connection, names: Iterable[str]) -> list[str]:
    """Those whose settings can be read, and let compaction delete a message as soon as it is written."""
    cluster, admin = reach(connection), new_admin(connection)
    if not takes_admin_calls(cluster):
        return []
    found = {name: _read_settings(admin, name) or {} for name in names}
    return [
        name
        for name, settings in found.items()
        if "compact" in settings.get("cleanup.policy", "")
        and settings.get("min.compaction.lag.ms", "0") == "0"
    ]


def _read_settings(admin: AdminClient, name: str) -> dict[str, str] | None:
    """None if they cannot be read."""
    resource = ConfigResource(ConfigResource.Type.TOPIC, name)
    for _ in range(20):
        try:
            found = admin.describe_configs([resource], request_timeout=_ADMIN_SECONDS)[resource].result()
            return {key: entry.value for key, entry in found.items() if entry.value is not None}
        except KafkaException as error:
            if (
                error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART
            ):  # a new topic reaches brokers in turn
                break
            time.sleep(0.1)
    return None


def _create(connection: Connection, admin: AdminClient, name: str, spec: TopicSpec) -> str | None:
    """Returns why the topic was refused. A setting that only tunes it is left out if the broker refuses that."""

    def refusal(optional: Mapping[str, str], *, trial: bool = False) -> str | None:
        config = {**optional, **spec.required}
        request = NewTopic(name, spec.partitions, int(config.pop(_REPLICAS, -1)), config=config)
        try:
            admin.create_topics([request], request_timeout=_ADMIN_SECONDS, validate_only=trial)[name].result()
        except KafkaException as error:
            exists = error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
            return None if exists else redacted(connection, error.args[0])
        if not trial:
            log.info("Created the topic %s.", name)
        return None

    optional = {**spec.tuning, **({_REPLICAS: str(spec.replicas)} if spec.replicas > 1 else {})}
    if not (reason := refusal(optional)) or not optional:
        return reason
    refused = {key: why for key, value in optional.items() if (why := refusal({key: value}, trial=True))}
    if reason := refusal({key: value for key, value in optional.items() if key not in refused}):
        return reason
    for key, why in refused.items():
        log.warning("The topic %s lacks %s=%s, which the broker refused (%s).", name, key, optional[key], why)
    return None


def _await_topic(admin: AdminClient, name: str, spec: TopicSpec, refusal: str | None) -> TopicMetadata:
    """Asking for a topic by name also creates it, on a broker that does so."""
    deadline = time.monotonic() + (2 if refusal else _APPEAR_SECONDS)
    while time.monotonic() < deadline:
        try:
            topic: TopicMetadata = admin.list_topics(name, timeout=_ADMIN_SECONDS).topics[name]
            if topic.partitions:
                return topic
        except KafkaException as error:
            refusal = refusal or error.args[0].str()
        time.sleep(0.05)
    options = [f"--partitions {spec.partitions}"] if spec.partitions > 0 else []
    options += [f"--replication-factor {spec.replicas}"] if spec.replicas > 1 else []
    options += [f"--config {key}={value}" for key, value in spec.required.items()]
    raise UserError(
        f"Cannot create the topic {quoted(name)} ({refusal or 'it did not appear'}). "
        f"Have it created with: kafka-topics.sh --create --topic {' '.join([name, *options])}"
    )


def _check(name: str, spec: TopicSpec, replicas: int, settings: Mapping[str, str] | None) -> None:
    if replicas < spec.replicas:
        log.warning(
            "The topic %s has %s and the input has %d, so the loss of a broker can lose its messages. "
            "Add replicas with kafka-reassign-partitions.sh.",
            *(name, counted(replicas, "replica"), spec.replicas),
        )
    required = ",".join(f"{key}={value}" for key, value in spec.required.items())
    if settings is None and required:
        log.warning("Cannot read the settings of the topic %s. Make sure that it has %s.", name, required)
    for key, value in spec.required.items():
        if settings and settings.get(key, value) != value:
            raise UserError(
                f"The topic {quoted(name)} has {key}={settings[key]}, which would lose data. Fix it with: "
                f"kafka-configs.sh --alter --topic {name} --add-config {required}"
            )
