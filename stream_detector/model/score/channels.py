"""How each column of the input is treated, and the channels that the score sees in their place.

The first channels are the sensors, in their order, each as its `Treatment` says. Then come the second half of each
angle, a 0 or 1 for each category of each text context, and the machine's coldness at each time scale. A channel is
watched, or is a context: one that changes what is expected of the watched ones, and is never blamed.
"""

from typing import Annotated, Final, Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Float32, Float64, Int64
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part, Schema
from stream_detector.model.score.curves import Curves

Kind = Literal["level", "total", "clock", "angle", "state"]

NEVER_STOPS: Final = 2**62
"""Ticks: no gap is as long."""


class Treatment(Part):
    """A total becomes its rise in one usual interval, and an angle its cosine and sine. A clock is not used."""

    kind: Kind = "level"
    context: bool = False
    turn: float = Field(360, gt=0)  # of an angle: a full turn, in its unit
    signed: bool = False  # of an angle: it runs from minus half a turn, and not from 0
    follows: int | None = Field(None, ge=0)  # of an angle: the other angle that it is measured from
    falls: bool = False  # of a total: it counts down, and any rise sets it afresh
    log_unit: float = Field(0, ge=0)  # of a heavy tail: the channel is asinh(reading / log_unit)
    step: float = Field(0, ge=0)  # of a coarse reading: its least change. Only training uses it


class ChannelsSpec(Part):
    """Coldness is 1 after a long stop. Over t intervals it moves t / (t + scale) of the way to 0 while the machine
    runs, and to 1 while it stands. It stands while --where skips its rows, and in a gap of over `stop` ticks.
    """

    sensors: tuple[Treatment, ...]
    # The time scales of a warm-up, in usual intervals.
    coldness: tuple[Annotated[float, Field(gt=0)], ...] = Field((), max_length=32)
    stop: int = Field(NEVER_STOPS, gt=0, le=NEVER_STOPS)
    age: bool = False  # the time is a counter that starts with each machine, and is the last channel
    # A total that falls below this share of its value was set to zero.
    reset_share: float = Field(0, ge=0, le=1)
    knots: int = Field(0, ge=0, le=100_000)


class Layout:
    """Which channel is what."""

    def __init__(self, spec: ChannelsSpec, schema: Schema) -> None:
        if len(spec.sensors) != len(schema.sensors):
            raise ValueError("the treatments are not those of the sensors")
        self.spec, count = spec, len(spec.sensors)
        self.angles, self.totals = (
            np.flatnonzero([sensor.kind == kind for sensor in spec.sensors]) for kind in ("angle", "total")
        )
        self.sensor = np.append(np.arange(count), self.angles)  # of each channel that comes from one
        categories = [f"{name}={value}" for name, values in schema.categories.items() for value in values]
        self.keys = [  # equal for channels of two models that hold the same quantity
            *((schema.sensors[s], at < count, *self._unit(s)) for at, s in enumerate(self.sensor.tolist())),
            *((name,) for name in (*categories, *spec.coldness, *["age"] * spec.age)),
        ]
        used = [(at, spec.sensors[s]) for at, s in enumerate(self.sensor) if spec.sensors[s].kind != "clock"]
        self.watched = np.array([at for at, sensor in used if not sensor.context], np.int64)
        derived = range(len(self.sensor), len(self.keys))
        self.contexts = np.array([*(at for at, sensor in used if sensor.context), *derived], np.int64)
        self.plain = len(self.keys) == count and not any(
            s.kind == "total" or s.log_unit for s in spec.sensors
        )
        if any(s.follows is not None and s.follows not in self.angles for s in spec.sensors):
            raise ValueError("an angle is measured from what is no angle")
        if not len(self.watched):
            raise ValueError("no sensor is watched")

    def _unit(self, sensor: int) -> tuple[bool, ...]:
        treatment = self.spec.sensors[sensor]
        return (
            treatment.kind == "total",
            treatment.kind == "angle",
            treatment.log_unit > 0,
            treatment.follows is None,
        )


class Channels(Layout):
    """A layout with its scaler, scaled = (channel - centre) / scale, and the effect of its contexts."""

    def __init__(self, spec: ChannelsSpec, schema: Schema, arrays: Arrays) -> None:
        super().__init__(spec, schema)
        self.centre, self.scale = stored(arrays, "channels/scaler", (2, len(self.keys)), np.float64)
        shape = spec.knots, len(self.contexts), len(self.watched)
        self._explained = Curves(arrays, "context", *shape) if spec.knots else None
        if not (self.scale > 0).all():
            raise ValueError("a channel's scale is not positive")

    def split(self, table: Float32) -> tuple[Float32, Float32]:
        """Scaled rows (n, channels) as the watched channels less what the contexts explain, and the contexts."""
        if len(self.watched) == table.shape[1]:
            return table, table[:, :0]
        watched, contexts = table.take(self.watched, axis=1), table.take(self.contexts, axis=1)
        if self._explained:
            watched -= self._explained(contexts)
        return watched, contexts

    def readings(self, table: Float32) -> Float64:
        """Scaled rows (n, channels) in the user's units, (n, sensors). A total gives its rise in one interval."""
        channels, count = table * self.scale + self.centre, len(self.spec.sensors)
        readings: Float64 = channels[:, :count]
        for at, treatment in enumerate(self.spec.sensors):
            if treatment.log_unit:
                readings[:, at] = treatment.log_unit * np.sinh(readings[:, at].clip(-100, 100))
        turns = {
            s: np.arctan2(channels[:, count + at], channels[:, s]) / (2 * np.pi)
            for at, s in enumerate(self.angles.tolist())
        }
        for sensor, own in turns.items():
            angle = self.spec.sensors[sensor]
            from_zero = own + (0 if angle.follows is None else turns[angle.follows]) + angle.signed / 2
            readings[:, sensor] = (from_zero % 1 - angle.signed / 2) * angle.turn
        return readings

    def by_sensor(self, blame: Float64) -> Float32:
        """One row's blame (watched,) as (sensors,)."""
        return np.bincount(self.sensor[self.watched], blame, len(self.spec.sensors)).astype(np.float32)

    def shared_with(self, old: Channels) -> tuple[Int64, Float64, Float64]:
        """(2, m) the channels of `old` and of this that are the same; and new = offset + factor * old for each.

        If a logarithm's unit changed, this is the tangent at its centre.
        """
        places = {key: at for at, key in enumerate(old.keys)}
        pairs = [(places[key], at) for at, key in enumerate(self.keys) if key in places]
        source, target = shared = np.array(pairs, np.int64).reshape(-1, 2).T
        ratio = old._log_units()[source] / self._log_units()[target]
        centre, slope = old.centre[source], np.ones(len(source))
        at = np.flatnonzero(ratio != 1)
        moved = np.arcsinh(ratio[at] * np.sinh(centre[at]))
        slope[at], centre[at] = ratio[at] * np.cosh(centre[at]) / np.cosh(moved), moved
        offset = (centre - self.centre[target]) / self.scale[target]
        return shared, slope * old.scale[source] / self.scale[target], offset

    def _log_units(self) -> Float64:
        units = [sensor.log_unit or 1 for sensor in self.spec.sensors]
        return np.pad(np.array(units, np.float64), (0, len(self.keys) - len(units)), constant_values=1)
