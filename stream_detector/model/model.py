"""The model and its file, which may hold one member or, after `train --by`, several."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, JsonValue, model_validator

from stream_detector.arrays import Float32, Float64, Int64
from stream_detector.atomic import atomic_write
from stream_detector.errors import UserError
from stream_detector.model.causes import Causes, CausesSpec
from stream_detector.model.file import format_1
from stream_detector.model.file.container import Arrays, Format, by_owner
from stream_detector.model.file.routes import MAX_MEMBERS, Routes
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
    linger: int = Field(0, ge=0, lt=2**31)  # more such rows, unless the episode has turned critical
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

    name: str = ""  # with --by: the value that it is for, or a name for a fallback
    inputs: Schema
    timing: Timing
    lookback: int = Field(ge=1, le=MAX_LOOKBACK)  # 1 for records
    horizon: int | None = Field(None, gt=0, lt=2**60)  # ticks
    channels: ChannelsSpec
    layers: tuple[Layer, ...] = Field(max_length=32)  # none for records
    decision: DecisionSpec
    policy: Policy
    causes: CausesSpec | None = None
    # What training found out. Serving does not read it.
    training: dict[str, JsonValue] = Field(default_factory=dict)


Facts = dict[str, JsonValue]


class Contents(Part):
    """The header of a model file. The names of member i's arrays begin with "i/"."""

    members: tuple[Manifest, ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    facts: Facts = Field(default_factory=dict)
    # Only with --by:
    inputs: Schema | None = None
    routes: Routes | None = None


class Bundle(ABC):
    """What a model file holds: a `Model`, or a `MixedModel` of several. It never changes."""

    schema: Schema  # reads the rows of every member
    arrays: Arrays
    facts: Facts  # about the file as a whole; serving does not read them
    routes: Routes | None = None

    @property
    @abstractmethod
    def members(self) -> tuple[Model, ...]: ...

    @abstractmethod
    def with_members(self, members: Sequence[Model]) -> Bundle:
        """With another version of each member, as after calibration."""

    def with_facts(self, **facts: JsonValue) -> Self:
        other = copy(self)
        other.facts = self.facts | facts
        for stale in ("id", "_data"):
            vars(other).pop(stale, None)
        return other

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:8]

    @property
    def horizon(self) -> int | None:
        """The longest of the members', in ticks."""
        return max(member.manifest.horizon or 0 for member in self.members) or None

    @cached_property
    def gap(self) -> int:
        """The same for the spacing that counts as a gap."""
        return max(member.manifest.timing.gap for member in self.members)

    @property
    def period(self) -> tuple[float | None, float] | None:
        """The first and the last date that it learnt from, in epoch seconds. Early models lack the first."""
        starts, ends = (
            [
                time
                for member in self.members
                if isinstance(time := member.manifest.training.get(key), int | float)
            ]
            for key in ("history_start", "history_end")
        )
        return (min(starts, default=None), max(ends)) if ends else None

    @cached_property
    def budgets(self) -> Float64:
        """Each member's `Policy.budget`."""
        return np.array([member.manifest.policy.budget for member in self.members])

    @cached_property
    def thresholds(self) -> Float32:
        """Each member's, and then NaN for rows without a member."""
        return np.array([*(member.manifest.policy.threshold for member in self.members), np.nan], np.float32)

    @cached_property
    def sensors_of(self) -> list[Int64]:
        """For each member, where its sensors lie among those of `schema`."""
        place = {name: at for at, name in enumerate(self.schema.sensors)}
        return [np.array([place[name] for name in member.schema.sensors]) for member in self.members]

    @staticmethod
    def load(path: Path | str) -> Bundle:
        try:
            with Path(path).open("rb") as file:
                data = file.read(MAX_MODEL_BYTES + 1)
        except OSError as error:
            raise UserError(f"Cannot read the model {path}: {error.strerror}.") from error
        return Bundle.from_bytes(data, str(path))

    @staticmethod
    def from_bytes(data: bytes, place: str) -> Bundle:
        _check_size(data, place)
        with FORMAT.opened(data, place) as (content, arrays):
            if FORMAT.version_of(data) == 1:
                content, arrays = format_1.model(content, arrays)
                bundle: Bundle = Model(Manifest.model_validate(content), arrays)
            else:
                bundle = _unpacked(Contents.model_validate(content), arrays)
        bundle._data = data  # so that its id is the same in every release
        return bundle

    @cached_property
    def _data(self) -> bytes:
        members = list(enumerate(self.members))
        contents: dict[str, Any] = {"members": [_dumped(member.manifest) for _, member in members]}
        arrays = {f"{at}/{name}": array for at, member in members for name, array in member.arrays.items()}
        if self.facts:
            contents["facts"] = self.facts
        if self.routes:
            contents |= {"inputs": _dumped(self.schema), "routes": _dumped(self.routes)}
            arrays |= self.arrays
        return FORMAT.pack(contents, arrays)

    def to_bytes(self) -> bytes:
        _check_size(self._data, "The model")
        return self._data

    def save(self, path: Path | str) -> None:
        with atomic_write(Path(path)) as file:
            file.write(self.to_bytes())


