"""Draws an episode's trace, in the style of the report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.received import Time
from stream_detector.arrays import Float32, Float64
from stream_detector.console.trace import Trace, ticks_of
from stream_detector.model.model import Model
from stream_detector_training.report.canvas import (
    AMBER,
    BLUE,
    DASHED,
    GREY,
    RED,
    Chart,
    ScoreScale,
    canvas,
    image,
    plot_rows,
    styled,
    time_axis,
)

_WIDTH, _HEIGHT = 420, 170  # pixels; legible on a phone and at half of a desktop's page
_EXPECTED: Any = {"color": GREY, "linewidth": 1.2, "linestyle": (0, (3, 2))}


def charts(model: Model, episode: Episode, trace: Trace, sensors: list[str]) -> list[Chart]:
    """One for each sensor, then the score. Matplotlib's style is global, so only one thread may draw."""
    drawn = []
    with styled():
        for column, name in enumerate(sensors):
            plot = _Plot(model, episode, trace)
            plot.line(trace.expected[:, column], **_EXPECTED)
            plot.line(trace.actual[:, column], color=BLUE, linewidth=1.2)
            plot.axes.locator_params("y", nbins=4)
            plot.axes.yaxis.set_major_formatter("{x:,.6g}")
            drawn.append(Chart(name, "Actual against expected", image(plot.axes)))
        return [*drawn, _score(model, episode, trace)]


def _score(model: Model, episode: Episode, trace: Trace) -> Chart:
    plot, levels = _Plot(model, episode, trace), model.manifest.policy.levels
    thresholds, release = [level.threshold for level in levels], levels[0].release
    scale = ScoreScale.of(np.append(trace.score, np.float32(release)), thresholds[-1])
    scale.apply(plot.axes, "y")
    plot.line(trace.score.clip(scale.low, scale.high), color=BLUE, linewidth=1.2)
    for threshold in thresholds:
        plot.axes.axhline(threshold, **DASHED)
    plot.axes.axhline(release, color=GREY, linewidth=0.8, linestyle=":")
    above = " and ".join(f"{threshold:.3g}" for threshold in thresholds)
    return Chart("Score", f"Fires above {above}, and ends below {release:.3g}", image(plot.axes))


class _Plot:
    """Axes along the trace's time, with the episode shaded."""

    def __init__(self, model: Model, episode: Episode, trace: Trace) -> None:
        self.axes: Axes = canvas(_WIDTH, _HEIGHT, top=8, bottom=22)
        self._time, self._x = trace.time, time_axis(self.axes, trace.time, model.schema.time_kind, 6)
        spacings = np.abs(np.diff(trace.time))
        self._gaps = spacings > max(
            model.manifest.timing.gap, 3 * np.median(spacings) if len(spacings) else 0
        )
        colour, end = RED if episode.critical else AMBER, episode.end.time if episode.end else None
        starts = [self._place(firing.alert.time) for firing in episode.firings]
        self.axes.axvspan(starts[0], self._place(end), color=colour, alpha=0.18, linewidth=0)
        for start in starts:
            self.axes.axvline(start, color=colour, linewidth=1)

    def line(self, values: Float32 | Float64, **style: Any) -> None:
        plot_rows(self.axes, self._x, values, self._gaps, **style)

    def _place(self, time: Time) -> float:
        """Of the nearest row; without a time, of the last."""
        ticks = ticks_of(time)
        return float(self._x[-1 if ticks is None else np.abs(self._time - float(ticks)).argmin()])
