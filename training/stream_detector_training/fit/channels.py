"""From a sample's readings to scaled rows: their kinds, the scaler, steps in the history, and contexts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector.engine.scoring.channels import ChannelMaker
from stream_detector.engine.scoring.scorer import Windowed
from stream_detector.engine.scoring.windows import WindowMaker
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing
from stream_detector.model.score.channels import Channels, Kind, Layout
from stream_detector_training.data.kinds import recognise
from stream_detector_training.data.limits import FLOOR
from stream_detector_training.data.sample import Sample, empty_state, thinned
from stream_detector_training.data.scaler import fit_sensors, moments
from stream_detector_training.fit.curves import fit_context
from stream_detector_training.fit.moments import Fitted
from stream_detector_training.fit.steps import find_steps
from stream_detector_training.measures.timeline import spans

_WILD = 50  # scaled units
_AFTERMATH = 60  # rows in which a wild value still shows in the score


@dataclass(frozen=True)
class Scaled:
    """A sample in a model's channels. Each mask has a line for each row that gets a score."""

    channels: Channels
    arrays: Fitted
    windowed: Windowed
    normal: Bool
    positive: Bool
    cleared: Bool  # in an episode that was marked false
    tame: Bool  # not at or just after a wild value
    calm: Bool  # normal, tame, and well before any event; or as near to that as leaves most normal rows
    varied: list[int]  # the watched channels that are not constant
    resolution: Float64  # (watched,) each coarse reading's step, scaled; else 0
    steps: list[tuple[int, Int64]]  # the sample's row after each step, and the sensors that moved

    @property
    def present(self) -> Float64:
        """(watched,) the share of rows in which each had a value."""
        return np.maximum(1 - self.windowed.windows.missing[self.channels.watched] / len(self.calm), 1e-9)


def fit_channels(
    sample: Sample, schema: Schema, timing: Timing, lookback: int, kinds: Mapping[str, Kind]
) -> Scaled:
    """The rows before a step are moved to the level after it, so that normal is the present regime."""
    layout, rows = Layout(recognise(sample, schema, timing, kinds), schema), sample.numbered()
    maker = ChannelMaker(layout, schema, timing.interval)
    made, lines, unknown = maker.make(rows, sample.values, empty_state(maker.state, rows))
    values, normal, positive = made[lines], sample.normal[sample.usable], sample.positive[sample.usable]
    usable, slots = np.flatnonzero(sample.usable), rows["slot"][sample.usable]
    healthy = _if_most(normal, ~_before_warnings(positive, slots))

    def scale() -> tuple[Float64, Windowed, Float32]:
        scaler, marked = moments(values[thinned(usable[healthy])])[:2], rows.copy()
        scaler[1] *= np.maximum(_resolution(layout, scaler), 1)  # or a flicker would look huge
        maker = WindowMaker(scaler[0], scaler[1], None, lookback)
        windows = maker.make(marked, values, np.arange(len(rows)), empty_state(maker.state, rows))
        return scaler, Windowed(marked, windows, unknown), windows.table[windows.ends]

    scaler, windowed, table = scale()
    tame = _tame(table[:, layout.watched], not sample.records)
    # A row counts only once each sensor has had a value.
    read = np.count_nonzero(windowed.windows.unread[:, layout.watched], axis=1) == 0
    calm, steps = _if_most(_if_most(healthy, tame), read), []
    if not sample.records:
        floor = np.hypot(FLOOR, _resolution(layout, scaler))
        for step in find_steps(table, slots, normal, calm, layout.watched, floor):
            values[usable[step.first : step.row]] += np.outer(step.shares, step.size * scaler[1])
            steps.append((int(usable[step.row]), np.unique(layout.sensor[np.flatnonzero(step.size)])))
    if steps:
        scaler, windowed, table = scale()
    resolution, at = _resolution(layout, scaler)[layout.watched], thinned(np.flatnonzero(calm))
    context = fit_context(table[at], slots[at], layout, np.hypot(FLOOR, resolution))
    spec = layout.spec.model_copy(update={"knots": len(context["context/knot"])})
    arrays = context | {"channels/scaler": scaler} | fit_sensors(sample, spec, values[usable]).to_arrays()
    varied = np.flatnonzero(np.ptp(table[at][:, layout.watched], axis=0)).tolist()
    return Scaled(
        Channels(spec, schema, arrays),
        arrays,
        windowed,
        normal,
        positive,
        sample.cleared[sample.usable],
        tame,
        calm,
        varied,
        resolution,
        steps,
    )


def _resolution(layout: Layout, scaler: Float64) -> Float64:
    steps = np.zeros(len(layout.keys))
    for at, sensor in enumerate(layout.spec.sensors):
        slope = 1 / (sensor.log_unit * np.cosh(scaler[0, at])) if sensor.log_unit else 1
        steps[at] = sensor.step * slope
    resolution: Float64 = steps / scaler[1]
    return resolution


def _if_most(rows: Bool, wanted: Bool) -> Bool:
    """Those of the rows that are wanted, unless that is under half of them."""
    return rows & wanted if 2 * (rows & wanted).sum() > rows.sum() else rows


def _before_warnings(positive: Bool, slots: Int32) -> Bool:
    """Twice as many rows before each run of positive ones: a fault may build up for longer than the horizon."""
    start, stop = spans(positive, np.diff(slots, prepend=-1) != 0)
    first = np.maximum(start - 2 * (stop - start), slots.searchsorted(slots[start]))
    before: Bool = (
        np.bincount(first, minlength=len(slots)) - np.bincount(start, minlength=len(slots))
    ).cumsum() > 0
    return before


def _tame(rows: Float32, ordered: bool) -> Bool:
    """The rows that do not hold, or closely follow, a wild value.

    A sensor whose third largest value is nearly as far out is just spiky.
    """
    size = abs(rows)
    suspects = size[:, size.max(axis=0) > _WILD]
    usual = np.quantile(suspects, 1 - max(0.001, 3 / len(size)), axis=0, method="lower")
    wild = (suspects > np.maximum(_WILD, 10 * usual)).any(axis=1)
    if ordered:
        wild = np.convolve(wild, np.ones(_AFTERMATH))[: len(rows)] > 0
    return ~np.asarray(wild, np.bool_)
