"""The demo and the simulated plant."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from stream_detector.settings.base import Settings
from stream_detector.settings.kafka import Connection, TopicName


class Demo(Settings):
    """Demo"""

    train: bool = Field(False, description="Train the plant's model afresh. Needs the train extra.")
    keep_running: bool = Field(
        False, description="After the summary, go on streaming and serve the console, until Ctrl-C."
    )
    seconds: float = Field(20, ge=0.01, le=86_400, description="How long the plant's two days take.")
    save_model: Path | None = Field(None, description="Only write the plant's model to this file.")


class Simulation(Connection):
    """Plant"""

    brokers: str = Field("", description="HOST:PORT of a broker, to stream the plant to until Ctrl-C.")
    topic: TopicName = Field("sensors", description="Topic for the readings.")
    speed: float = Field(
        60, gt=0, le=100_000, description="How many times faster than real time the plant's clock runs."
    )
    out: Path | None = Field(None, description="CSV file to write the plant's history to.")
    days: int = Field(14, ge=1, le=1000, description="Days of history.")
    seed: int | None = Field(
        None, ge=0, description="Picks the run. Default: 1 for a history, and a new one for each stream."
    )

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if bool(self.out) == bool(self.brokers):
            raise ValueError("Give either --out FILE.csv for a history, or --brokers HOST:PORT for a stream")
        return self
