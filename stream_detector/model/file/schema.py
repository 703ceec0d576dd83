"""What a model expects of its input rows."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat

MAX_SENSORS = 2000
MAX_TEXT_CONTEXTS = 4
EACH_STREAM = "stream"
"""As --by, it means the stream, whatever its column is called and even if there is none."""

TimeKind = Literal["date", "counter", "none"]


class Part(BaseModel):
    """A part of the model file's manifest."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Schema(Part):
    """The columns of the history as they were chosen, named as the history spells them."""

    sensors: tuple[str, ...] = Field(min_length=1, max_length=MAX_SENSORS)
    columns: Columns = Columns()
    file_format: FileFormat = FileFormat()
    time_kind: TimeKind = "none"
    units: dict[str, str] = Field(default_factory=dict)  # of the sensors whose cells had one, as in 800 W
    # The values that each --context column of text took, in lower case. One of numbers is among the sensors.
    categories: dict[str, Annotated[tuple[str, ...], Field(max_length=255)]] = Field(
        default_factory=dict, max_length=MAX_TEXT_CONTEXTS
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _names_stay_whole(cls, stored: Any) -> Any:
        """A list would be split at commas, as a flag's names are."""
        if not isinstance(stored, dict):
            return stored
        return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}

    @property
    def timed(self) -> bool:
        """Whether rows are put in order by a time that they carry. Records may have a time, but no order."""
        return self.time_kind != "none" and not self.columns.records

    @property
    def extras(self) -> list[str]:
        """The columns that a batch carries as text: for `--keep`, `--where`, `--reset-on`, `--context` and `--by`."""
        compared = [c.column for c in self.columns.comparisons if c.column not in self.sensors]
        reset = [self.columns.reset_on] if self.columns.reset_on else []
        context = [name for name in self.columns.context if name not in self.sensors]
        by = [self.columns.by] if self.columns.by and not self.by_stream else []
        return list(dict.fromkeys([*self.columns.keep, *compared, *reset, *context, *by]))

    @property
    def by_stream(self) -> bool:
        """Whether each machine has a member of its own. Without a stream column, each file is a machine."""
        return self.columns.by == (self.columns.stream or EACH_STREAM)

    def includes(self, other: Schema) -> bool:
        """Whether a batch that is read with this schema holds all that `other` needs."""
        own = self.time_kind, self.columns.records, self.columns.keep
        return (
            own == (other.time_kind, other.columns.records, other.columns.keep)
            and set(other.sensors) <= set(self.sensors)
            and {*other.extras, *other.categories} <= set(self.extras)
        )
