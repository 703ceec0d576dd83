"""The commands that write to a topic or read one, outside the worker."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from stream_detector.settings.base import Duration, Settings
from stream_detector.settings.kafka import TopicName, TopicNames


class Replaying(Settings):
    """Replay"""

    model: Path = Field(description="Model file, which says how to read the data.")
    topic: TopicNames = Field(min_length=1, description="Topic to send to. It is created if it is missing.")
    speed: float | None = Field(
        None,
        ge=0.001,
        le=1e12,
        description="How many times faster than the rows' own clock. Default: as fast as possible.",
    )

    @field_validator("topic")
    @classmethod
    def _is_one(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        if len(topics) > 1:
            raise ValueError("replay sends to one topic")
        return topics


class Capturing(Settings):
    """Capture"""

    topic: TopicNames = Field(min_length=1, description="Topic of sensor readings. Repeatable.")
    out: Path = Field(description="CSV file to write.")
    start: Literal["earliest", "latest"] = Field(
        "earliest",
        alias="from",
        description="earliest for all that the topic holds, or latest for none of it.",
    )
    past: Duration | None = Field(None, description="Start this long ago, by Kafka's timestamps, such as 7d.")
    duration: Duration | None = Field(
        None, description="Go on listening for this long, such as 2h. Ctrl-C saves what has come."
    )
    max_rows: int | None = Field(None, ge=1, description="Stop after this many rows.")

    @field_validator("out")
    @classmethod
    def _is_csv(cls, path: Path) -> Path:
        if path.suffix.lower() != ".csv":
            raise ValueError("a capture is plain CSV, so name a .csv file")
        return path

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.start == "latest" and self.past:
            raise ValueError("Give either --past or --from latest")
        if self.start == "latest" and not (self.duration or self.max_rows):
            raise ValueError("--from latest needs --duration or --max-rows, to know when to stop")
        return self


class Merging(Settings):
    """Merge"""

    topic: TopicNames = Field(min_length=1, description="Topic to copy from. Repeatable.")
    into: TopicName = Field(description="Topic to copy to. It is created if it is missing.")

    @model_validator(mode="after")
    def _is_no_loop(self) -> Self:
        if self.into in self.topic:
            raise ValueError("--into must be another topic than those that are copied")
        return self
