"""The alert, as it is published."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from stream_detector.model.causes import Cause
from stream_detector.model.model import Severity, TimeLeft

Kind = Literal["early_warning", "anomaly", "sensor_fault", "silent", "unwatched", "unfamiliar"]
State = Literal["firing", "resolved"]
Reason = Literal["recovered", "skipped", "reset", "evicted", "model_changed", "retired", "state_lost"]
ProblemName = Literal[
    "no_values", "no_time", "no_where_column", "late", "time_stands_still", "missing_sensors"
]
Time = Annotated[str | int | float, Field(description="ISO 8601 in UTC, or the value of a counter.")]


def _optional(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class _Published(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class SensorShare(_Published):
    """A sensor that is at fault, in the user's units."""

    name: str
    value: float | None = Field(description="Null when the sensor is missing.")
    expected: float | None = Field(
        description="What the model expected. Null where no score caused the alert."
    )
    share: float = Field(description="Its part of the blame, from 0 to 1.")
    per: float | None = _optional(
        "Present for a total, whose value and expected value are then its rise in this many seconds or steps."
    )


class FileSource(_Published):
    """The row that caused the alert, counting data rows from 1."""

    file: str
    row: int


class TopicSource(_Published):
    """The message that caused the alert."""

    topic: str
    partition: int
    offset: int


class Alert(_Published):
    """The start, the escalation or the end of an episode on one stream."""

    schema_version: Literal[1] = 1
    id: str = Field(description="The same whenever this alert is sent again, so drop repeats by it.")
    episode: str = Field(description="Shared by an episode's firing alerts and the one that resolves it.")
    kind: Kind
    state: State
    severity: Severity | None = _optional("In a firing alert, how urgent it is.")
    escalated: Literal[True] | None = _optional(
        "Present in an episode's second firing alert, which is critical."
    )
    reason: Reason | None = _optional("Why it resolved.")
    problem: ProblemName | None = _optional("In a firing unwatched alert, why the stream is not watched.")
    detail: str | None = _optional("The same in a sentence, with the fix.")
    record: Literal[True] | None = _optional("Present in the alert of a record, which nothing resolves.")
    stream: str | None = Field(description="Null for a record without a key.")
    time: Time | None
    expected_by: Time | None = _optional("In a firing early_warning, the end of the horizon.")
    event_in: TimeLeft | None = _optional("In a firing early_warning, where held-out history supports it.")
    cause: Cause | None = _optional("In a firing alert, the known cause that it looks like, if any.")
    score: float | None = Field(description="Null when no score caused the alert.")
    threshold: float
    model: str
    member: str | None = _optional("With a model trained with --by, the member that watches the stream.")
    sensors: list[SensorShare] = Field([], description="Largest share first.")
    keep: dict[str, str | None] | None = _optional("The row's --keep columns, as text.")
    source: FileSource | TopicSource | None = _optional("Absent when no row caused the alert.")


def stable_id(*parts: str | int | None) -> str:
    """Sixteen hex digits that depend on `parts` alone."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
