"""Charts of how good the alerts are, and of what another threshold would change."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from stream_detector.arrays import Int64
from stream_detector_training.evaluation import findings
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.wording import number, time_unit
from stream_detector_training.report.canvas import (
    AMBER,
    BLUE,
    DASHED,
    GREEN,
    GREY,
    INK,
    VIOLET,
    Chart,
    ScoreScale,
    canvas,
    image,
    legend,
)
from stream_detector_training.report.tradeoff import sweep

SIGNALS = {"score": ("Score", BLUE), "lstm_error": ("LSTM error", VIOLET), "pca_error": ("PCA error", AMBER)}

_POINTS = 400


def quality_charts(summary: Summary, scale: ScoreScale) -> list[Chart]:
    charts = [
        _trade_off(summary),
        _lead_times(summary),
        _precision_recall(summary),
        _by_threshold(summary, scale),
    ]
    return [chart for chart in charts if chart]


def _trade_off(summary: Summary) -> Chart:
    axes, settings, (exposure, _) = canvas(), sweep(summary), summary.exposure
    outcome, events, caught = summary.outcome, len(summary.outcome.warned), findings.caught(summary)
    rates = np.array([setting.false_alarms for setting in settings]) / exposure
    axes.plot(
        rates,
        [s.warned for s in settings],
        "o-",
        color=BLUE,
        markersize=3,
        label="Other thresholds",
        clip_on=False,
    )
    _ring(axes, outcome.false.sum() / exposure, int(outcome.warned.sum()))
    by_luck = (
        summary.figures[f"false_alarms_{summary.exposure[1]}"].chance,
        summary.figures["warned_share"].chance * events,
    )
    axes.plot(*by_luck, "D", color=GREY, markersize=5, label="Chance", clip_on=False)
    axes.set_xscale("symlog", linthresh=10.0 ** np.ceil(np.log10(1 / exposure)), linscale=0.5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel=f"False alarms {findings.rate_unit(summary)}", ylabel=f"Events, of {events:,}")
    axes.set(xlim=(0, 1.3 * max(*rates, by_luck[0], 10 / exposure)), ylim=(0, events * 1.04))
    legend(axes)
    caption = (
        "What a looser or tighter budget of false alarms would have given. The calibrate command sets one."
    )
    return Chart(f"Events {caught} against false alarms", caption, image(axes))


def _lead_times(summary: Summary) -> Chart | None:
    if not (said := findings.lead_times(summary)):
        return None
    axes, test, lead = canvas(), summary.test, summary.outcome.lead
    lead = np.sort(lead if test.horizon else (-lead).clip(0))
    reach = max(float(np.quantile(lead, 0.95)), test.horizon or 0, test.model.manifest.timing.interval) * 1.15
    size, unit = time_unit(reach / 2, test.model.schema.time_kind)
    places = np.linspace(0, reach, _POINTS)
    counts = len(lead) - lead.searchsorted(places) if test.horizon else lead.searchsorted(places, "right")
    axes.fill_between(places / size, counts, step="post", color=GREEN, alpha=0.15, linewidth=0)
    axes.step(places / size, counts, where="post", color=GREEN)
    events, much = len(summary.outcome.warned), "at least this early" if test.horizon else "within this time"
    if test.horizon:
        axes.axvline(test.horizon / size, label="Horizon", **DASHED)
        legend(axes)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlim=(0, reach / size), ylim=(0, events * 1.04), ylabel=f"Events, of {events:,}")
    axes.set_xlabel(f"{'Time to act' if test.horizon else 'Delay'} ({unit})")
    caption = f"How many events were {findings.caught(summary)} {much}. {said}"
    return Chart("Lead times" if test.horizon else "Delays", caption, image(axes))


def _precision_recall(summary: Summary) -> Chart:
    axes, figures = canvas(), summary.figures
    for name, curve in reversed(summary.curves.items()):
        (label, colour), at = SIGNALS[name], _thinned(curve)
        width = 1.8 if name == "score" else 1
        axes.step(curve.recall[at], curve.precision[at], color=colour, linewidth=width, label=label)
    axes.axhline(figures["precision"].chance, color=GREY, linewidth=1, linestyle=":", label="Chance")
    _ring(axes, figures["recall"].value, figures["precision"].value, label="")
    axes.set(xlim=(0, 1), ylim=(0, None), xlabel="Recall", ylabel="Precision")
    legend(axes)
    alone = ", ".join(
        f"{SIGNALS[name][0]} {number(c.average_precision)}" for name, c in summary.curves.items()
    )
    return Chart(
        "Precision and recall",
        f"Row by row. The ring is the model's threshold. Average precision: {alone}.",
        image(axes),
    )


def _by_threshold(summary: Summary, scale: ScoreScale) -> Chart:
    axes, curve, threshold = canvas(), summary.curves["score"], summary.test.model.manifest.policy.threshold
    places = (np.geomspace if scale.log else np.linspace)(scale.low, scale.high, _POINTS)
    at = (-curve.threshold).searchsorted(-places) - 1  # the lowest score that is above each place
    for name, values, colour in (("Precision", curve.precision, BLUE), ("Recall", curve.recall, GREEN)):
        axes.plot(places[at >= 0], values[at[at >= 0]], color=colour, label=name)
    axes.axvline(threshold, label="Threshold", **DASHED)
    scale.apply(axes, "x")
    axes.set(ylim=(0, 1.03), xlabel="Threshold")
    legend(axes)
    caption = (
        f"A higher threshold misses more, and should be right more often. The model's is {number(threshold)}."
    )
    return Chart("Precision and recall against the threshold", caption, image(axes))


def _ring(axes: Axes, x: float, y: float, label: str = "This model") -> None:
    """Marks where the model's own threshold lies."""
    axes.plot(
        x, y, "o", markersize=10, fillstyle="none", color=INK, markeredgewidth=1.6, label=label, clip_on=False
    )


def _thinned(curve: Curve) -> Int64:
    """The points at which recall first reaches each of a few hundred levels."""
    return np.unique(curve.true.searchsorted(np.linspace(1, curve.true[-1], _POINTS)))