class Model(Bundle):
    """A manifest and its arrays, checked and ready to score with. As a file, it is its own only member."""

    def __init__(self, manifest: Manifest, arrays: Arrays, facts: Facts | None = None) -> None:
        self.manifest, self.arrays, self.schema, self.facts = manifest, arrays, manifest.inputs, facts or {}
        self.sensors = Sensors.from_arrays(arrays, len(manifest.inputs.sensors))
        self.channels = Channels(manifest.channels, manifest.inputs, arrays)
        count, contexts = len(self.channels.watched), len(self.channels.contexts)
        self.network = Network(manifest.layers, arrays, count, manifest.lookback) if manifest.layers else None
        self.decision = Decision(manifest.decision, arrays, count, contexts)
        self.causes = Causes(manifest.causes, arrays, count) if manifest.causes else None
        if manifest.causes and manifest.causes.signal not in self.decision.features.blocks:
            raise ValueError("its causes read a signal that does not exist")

    @property
    def members(self) -> tuple[Model, ...]:
        return (self,)

    def with_members(self, members: Sequence[Model]) -> Model:
        (member,) = members
        return member.with_facts(**self.facts)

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
        manifest = self.manifest.model_copy(update=changes)
        return type(self)(manifest, {**self.arrays, **(arrays or {})}, self.facts)


class MixedModel(Bundle):
    """A member for each type of machine, or for each machine. Its own `arrays` are about all of them."""

    routes: Routes

    def __init__(
        self, schema: Schema, members: Sequence[Model], routes: Routes, arrays: Arrays, facts: Facts
    ) -> None:
        self.schema, self._members, self.routes = schema, tuple(members), routes
        self.arrays, self.facts = arrays, facts
        if max([*routes.values.values(), *routes.streams.values(), *routes.fallbacks], default=0) >= len(
            members
        ):
            raise ValueError("it sends rows to a member that it does not have")
        if not schema.columns.by or not all(schema.includes(member.schema) for member in members):
            raise ValueError("a member reads columns that the model does not")

    @property
    def members(self) -> tuple[Model, ...]:
        return self._members

    def with_members(self, members: Sequence[Model]) -> MixedModel:
        return MixedModel(self.schema, members, self.routes, self.arrays, self.facts)


def _dumped(part: Part) -> Any:
    return part.model_dump(mode="json", by_alias=True)


def _unpacked(contents: Contents, arrays: Arrays) -> Bundle:
    owned = by_owner(arrays)
    members = [Model(manifest, owned[str(at)]) for at, manifest in enumerate(contents.members)]
    if contents.inputs and contents.routes:
        return MixedModel(contents.inputs, members, contents.routes, owned[""], contents.facts)
    if len(members) > 1:
        raise ValueError("it does not say which member is for which rows")
    return members[0].with_facts(**contents.facts)


def _check_size(data: bytes, place: str) -> None:
    if len(data) > MAX_MODEL_BYTES:
        raise UserError(f"{place} is larger than the limit for a model, {MAX_MODEL_BYTES >> 20} MiB.")
