"""Charts along time: a stream's score, and a whole fleet's alerts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.errors import quoted
from stream_detector.settings.base import TICKS
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.report.canvas import (
    AMBER,
    BINS,
    BLUE,
    DASHED,
    FAINT,
    GREEN,
    INK,
    RED,
    VIOLET,
    WIDE,
    ScoreScale,
    above,
    canvas,
    image,
    plot_rows,
    time_axis,
)

_FLEET_LINES = 200
_FLEET_NAMES = 36
_DOTS = 20_000
_WARNED: Any = {
    "marker": "v",
    "markersize": 7,
    "color": "#075c47",
    "markeredgecolor": "w",
    "markeredgewidth": 0.5,
}
_MISSED: Any = {"marker": "x", "markersize": 5.5, "color": RED, "markeredgewidth": 1.6}
_EPISODE_COLOURS = (VIOLET, GREEN, AMBER)  # too late, right, false


def episode_kinds(summary: Summary) -> Int64:
    """For each row, its episode's index in `_EPISODE_COLOURS`, or -1 while there is none."""
    outcome, alerting = summary.outcome, summary.test.rows["alerting"]
    kinds = np.full(len(alerting), -1)
    kinds[alerting] = np.repeat((outcome.earned >= 0) + 2 * outcome.false, outcome.stop - outcome.start)
    return kinds


def score_chart(summary: Summary, rows: slice, kinds: Int64, scale: ScoreScale, height: int) -> str:
    """One stream's score, under its events and over its episodes."""
    test, axes = summary.test, _score_axes(summary, scale, height)
    own = test.rows[rows]
    x = time_axis(axes, own["time"], test.model.schema.time_kind)
    cell, centres = _cells(x, BINS), np.linspace(x.min(), x.max(), BINS)
    gaps = np.abs(np.diff(own["time"])) > test.model.manifest.timing.gap
    _draw_score(axes, x, own["score"].clip(scale.low, scale.high), cell, gaps)
    half = max(centres[1] - centres[0], float(np.median(np.diff(x, append=x[-1]))) / 2)
    style: Any = {"transform": axes.get_xaxis_transform(), "linewidth": 0}
    for index, colour in enumerate(_EPISODE_COLOURS):
        bars = _bars(centres[np.unique(cell[kinds[rows] == index])], half)
        axes.broken_barh(bars, (0, 1), color=colour, alpha=0.35, zorder=0.6, **style)
    lasting = cell[1:][own["label"][1:] & own["label"][:-1]]
    axes.broken_barh(_bars(centres[np.unique(lasting)], half), (0.97, 0.03), color=INK, **style)
    for warned, at in _events(summary, rows):
        places = centres[np.unique(cell[at])]
        _mark(axes, places, np.ones(len(places)), warned, transform=above(axes))
    return image(axes)


