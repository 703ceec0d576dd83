"""Recognising what each column is: a level, a total, a clock, an angle or an on/off state."""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Float64
from stream_detector.errors import UserError, listed, no_column
from stream_detector.inputs.cells.names import fold
from stream_detector.inputs.infer.history import History
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Angle, Timing
from stream_detector.model.model import Model
from stream_detector.model.score.channels import ChannelsSpec, Kind, Treatment
from stream_detector.model.score.decision import START
from stream_detector.settings.base import SECONDS, TICKS
from stream_detector_training.data.limits import CLEAR, EDGE, NEXT_STEP, OFTEN, RARE
from stream_detector_training.data.sample import Sample, thinned
from stream_detector_training.data.scaler import LARGEST
from stream_detector_training.data.stops import Stops, stops_of

_WAYS: Final = {
    "total": "Totals, judged by their rate",
    "clock": "Clocks, not used",
    "angle": "Angles, which wrap round",
    "state": "On/off states, which change what is expected and are never blamed",
    "tail": "Heavy tails, judged by their logarithm",
    "coarse": "Coarse readings, whose flicker by one step is no fault",
}
_RESET_SHARE: Final = 0.5
_SECONDS_IN_CLOCK_UNITS: Final = np.array([1e-9, 1e-6, *SECONDS.values()])
_DIRECTION: Final = re.compile(r"(?i:(?<![a-z])dir|direction|heading|azimuth)(?![a-z])|Dir(?![a-z])")
_CALENDAR: Final = re.compile(
    r"year|quarter|month|week|(week)?day|hour|minute|[a-z]+of(year|month|week|day)|do[wy]"
)
_DEGREES: Final = 360.0
_TURNS: Final = (_DEGREES, 2 * np.pi)
_ENOUGH_READINGS: Final = 1_000_000


def recognise(sample: Sample, schema: Schema, timing: Timing, given: Mapping[str, Kind]) -> ChannelsSpec:
    """`given` has the kinds that the user named. Records have no order, so their columns are otherwise levels."""
    rows, kinds = sample.rows[sample.usable], _by_sensor(given, schema)
    for angle in timing.angles:
        kinds.setdefault(schema.sensors[angle.sensor], "angle")
    follows = rows["flags"][1:] & START == 0
    spacings, normal = np.diff(rows["time"]), thinned(np.flatnonzero(sample.normal[sample.usable]))
    treatments = []
    for name, column in zip(schema.sensors, sample.values[rows["line"]].T.copy(), strict=True):
        if sample.records:
            treatment = _as_told(column, kinds.get(name, "level"))
        else:
            series = _Series(column, follows, spacings / timing.interval)
            seconds = timing.interval / TICKS if schema.time_kind == "date" else np.nan
            if schema.time_kind == "date" and _CALENDAR.fullmatch(fold(name)):
                kinds.setdefault(name, "level" if name in schema.columns.context else "clock")
            treatment = series.treatment(kinds.get(name) or series.kind(name, seconds), column[normal])
        is_context = name in schema.columns.context or treatment.kind == "state"
        treatments.append(treatment.model_copy(update={"context": is_context}))
    treatments = _with_leaders(treatments, sample.readings(sample.normal))
    if all(t.context or t.kind == "clock" for t in treatments):  # then the states are all there is to watch
        treatments = [
            t if name in schema.columns.context else Treatment()
            for name, t in zip(schema.sensors, treatments, strict=True)
        ]
    starts = rows["time"][np.append(True, ~follows)]
    age = (
        schema.time_kind == "counter"
        and not sample.records
        and np.count_nonzero(starts == starts.min()) >= OFTEN
    )
    return ChannelsSpec(
        sensors=treatments,
        age=bool(age and sample.positive.any()),
        reset_share=_RESET_SHARE,
        **(Stops() if sample.records else stops_of(sample.pauses))._asdict(),
    )


def averaged_angles(history: History, given: Mapping[str, Kind]) -> tuple[Angle, ...]:
    """The angles among readings that are to be averaged into rows. A plain mean would hide that they wrap."""
    rows, schema = history.rows, history.schema
    if schema.columns.records or not (schema.columns.resample or schema.columns.tag):
        return ()
    first = rows[:_ENOUGH_READINGS]
    order, kinds, angles = np.lexsort((first.time, first.stream)), _by_sensor(given, schema), []
    for sensor, name in enumerate(schema.sensors):
        own = order if first.tag is None else order[first.tag[order] == sensor]
        readings = first.values[own, sensor if first.tag is None else 0]
        series = _Series(readings, np.diff(first.stream[own]) == 0, np.ones(len(own))[1:])
        if (kinds.get(name) or series.kind(name, np.nan)) == "angle":
            angle = _as_told(readings, "angle")
            angles.append(Angle(sensor=sensor, turn=angle.turn, signed=angle.signed))
    return tuple(angles)


