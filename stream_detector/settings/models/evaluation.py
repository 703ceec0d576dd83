"""What `evaluate` judges, and where its findings go."""

from pathlib import Path

from pydantic import Field

from stream_detector.settings.files import Moment, Period
from stream_detector.settings.models.training import Horizon


class Judging(Period):
    """Evaluation"""

    label: str | None = Field(
        None,
        description="Column that marks events. Default: the model's, if the data has it and there is no --events.",
    )
    horizon: Horizon | None = Field(
        None,
        description="How long before an event an alert counts: rows, or a duration. Default: the model's.",
    )
    since: Moment | None = Field(
        None, description="Judge only rows from this time on. Earlier rows warm the state."
    )
    until: Moment | None = Field(None, description="Judge only rows before this time.")
    as_json: bool = Field(False, alias="json", description="Print the figures as JSON.")
    report: Path | None = Field(None, description="HTML file to write the report to.")