def records_chart(summary: Summary, scale: ScoreScale) -> str:
    """Each record's score, in the order of reading. Of a kind that is very common, a sample."""
    rows, outcome, axes = summary.test.rows, summary.outcome, _score_axes(summary, scale, 300)
    x = time_axis(axes, (rows["number"] + 1) * TICKS, "counter")
    y = np.nan_to_num(rows["score"], nan=scale.low).clip(scale.low, scale.high)
    dots: Any = {"linestyle": "", "marker": "o", "markeredgewidth": 0, "rasterized": True}
    some = np.flatnonzero(~rows["alerting"])[:: 1 + len(x) // _DOTS]
    axes.plot(x[some], y[some], color=BLUE, markersize=2.2, alpha=0.3, **dots)
    some = outcome.start[outcome.false][:: 1 + outcome.false.sum() // _DOTS]
    axes.plot(x[some], y[some], color=AMBER, markersize=4.5, **dots)
    for warned, at in _events(summary, slice(0, len(rows))):
        some = at[:: 1 + len(at) // _DOTS]
        _mark(axes, x[some], y[some], warned, rasterized=True)
    return image(axes)


def _score_axes(summary: Summary, scale: ScoreScale, height: int) -> Axes:
    axes = canvas(WIDE, height, top=14, bottom=22)
    scale.apply(axes, "y")
    axes.axhline(summary.test.model.manifest.policy.threshold, zorder=3, **DASHED)
    return axes


def fleet_chart(summary: Summary, kinds: Int64) -> str:
    """A line for each stream. In a large fleet neighbours share one."""
    rows, lines = summary.test.rows, min(summary.streams, _FLEET_LINES)
    axes = canvas(WIDE, int(np.clip(12 * lines, 120, 432)) + 34, top=10, bottom=24)
    kind = summary.test.model.schema.time_kind
    x, stream = time_axis(axes, rows["time"], kind), np.append(0, np.cumsum(np.diff(rows["stream"]) != 0))
    intervals = np.ptp(rows["time"]) // summary.test.model.manifest.timing.interval
    columns = int(np.clip(intervals, 2, BINS)) // 2
    picture = np.zeros((lines, columns), np.int64)
    np.maximum.at(picture, (stream * lines // summary.streams, _cells(x, columns)), kinds + 2)
    colours = ListedColormap(["white", FAINT, *_EPISODE_COLOURS])
    left, right = axes.get_xlim()
    extent = (x.min(), max(x.max(), (left + right) / 2 + 1e-6), summary.streams + 0.5, 0.5)
    axes.imshow(picture, colours, vmin=-0.5, vmax=4.5, aspect="auto", interpolation="nearest", extent=extent)
    for warned, at in _events(summary, slice(0, len(rows))):
        crowded = {"markersize": 3.5, "rasterized": True} if len(at) > _FLEET_LINES else {}
        _mark(axes, x[at], stream[at] + 1.0, warned, **crowded)
    axes.set_xlim(left, right)
    if summary.streams <= _FLEET_NAMES:
        names = [quoted(summary.test.names[code])[1:-1] for code in np.unique(rows["stream"])]
        axes.set_yticks(
            range(1, len(names) + 1), [n if len(n) < 11 else f"…{n[-9:]}" for n in names], fontsize=7.5
        )
    else:
        axes.set_ylabel("No. in the table of streams")
    axes.grid(False)
    return image(axes)


def _cells(x: Float64, count: int) -> Int64:
    """For each x, the nearest of `count` evenly spaced places across the chart."""
    cells: Int64 = np.rint((x - x.min()) / (np.ptp(x) or 1) * (count - 1)).astype(np.int64)
    return cells


def _draw_score(axes: Axes, x: Float64, score: Float32, cell: Int64, gaps: Bool) -> None:
    if len(x) <= 2 * BINS:
        plot_rows(axes, x, score, gaps, color=BLUE, linewidth=1)
        return
    least, most = np.full((2, BINS), np.nan, np.float32)
    np.fmin.at(least, cell, score)
    np.fmax.at(most, cell, score)
    places = np.linspace(x.min(), x.max(), BINS)
    axes.plot(places.repeat(2), np.column_stack([least, most]).ravel(), color=BLUE, linewidth=0.7)


def _bars(centres: Float64, half: float) -> list[tuple[float, float]]:
    """The start and width of bars around these places, with those that touch made one."""
    groups = np.split(centres, np.flatnonzero(np.diff(centres) > 3 * half) + 1)
    return [(group[0] - half, group[-1] - group[0] + 2 * half) for group in groups if len(group)]


def _events(summary: Summary, rows: slice) -> list[tuple[bool, Int64]]:
    """The warned events among these rows, and the missed, counted from the first of the rows."""
    events, warned = summary.test.timeline.events, summary.outcome.warned
    inside = (events >= rows.start) & (events < rows.stop)
    return [(fate, events[inside & (warned == fate)] - rows.start) for fate in (True, False)]


def _mark(axes: Axes, x: Float64, y: Float64, warned: bool, **style: Any) -> None:
    axes.plot(x, y, linestyle="", clip_on=False, **((_WARNED if warned else _MISSED) | style))
