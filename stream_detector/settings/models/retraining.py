"""What `retrain` reads."""

from typing import Self

from pydantic import Field, model_validator

from stream_detector.settings.base import Duration
from stream_detector.settings.kafka import Connection, TopicName, TopicNames


class Feedback(Connection):
    """Kafka"""

    brokers: str = Field(
        "", description="HOST:PORT of brokers, to read the operators' notes and --topic from."
    )
    topic: TopicNames = Field((), description="Topic of sensor readings to learn from. Repeatable.")
    past: Duration | None = Field(
        None,
        description="Read --topic from this long ago, by Kafka's timestamps, such as 90d. Default: all of it.",
    )
    alert_topic: TopicName = Field("alerts", description="Topic for alerts, with the notes beside it.")

    @model_validator(mode="after")
    def _topic_has_brokers(self) -> Self:
        if self.topic and not self.brokers:
            raise ValueError("--topic needs --brokers")
        if self.past and not self.topic:
            raise ValueError("--past says how much of --topic to read; for files, give --since")
        return self
