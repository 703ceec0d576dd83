"""Where `score` writes."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from stream_detector.settings.base import Duration, Settings


class Outputs(Settings):
    """Output"""

    out: Path | None = Field(None, description="CSV file for the scores. Default: standard output.")
    alerts: Path | None = Field(None, description="JSON Lines file for the alerts.")
    retire_after: Duration | Literal["never"] | None = Field(
        None,
        description="Resolve the episodes of a stream whose rows end this long before the others', or never. "
        "Default: 30d, or ten of the model's gaps if that is longer.",
    )

    @field_validator("out")
    @classmethod
    def _is_csv(cls, path: Path | None) -> Path | None:
        if path and path.suffix.lower() in (".parquet", ".xlsx", ".json", ".jsonl", ".tsv", ".gz", ".zip"):
            raise ValueError("scores are written as plain CSV, so name a .csv file")
        return path
