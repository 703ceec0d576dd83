"""Creates the topics that a command writes to, and checks the settings of those that exist."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic  # type: ignore[attr-defined]

from stream_detector.errors import UserError, quoted
from stream_detector.kafka.client.clients import new_admin, reach, redacted
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_ADMIN_SECONDS = 10
_APPEAR_SECONDS = 30


@dataclass(frozen=True)
class TopicSpec:
    """`required` settings are checked on a topic that exists; `tuning` only applies to a new one."""

    partitions: int = -1  # the broker's default
    required: Mapping[str, str] = field(default_factory=dict)
    tuning: Mapping[str, str] = field(default_factory=dict)


def ensure_topics(connection: Connection, specs: Mapping[str, TopicSpec]) -> dict[str, int]:
    """Returns each topic's number of partitions, or says what an administrator must do."""
    cluster = reach(connection)
    admin = new_admin(connection)
    refusals: dict[str, str] = {}
    if cluster.controller_id in cluster.brokers:
        missing = {name: topic for name, topic in specs.items() if name not in cluster.topics}
        refusals = _create(connection, admin, missing)
    else:
        log.info("This broker takes no admin calls, so it is left to create topics when they are used.")
    counts = {name: _count_partitions(admin, name, specs[name], refusals.get(name)) for name in specs}
    if cluster.controller_id in cluster.brokers:
        for name, topic in specs.items():
            if topic.required and (name in cluster.topics or name in refusals):
                _check(admin, name, topic.required)
    return counts


def _create(connection: Connection, admin: AdminClient, topics: Mapping[str, TopicSpec]) -> dict[str, str]:
    """Returns why each topic that was not created was refused."""
    refusals = {}
    for name, topic in topics.items():
        for config in ({**topic.tuning, **topic.required}, {**topic.required}):  # hosted brokers limit tuning
            request = NewTopic(name, topic.partitions, config=config)
            try:
                admin.create_topics([request], request_timeout=_ADMIN_SECONDS)[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    refusals[name] = redacted(connection, error.args[0])
                    continue
            else:
                log.info("Created the topic %s.", name)
            refusals.pop(name, None)
            break
    return refusals


def _count_partitions(admin: AdminClient, name: str, topic: TopicSpec, refusal: str | None) -> int:
    """Asking for a topic by name also creates it, on a broker that does so."""
    deadline = time.monotonic() + (2 if refusal else _APPEAR_SECONDS)
    while time.monotonic() < deadline:
        try:
            if count := len(admin.list_topics(name, timeout=_ADMIN_SECONDS).topics[name].partitions):
                return count
        except KafkaException as error:
            refusal = refusal or error.args[0].str()
        time.sleep(0.05)
    options = "".join(f" --config {key}={value}" for key, value in {**topic.required, **topic.tuning}.items())
    partitions = f" --partitions {topic.partitions}" if topic.partitions > 0 else ""
    raise UserError(
        f"Cannot create the topic {quoted(name)} ({refusal or 'it did not appear'}). "
        f"Have it created with: kafka-topics.sh --create --topic {name}{partitions}{options}"
    )


def _check(admin: AdminClient, name: str, required: Mapping[str, str]) -> None:
    resource = ConfigResource(ConfigResource.Type.TOPIC, name)
    settings = ",".join(f"{key}={value}" for key, value in required.items())
    try:
        found = admin.describe_configs([resource], request_timeout=_ADMIN_SECONDS)[resource].result()
    except KafkaException:
        log.warning("Cannot read the settings of the topic %s. Make sure that it has %s.", name, settings)
        return
    for key, value in required.items():
        if key in found and found[key].value != value:
            raise UserError(
                f"The topic {quoted(name)} has {key}={found[key].value}, which would lose data. Fix it with: "
                f"kafka-configs.sh --alter --topic {name} --add-config {settings}"
            )
