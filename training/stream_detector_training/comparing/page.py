"""A comparison as one HTML file."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from stream_detector.errors import counted
from stream_detector_training.comparing import wording
from stream_detector_training.comparing.comparison import Comparison
from stream_detector_training.comparing.planted import SIZES
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.report.canvas import BLUE, GREY, Chart, canvas, image, legend, styled, time_axis
from stream_detector_training.report.templates import templates

_POINTS: Final = 500  # of a line


def render(comparison: Comparison, model_names: tuple[str, str], data_names: Sequence[str]) -> str:
    with styled():
        charts = [_alerts_chart(comparison)]
        charts += [_faults_chart(comparison)] if comparison.faults else []
        charts += [_ranking_chart(comparison)] if comparison.timeline.positive.any() else []
    page = templates().get_template("comparing/page.html")
    return page.render(
        comparison=comparison, wording=wording, charts=charts, names=model_names, data_names=data_names
    )


def _alerts_chart(comparison: Comparison) -> Chart:
    axes, kind = canvas(), comparison.schema.time_kind
    x = time_axis(axes, comparison.timeline.time, kind, ticks=6)
    places = np.linspace(x.min(), x.max(), _POINTS)
    for name, side, colour in (("Old", comparison.old, GREY), ("New", comparison.new, BLUE)):
        outcome = side.verdict.outcome
        so_far = np.sort(x[outcome.start[outcome.false]]).searchsorted(places, "right")
        axes.step(places, so_far, where="post", color=colour, label=name)
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.locator_params(axis="y", integer=True)
    legend(axes)
    title = "False alarms so far" if comparison.old.verdict.labelled else "Alerts so far"
    return Chart(title, "From all streams together. Lower is quieter.", image(axes))


def _faults_chart(comparison: Comparison) -> Chart:
    axes, sizes = canvas(), np.array([fault.size for fault in comparison.faults])
    planted = [size for size in SIZES if size in sizes]
    for name, side, colour, shift in (
        ("Old", comparison.old, GREY, -0.2),
        ("New", comparison.new, BLUE, 0.2),
    ):
        shares = [100 * side.caught[sizes == size].mean() for size in planted]
        axes.bar(np.arange(len(planted)) + shift, shares, 0.38, color=colour, label=name)
    axes.set_xticks(range(len(planted)), map(str, planted))
    axes.set(ylim=(0, 100), ylabel="% caught", xlabel="Size, in the sensor's standard deviations")
    legend(axes)
    caption = (
        f"{counted(len(sizes), 'step')}, each on one sensor. One that falls within another alert is missed."
    )
    return Chart("Planted faults", caption, image(axes))


def _ranking_chart(comparison: Comparison) -> Chart:
    axes, timeline = canvas(), comparison.timeline
    for name, side, colour in (("Old", comparison.old, GREY), ("New", comparison.new, BLUE)):
        curve = Curve.of(side.rows["score"][timeline.judged], timeline.positive[timeline.judged])
        at = curve.recall.searchsorted(np.linspace(0, 1, _POINTS)[1:])
        axes.plot(curve.recall[at], curve.precision[at], color=colour, label=name)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    legend(axes)
    return Chart("Precision and recall", "Row by row, at every threshold. Higher is better.", image(axes))
