"""How to reach Kafka, and what the worker does there."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from stream_detector.settings.base import MAX_STREAMS, Duration, Names, Repeated, Settings, ticks

PROPERTY_NAME = re.compile(
    r"[a-z]\w*(\.\w+)+|acks|debug|log_level|partitioner|proxy|retries|timeout|url", re.ASCII
)
"""What a property of the Kafka or the registry client may be called. Any other text may be part of a secret."""

_LEGAL = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")


def _checked_name(name: str) -> str:
    if not (0 < len(name) < 250 and _LEGAL.issuperset(name) and name not in (".", "..")):
        raise ValueError("expected up to 249 letters, digits, dots, dashes or underscores")
    return name


def _checked_brokers(brokers: str) -> str:
    if "@" in brokers or not brokers.strip():
        raise ValueError("expected HOST:PORT; give a user and password with --kafka")
    return brokers


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


TopicName = Annotated[str, AfterValidator(_checked_name)]
TopicNames = Annotated[Names, AfterValidator(lambda names: tuple(dict.fromkeys(map(_checked_name, names))))]


class Connection(Settings):
    """Kafka"""

    brokers: Annotated[str, BeforeValidator(_joined), AfterValidator(_checked_brokers)] = Field(
        description="HOST:PORT of one or more brokers, separated by commas."
    )
    kafka: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(
        {},
        repr=False,
        description="A librdkafka property as KEY=VALUE, such as security.protocol=SASL_SSL. Repeatable.",
    )
    msk_iam: Annotated[str, StringConstraints(pattern=r"^[a-z]+(-[a-z0-9]+)+$")] | None = Field(
        None, description="Sign in to Amazon MSK with IAM, in this region. Needs the msk extra."
    )


class Membership(Settings):
    """Group"""

    group: Annotated[TopicName, StringConstraints(max_length=200)] = Field(
        "stream-detector",
        description="Consumer group. Its workers share the partitions, and keep their state in GROUP.state.",
    )

    @property
    def state_topic(self) -> str:
        return f"{self.group}.state"


class Resetting(Membership):
    """Reset"""

    stream: Repeated = Field(min_length=1, description="Id of the stream to reset. Repeatable.")
    retire: bool = Field(False, description="The machine is gone: end its episodes, and forget it.")


class Running(Membership):
    """Worker"""

    topic: TopicNames = Field(min_length=1, description="Topic of sensor readings. Repeatable.")
    alert_topic: TopicName = Field("alerts", description="Topic for alerts.")
    score_topic: TopicName | None = Field(None, description="Topic for every row's score. Default: none.")
    dead_letter_topic: TopicName | None = Field(
        None, description="Topic for messages that cannot be scored. Default: GROUP.dead-letters."
    )
    start: Literal["earliest", "latest"] = Field(
        "earliest", alias="from", description="Where a new group starts: earliest or latest."
    )
    delivery: Literal["at-least-once", "exactly-once"] = Field(
        "at-least-once", description="at-least-once, or exactly-once with Kafka transactions."
    )
    silent_after: Duration | Literal["never"] | None = Field(
        None,
        description="Alert on a stream that sends nothing for this long, such as 10m, or never. "
        "Default: from the model's interval.",
    )
    retire_after: Duration | Literal["never"] | None = Field(
        None,
        description="End the episodes of a stream that sends nothing for this long, and forget it; or never. "
        "Default: 30d, or longer for slow streams.",
    )
    max_streams: int = Field(
        MAX_STREAMS,
        ge=1,
        description="Streams to hold, shared evenly among the input partitions. "
        "Past it the least recently seen are evicted.",
    )
    workers: int = Field(1, ge=1, le=256, description="Processes to start and supervise, one a core.")
    shadow: bool = Field(
        False,
        description="Try a model beside the live one. Whatever the other options say, it joins the group "
        "GROUP.shadow, writes only to topics named GROUP.shadow.*, and names its metrics shadow_*.",
    )
    check: bool = Field(
        False,
        description="Only show how the latest messages map to the model. Nothing is committed or published.",
    )

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.group}.dead-letters"

    @model_validator(mode="after")
    def _shadow_keeps_apart(self) -> Self:
        """Outputs that were named are replaced too: a trial usually gets a copy of the live worker's settings."""
        if self.shadow:
            group = f"{self.group}.shadow"
            vars(self).update(
                group=group,
                alert_topic=f"{group}.alerts",
                score_topic=self.score_topic and f"{group}.scores",
                dead_letter_topic=None,
            )
        return self

    @model_validator(mode="after")
    def _silent_before_retired(self) -> Self:
        silent, retire = self.silent_after, self.retire_after
        if silent and retire and "never" not in (silent, retire) and ticks(retire) <= ticks(silent):
            raise ValueError("--retire-after must be longer than --silent-after")
        return self

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        uses = dict.fromkeys(self.topic, "an input")
        for use, name in (
            ("the state topic", self.state_topic),
            ("the alert topic", self.alert_topic),
            ("the dead-letter topic", self.dead_letters),
            ("the score topic", self.score_topic),
        ):
            if name in uses:
                raise ValueError(f'"{name}" is both {uses[name]} and {use}. Give each a topic of its own')
            if name:
                uses[name] = use
        return self