def describe(model: Model) -> list[str]:
    """A sentence for each way in which some columns are treated."""
    spec, varied = model.channels.spec, (model.sensors.high > model.sensors.low).tolist()
    named: dict[str, list[str]] = {}
    for name, sensor, varies in zip(model.schema.sensors, spec.sensors, varied, strict=True):
        way = sensor.kind if sensor.kind != "level" else "tail" if sensor.log_unit else "coarse"
        if way != "coarse" or (sensor.step and varies and not sensor.context):
            named.setdefault(_WAYS[way], []).append(name)
    lines = [f"{way}: {listed(names)}." for way, names in named.items()]
    if any(sensor.kind != "level" for sensor in spec.sensors):
        lines.append(
            "If a column is not what it was taken for, say so with --kind COLUMN=level|total|angle|state."
        )
    return lines


def _with_leaders(treatments: list[Treatment], readings: Float64) -> list[Treatment]:
    """An angle that keeps close to another is measured from it, and that one becomes a context. So when both turn
    to where the history never did, nothing has changed.
    """
    angles = sorted(
        (at for at, t in enumerate(treatments) if t.kind == "angle"),
        key=lambda at: not treatments[at].context,
    )
    for leader, follower in combinations(angles, 2):
        first, second = treatments[leader], treatments[follower]
        if second.context or first.turn != second.turn or (first.follows, second.follows) != (None, None):
            continue
        own, apart = (
            _scatter(turns / second.turn)
            for turns in (readings[:, follower], readings[:, follower] - readings[:, leader])
        )
        if 2 * apart < own:
            treatments[leader] = first.model_copy(update={"context": True})
            treatments[follower] = second.model_copy(update={"follows": leader})
    return treatments


def _scatter(turns: Float64) -> float:
    """The circular variance, from 0 to 1."""
    turns = turns[np.isfinite(turns)]
    return float(1 - abs(np.exp(2j * np.pi * turns).mean())) if len(turns) else 1.0


def _by_sensor(given: Mapping[str, Kind], schema: Schema) -> dict[str, Kind]:
    spelled = {fold(name): name for name in schema.sensors} | {name: name for name in schema.sensors}
    for name, kind in given.items():
        if name not in spelled and fold(name) not in spelled:
            raise no_column("--kind: the history", name, list(schema.sensors))
        if kind == "total" and schema.columns.records:
            raise UserError(
                "Records have no order, so a total has no rate; leave out --records or that --kind."
            )
    return {spelled.get(name) or spelled[fold(name)]: kind for name, kind in given.items()}


def _as_told(values: Float64, kind: Kind) -> Treatment:
    if kind != "angle":
        return Treatment(kind=kind)
    values = values[np.isfinite(values)]
    in_radians = abs(values).max(initial=0) <= np.ceil(2 * np.pi)
    return Treatment(kind=kind, turn=_TURNS[int(in_radians)], signed=values.min(initial=0) < 0)


