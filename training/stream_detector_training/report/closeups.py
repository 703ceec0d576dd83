"""The chief alerts, each with what its sensors read and what the model expected."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float64, Int64
from stream_detector.engine.alerting.alerts import Alert, SensorShare
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.files.choices import quiet_log
from stream_detector_training.evaluation.backtest import Backtest, Batches
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.measures.wording import duration, number, percent
from stream_detector_training.report.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    THIRD,
    Chart,
    above,
    canvas,
    image,
    plot_rows,
    time_axis,
)

_RIGHT, _FALSE = 3, 2  # how many right alerts and false alarms are shown
_SENSORS = 3  # charts for each
_ROWS = 60, 400  # the least and the most that are drawn on either side of the alert


class Closeup(NamedTuple):
    alert: Alert
    tone: str
    fate: str
    charts: list[Chart]


def closeups(summary: Summary, batches: Batches) -> list[Closeup]:
    test, episodes = summary.test, _chief(summary)
    if test.model.schema.columns.records:
        return [Closeup(alert, *_fate(summary, episode), _record(test, alert)) for episode, alert in episodes]
    around = [_around(summary, episode) for episode, _ in episodes]
    shown = np.unique(np.concatenate([np.empty(0, np.int64), *around]))
    actual, expected = explain(test, shown, batches)
    found = []
    for (episode, alert), rows in zip(episodes, around, strict=True):
        tone, fate = _fate(summary, episode)
        start, lines, charts = summary.outcome.start[episode], shown.searchsorted(rows), []
        for sensor in alert.sensors[:_SENSORS]:
            column = test.bundle.schema.sensors.index(sensor.name)
            drawn = _sensor(test, rows, actual[lines, column], expected[lines, column], start, tone)
            charts.append(Chart(sensor.name, _reading(sensor), drawn))
        found.append(Closeup(alert, tone, fate, charts))
    return found


def _chief(summary: Summary) -> list[tuple[int, Alert]]:
    """The highest-scoring episodes that were right, then the highest that were false."""
    test, outcome = summary.test, summary.outcome
    if not len(outcome.start):
        return []
    peaks = np.fmax.reduceat(np.where(test.rows["alerting"], test.rows["score"], np.nan), outcome.start)
    known = np.isin(test.rows["number"][outcome.start], list(test.firing))
    ranked = np.flatnonzero(known)[np.argsort(-peaks[known], kind="stable")]
    right = ranked[np.isin(ranked, outcome.warned_by)][:_RIGHT]
    chosen = [*right, *ranked[outcome.false[ranked]][: _FALSE if len(right) else _RIGHT + _FALSE]]
    return [(int(i), test.firing[int(test.rows["number"][outcome.start[i]])]) for i in chosen]


def _fate(summary: Summary, episode: int) -> tuple[str, str]:
    test, outcome = summary.test, summary.outcome
    if outcome.false[episode]:
        return "false", "False alarm" if test.labelled else "Alert"
    lead = duration(outcome.lead[outcome.warned_by == episode][0], test.model.schema.time_kind)
    return "right", f"Warned {lead} ahead" if test.horizon else "Detected an event"


def _around(summary: Summary, episode: int) -> Int64:
    """The rows to draw: those of the same stream that are near the episode's start, in rows and in time."""
    test, start, stop = summary.test, summary.outcome.start[episode], summary.outcome.stop[episode]
    reach = int(np.clip(2 * (stop - start), *_ROWS))
    rows = np.arange(max(start - reach, 0), min(min(stop, start + reach) + reach // 6, len(test.rows)))
    run = test.timeline.begins[rows].cumsum()
    time = test.rows["time"]
    near = np.abs(time[rows] - time[start]) <= 3 * reach * test.model.manifest.timing.gap
    close: Int64 = rows[(run == run[start - rows[0]]) & near]
    return close


def explain(test: Backtest, rows: Int64, batches: Batches) -> tuple[Float64, Float64]:
    """Actual and expected values, (rows, sensors) in the user's units.

    Keeping them for every row would double the memory, so the few streams in question are scored again.
    """
    model, numbers = test.bundle, test.rows["number"][rows]
    names = {test.names[stream] for stream in np.unique(test.rows["stream"][rows])}
    found = np.full((2, len(rows), len(model.schema.sensors)), np.nan)
    taken = list[Int64]()  # the numbers, among all rows read, of those that are scored again

    def of_the_streams() -> Iterator[Batch]:
        done = 0
        for batch in batches() if len(rows) else ():
            own = np.flatnonzero(np.array([*(name in names for name in batch.names), False])[batch.stream])
            taken.append(own + done)
            yield batch[own]
            done += len(batch)

    with quiet_log():  # the first reading of these files logged their warnings
        for at, results in enumerate(process_history(Engine(model), of_the_streams(), explain=True)):
            here = np.isin(numbers, taken[at])
            for side, values in enumerate((results.actual, results.expected)):
                found[side, here] = np.asarray(values)[taken[at].searchsorted(numbers[here])]
            if numbers.max() in taken[at]:
                break
    return found[0], found[1]


def _reading(sensor: SensorShare) -> str:
    read, expected = (number(None) if v is None else f"{v:,.6g}" for v in (sensor.value, sensor.expected))
    return f"{'Rose by' if sensor.per else 'Read'} {read}, expected {expected}; blame {percent(sensor.share)}"


def _sensor(test: Backtest, rows: Int64, actual: Float64, expected: Float64, start: int, tone: str) -> str:
    axes, own = canvas(THIRD, 150, top=14, bottom=22), test.rows[rows]
    x = time_axis(axes, own["time"], test.model.schema.time_kind, 6)
    colour = GREEN if tone == "right" else AMBER
    episode = (rows >= start) & np.logical_and.accumulate(own["alerting"] | (rows < start))
    first, last = np.flatnonzero(episode)[[0, -1]]
    axes.axvspan(x[first], x[min(last + 1, len(x) - 1)], color=colour, alpha=0.22, linewidth=0)
    axes.axvline(x[first], color=colour, linewidth=1)
    gaps = np.diff(own["time"]) > test.model.manifest.timing.gap
    plot_rows(axes, x, expected, gaps, color=GREY, linewidth=1.2, linestyle=(0, (3, 2)))
    plot_rows(axes, x, actual, gaps, color=BLUE, linewidth=1.3)
    events = x[np.isin(rows, test.timeline.events)]
    axes.plot(
        events, np.ones(len(events)), "v", color=INK, markersize=5.5, transform=above(axes), clip_on=False
    )
    axes.locator_params("y", nbins=4)
    axes.yaxis.set_major_formatter("{x:,.6g}")
    return image(axes)


def _record(test: Backtest, alert: Alert) -> list[Chart]:
    """Each value and its expected one, over the column's range in training."""
    member = next(member for member in test.bundle.members if member.manifest.name == (alert.member or ""))
    charts, sensors = [], member.sensors
    for sensor in alert.sensors[:_SENSORS]:
        axes, column = canvas(THIRD, 56, top=4, bottom=22), member.schema.sensors.index(sensor.name)
        axes.set_position((0.05, 0.4, 0.88, 0.55))
        axes.hlines(0, sensors.low[column], sensors.high[column], color="#d5dbe2", linewidth=9, zorder=1)
        value, expected = np.array([sensor.value, sensor.expected], float).clip(-1e30, 1e30)
        axes.plot(expected, 0, "o", markersize=8, color=GREY, fillstyle="none")
        axes.plot(value, 0, "o", markersize=8, color=BLUE)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.6g}")
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
        charts.append(Chart(sensor.name, _reading(sensor), image(axes)))
    return charts
