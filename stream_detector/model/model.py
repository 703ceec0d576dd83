"""The model and its file."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, JsonValue, model_validator

from stream_detector.arrays import Float64
from stream_detector.atomic import atomic_write
from stream_detector.errors import UserError
from stream_detector.model.causes import Causes, CausesSpec
from stream_detector.model.file import format_1
from stream_detector.model.file.container import Arrays, Format
from stream_detector.model.file.schema import Part, Schema
from stream_detector.model.file.sensors import Sensors
from stream_detector.model.file.timing import Timing
from stream_detector.model.network.network import MAX_LOOKBACK, Layer, Network
from stream_detector.model.score.channels import Channels, ChannelsSpec
from stream_detector.model.score.decision import Decision, DecisionSpec

FORMAT = Format("model", b"SDMODEL\n", version=2)
MAX_MODEL_BYTES = 128 * 2**20


Severity = Literal["warning", "critical"]


class TimeLeft(Part):
    """The 10th, 50th and 90th percentile of the time to the event, if the warning is real.

    In seconds, or without dates in steps of the counter or in rows.
    """

    low: int | float
    typical: int | float
    high: int | float


class Level(Part):
    """A level of alarm."""

    severity: Severity = "warning"
    threshold: float  # a row is above when its score exceeds this
    release: float  # at most the threshold; an episode ends only at or below it
    event_in: TimeLeft | None = None  # after an alert of this level
    # In its place where a risk would not even warn without its backstop, as the event may then be much further off.
    backstop_event_in: TimeLeft | None = None


class Policy(Part):
    """When scores become alerts. Counts are in rows."""

    levels: tuple[Level, ...] = Field(min_length=1, max_length=2)  # warning, and perhaps critical
    debounce: int = Field(ge=1, lt=2**31)  # rows above in a row, to fire
    clear: int = Field(ge=1, lt=2**31)  # rows at or below the release in a row, to resolve
    cooldown: int = Field(ge=0, lt=2**31)  # rows after resolving in which the stream does not fire
    budget: float = Field(0.0, ge=0)  # false alerts for each scored row, as measured on held-out history

    @model_validator(mode="after")
    def _levels_rise(self) -> Self:
        severities = tuple(level.severity for level in self.levels)
        if severities != get_args(Severity)[: len(severities)] or self.levels[-1].threshold < self.threshold:
            raise ValueError("its levels of alarm are not in order")
        return self

    @property
    def critical(self) -> Level | None:
        return self.levels[1] if len(self.levels) > 1 else None

    @property
    def threshold(self) -> float:
        """Of the level at which an episode begins, as is `release`."""
        return self.levels[0].threshold

    @property
    def release(self) -> float:
        return self.levels[0].release

    def time_left(self, level: Level, learnt: float) -> TimeLeft | None:
        """`learnt` is the row's score without the backstop."""
        return level.event_in if learnt > np.float32(self.threshold) else level.backstop_event_in

    def at(self, threshold: float, release: float) -> Self:
        """With this one level."""
        return self.model_copy(update={"levels": (Level(threshold=threshold, release=release),)})

    def critical_at(self, threshold: float) -> Self:
        level = Level(severity="critical", threshold=threshold, release=self.release)
        return self.model_copy(update={"levels": (self.levels[0], level)})


class Manifest(Part):
    """Everything about one member of a model file but its arrays."""

    name: str = ""  # the machines that it is for; empty for all
    inputs: Schema
    timing: Timing
    lookback: int = Field(ge=1, le=MAX_LOOKBACK)  # 1 for records
    horizon: int | None = Field(None, gt=0, lt=2**60)  # ticks
    channels: ChannelsSpec
    layers: tuple[Layer, ...] = Field(max_length=32)  # none for records
    decision: DecisionSpec
    policy: Policy
    causes: CausesSpec | None = None
    training: dict[str, JsonValue] = Field(
        default_factory=dict
    )  # what training found out; serving does not read it


class Contents(Part):
    """The header of a model file. The names of member i's arrays begin with "i/"."""

    members: tuple[Manifest, ...] = Field(min_length=1, max_length=1)


class Model:
    """A manifest and its arrays, checked and ready to score with. It never changes."""

    def __init__(self, manifest: Manifest, arrays: Arrays) -> None:
        self.manifest, self.arrays, self.schema = manifest, arrays, manifest.inputs
        self.sensors = Sensors.from_arrays(arrays, len(manifest.inputs.sensors))
        self.channels = Channels(manifest.channels, manifest.inputs, arrays)
        count, contexts = len(self.channels.watched), len(self.channels.contexts)
        self.network = Network(manifest.layers, arrays, count, manifest.lookback) if manifest.layers else None
        self.decision = Decision(manifest.decision, arrays, count, contexts)
        self.causes = Causes(manifest.causes, arrays, count) if manifest.causes else None
        if manifest.causes and manifest.causes.signal not in self.decision.features.blocks:
            raise ValueError("its causes read a signal that does not exist")

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:8]

    @cached_property
    def possible(self) -> tuple[Float64, Float64]:
        """(sensors,) the least and the most that each can be expected to read.

        A machine may have its own level, beyond all of the history's. But a sensor keeps to the side of zero on which
        it always was, a state to the values that it took, and a rising total does not fall.
        """
        low, high = self.sensors.low, self.sensors.high
        kinds = np.array([sensor.kind for sensor in self.manifest.channels.sensors])
        rising = (kinds == "total") & (self.channels.centre[: len(kinds)] >= 0)
        least, most = (
            np.where((low >= 0) | rising, 0, -np.inf),
            np.where((high <= 0) & (low < 0), 0, np.inf),
        )
        return np.where(kinds == "state", low, least), np.where(kinds == "state", high, most)

    def but(self, arrays: Arrays | None = None, **changes: object) -> Self:
        """A model with these arrays added, and these fields of the manifest changed."""
        return type(self)(self.manifest.model_copy(update=changes), {**self.arrays, **(arrays or {})})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        try:
            with Path(path).open("rb") as file:
                data = file.read(MAX_MODEL_BYTES + 1)
        except OSError as error:
            raise UserError(f"Cannot read the model {path}: {error.strerror}.") from error
        return cls.from_bytes(data, str(path))

    @classmethod
    def from_bytes(cls, data: bytes, place: str) -> Self:
        _check_size(data, place)
        with FORMAT.opened(data, place) as (content, arrays):
            if FORMAT.version_of(data) == 1:
                content, arrays = format_1.model(content, arrays)
            else:
                (content,) = Contents.model_validate(content).members
                arrays = {name.removeprefix("0/"): array for name, array in arrays.items()}
            model = cls(Manifest.model_validate(content), arrays)
        model._data = data  # so that its id is the same in every release
        return model

    @cached_property
    def _data(self) -> bytes:
        contents = {"members": [self.manifest.model_dump(mode="json", by_alias=True)]}
        return FORMAT.pack(contents, {f"0/{name}": array for name, array in self.arrays.items()})

    def to_bytes(self) -> bytes:
        _check_size(self._data, "The model")
        return self._data

    def save(self, path: Path | str) -> None:
        with atomic_write(Path(path)) as file:
            file.write(self.to_bytes())


def _check_size(data: bytes, place: str) -> None:
    if len(data) > MAX_MODEL_BYTES:
        raise UserError(f"{place} is larger than the limit for a model, {MAX_MODEL_BYTES >> 20} MiB.")