class _Series:
    """One column's readings, and each pair of neighbours within a stream."""

    def __init__(self, column: Float64, follows: Bool, intervals: Float64) -> None:
        known = np.flatnonzero(abs(column) < LARGEST)
        stream, time = np.append(0, (~follows).cumsum())[known], np.append(0, intervals.cumsum())[known]
        self._values, paired = column[known], np.diff(stream) == 0
        self._before, self._after = self._values[:-1][paired], self._values[1:][paired]
        self._change, self._intervals = self._after - self._before, np.diff(time)[paired]
        self._distinct = np.unique(self._values[thinned(np.arange(len(known)))])

    def kind(self, name: str, seconds: float) -> Kind:
        """`seconds` are those in a usual interval; NaN without dates."""
        if not len(self._change):
            return "level"
        if self._is_on_or_off():
            return "state"
        if self._only_rises() or self._counts_down():
            rates = self._rates()
            keeps_time = np.isclose(np.median(rates) / seconds * _SECONDS_IN_CLOCK_UNITS, 1, rtol=EDGE).any()
            return "clock" if keeps_time and (rates > 0).mean() > 1 - EDGE else "total"
        low, high = self._distinct[[0, -1]]
        points = (
            _DIRECTION.search(name) and -_DEGREES / 2 <= low < high - _DEGREES / OFTEN and high <= _DEGREES
        )
        return "angle" if points or self._wraps() else "level"

    def treatment(self, kind: Kind, normal: Float64) -> Treatment:
        if kind == "total":
            rates = self._rates()
            rare = 0 < OFTEN * (rates > 0).mean() < 1
            return Treatment(
                kind=kind,
                falls=self._counts_down(),
                log_unit=np.median(rates[rates > 0]) / 2 if rare else _log_unit(rates, np.diff(rates)),
            )
        if kind == "level":
            return Treatment(
                log_unit=_log_unit(normal[abs(normal) < LARGEST], self._change), step=self._step()
            )
        return _as_told(self._values, kind)

    def _is_on_or_off(self) -> bool:
        """0 and 1, or two values far apart between which it often switches."""
        low, high = float(self._values.min()), float(self._values.max())
        if low == high or not ((self._values == low) | (self._values == high)).all():
            return False
        return bool(
            (low, high) == (0, 1) or (_far_apart(low, high) and np.count_nonzero(self._change) >= OFTEN)
        )

    def _resets(self) -> Bool:
        resets: Bool = (self._after < _RESET_SHARE * self._before) & (self._before > 0)
        return resets

    def _only_rises(self) -> bool:
        """But for resets and a rare correction. The few steps of a recipe that goes round are no total."""
        rises, resets = np.count_nonzero(self._change > 0), np.count_nonzero(self._resets())
        falls = np.count_nonzero(self._change < 0) - resets
        return bool(
            min(int(rises), len(self._distinct)) >= OFTEN and OFTEN * falls <= rises and 4 * resets <= rises
        )

    def _counts_down(self) -> bool:
        """As the hours to the next service do. One that is often refilled shows its whole range, and is a level."""
        rises, falls = np.count_nonzero(self._change > 0), np.count_nonzero(self._change < 0)
        return bool(rises < OFTEN <= len(self._distinct) and OFTEN * (rises + OFTEN) <= falls)

    def _rates(self) -> Float64:
        """In the direction in which it counts."""
        down = self._counts_down()
        timed = (self._change <= 0 if down else ~self._resets()) & (self._intervals > 0)
        rates = self._change[timed] / self._intervals[timed] if timed.any() else np.zeros(1)
        return -rates if down else rates

    def _wraps(self) -> bool:
        """It spans a full turn, and leaps from one end to the other more often than it goes half way."""
        angle = _as_told(self._values, "angle")
        turns = self._distinct / angle.turn + angle.signed / 2
        if len(turns) < OFTEN or not np.allclose(turns[[0, -1]], [0, 1], atol=0.05):
            return False
        halfway, leaps = np.histogram(abs(self._change) / angle.turn, [1 / 3, 2 / 3, 2])[0]
        return bool(leaps > halfway)

    def _step(self) -> float:
        """The least change that it shows, if it mostly changes by no more.

        A constant whole number counts in ones, but for 0: that may be a flag or a count of faults.
        """
        if len(self._distinct) < 2:
            return float(len(self._distinct) and self._distinct[0] % 1 == 0 and self._distinct[0] != 0)
        step = float(np.diff(self._distinct).min())
        if len(self._distinct) == 2 and _far_apart(*self._distinct):  # a glitch, and no step
            return 0.0
        return step if np.median(abs(self._change)) < NEXT_STEP * step else 0.0


def _far_apart(low: float, high: float) -> bool:
    """Too far for neighbouring steps of a reading."""
    return OFTEN * (high - low) > max(abs(low), abs(high))


def _log_unit(values: Float64, changes: Float64) -> float:
    """0 unless the values reach many times their median, their noise is as large as they are, and a logarithm would
    make their two tails alike. Values that move smoothly follow a load, and a logarithm would bend their relations.

    The unit lies above the bulk of the values, so that only their tail is drawn in.
    """
    if not len(values) or not len(changes):
        return 0.0
    least, middle, top = np.quantile(values, [RARE, 0.5, 1 - RARE])
    if not (least >= 0 and top > CLEAR * middle > 0 and np.median(abs(changes)) > middle / 2):
        return 0.0
    low, centre, high = np.arcsinh(np.array([least, middle, top]) * (OFTEN / middle))
    return float(CLEAR / 2 * middle) if high - centre < 1.5 * (centre - low) else 0.0
