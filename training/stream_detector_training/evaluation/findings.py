"""A summary in words, the same in the terminal and in the report."""

from collections.abc import Callable
from math import isnan
from typing import Final, Literal, NamedTuple

import numpy as np

from stream_detector.engine.status import ADVICE, STATUS_NAMES
from stream_detector.errors import counted
from stream_detector_training.evaluation.summary import Event, Figure, Summary
from stream_detector_training.measures.wording import duration, number, percent

FEW_EVENTS: Final = 10

_NO_EVENTS = "No row is labelled as an event, so only false alarms can be counted."
_NO_LABELS = "Without labels (--label or --events) no alert can be called right or false."
_LEFT_OUT = {
    "trained_on": "that the model was trained on, which only warmed the state",
    "before_since": "before --since, which only warmed the state",
    "skipped": "that failed --where",
    "merged": "that went into an interval's row",
}


class Verdict(NamedTuple):
    tone: Literal["good", "bad", "plain"]
    headline: str
    detail: str


class Line(NamedTuple):
    """A row of the table of measures."""

    name: str
    value: str
    interval: str
    chance: str
    meaning: str


def caught(summary: Summary) -> str:
    return "warned of" if summary.test.horizon else "detected"


def rate_unit(summary: Summary) -> str:
    if summary.exposure[1] != "per_day":
        return "in 1,000 rows"
    return "a day" if summary.streams == 1 else "a day per stream"


def scope(summary: Summary) -> str:
    test = summary.test
    text = counted(int(test.timeline.judged.sum()), "record" if test.model.schema.columns.records else "row")
    if not test.model.schema.columns.records:
        text += f" of {counted(summary.streams, 'stream')}"
    if test.horizon and test.labelled:
        text += f", with a horizon of {duration(test.horizon, test.model.schema.time_kind)}"
    return text


def verdict(summary: Summary) -> Verdict:
    test, outcome, figures = summary.test, summary.outcome, summary.figures
    noun = "false alarm" if test.labelled else "alert"
    alarms = counted(int(outcome.false.sum()), noun)
    share = f"{percent(outcome.alerting_share)} of the {'records' if test.model.schema.columns.records else 'time'}"
    if not summary.curves:
        return Verdict(
            "plain", f"Raised {alarms}, and alerted for {share}.", _NO_EVENTS if test.labelled else _NO_LABELS
        )
    headline = (
        f"{caught(summary).capitalize()} {outcome.warned.sum():,} of {counted(len(outcome.warned), 'event')}"
    )
    if test.horizon and len(outcome.lead):
        headline += f", typically {duration(leads(summary)[1], test.model.schema.time_kind)} ahead"
    headline += f", while alerting for {share}." if _stays_on(summary) else f", with {alarms}."
    by_luck = number(round(figures["warned_share"].chance * len(outcome.warned), 1))
    luck = f"alerting at random for {share} would have {caught(summary)} {by_luck}"
    luck += f" (p = {summary.p_value:.2g})."
    if summary.beats_chance:
        return Verdict("good", headline, f"Better than chance: {luck}")
    detail = f"No better than chance: {luck if len(outcome.start) else 'it never alerted.'}"
    if figures["roc_auc"].interval.low > 0.5:
        detail += " The score itself does beat chance, so try another threshold with the calibrate command."
    return Verdict("bad", headline, detail)


def _stays_on(summary: Summary) -> bool:
    """Whether alerts are on far longer than the events call for."""
    return bool(summary.outcome.alerting_share > 0.25 + summary.test.timeline.positive.mean())


def measures(summary: Summary) -> list[Line]:
    rate, unit, labelled = summary.exposure[1], rate_unit(summary), summary.test.labelled
    extent = "Records" if summary.test.model.schema.columns.records else "Time"
    positive = "in a horizon" if summary.test.horizon else "of an event"
    when = "within their horizon and before them" if summary.test.horizon else "while they lasted"
    alarms = (
        (f"false_alarms_{rate}", f"False alarms {unit}", number, "Alerts that reached no event.")
        if labelled
        else (f"alerts_{rate}", f"Alerts {unit}", number, "An episode counts once, however long it lasts.")
    )
    described = [
        ("warned_share", f"Events {caught(summary)}", percent, f"An alert was firing {when}."),
        alarms,
        ("alerting_share", f"{extent} alerting", percent, "Rows on which an alert was firing."),
        ("above_share", "Rows above the threshold", percent, "Before the alert policy."),
        ("precision", "Precision", _score, f"Of the rows above the threshold, those {positive}."),
        ("recall", "Recall", _score, f"Of the rows {positive}, those above the threshold."),
        ("average_precision", "Average precision", _score, "Precision, averaged over every level of recall."),
        ("roc_auc", "ROC AUC", _score, f"How often a row {positive} outscores another."),
    ]
    return [
        _line(name, summary.figures[key], shown, meaning)
        for key, name, shown, meaning in described
        if key in summary.figures
    ]


def _line(name: str, figure: Figure, shown: Callable[[float], str], meaning: str) -> Line:
    low, high = figure.interval
    interval = "" if isnan(low) else f"{shown(low)} to {shown(high)}"
    return Line(
        name, shown(figure.value), interval, "" if isnan(figure.chance) else shown(figure.chance), meaning
    )


def _score(value: float) -> str:
    return f"{value:.3f}" if value >= 0.01 else number(float(f"{value:.2g}"))


def leads(summary: Summary) -> list[float]:
    """The least, the median and the most, in ticks. Without a horizon they are delays."""
    lead = summary.outcome.lead
    spread: list[float] = np.quantile(lead if summary.test.horizon else (-lead).clip(0), [0, 0.5, 1]).tolist()
    return spread


def lead_times(summary: Summary) -> str:
    if not len(summary.outcome.lead) or summary.test.model.schema.columns.records:
        return ""
    least, median, most = (duration(ticks, summary.test.model.schema.time_kind) for ticks in leads(summary))
    return f"{'Lead time' if summary.test.horizon else 'Delay'}: median {median}, from {least} to {most}."


def fate(summary: Summary, event: Event) -> str:
    if event.lead is None:
        return "missed"
    wait = duration(abs(event.lead), summary.test.model.schema.time_kind)
    if summary.test.horizon:
        return f"warned {wait} ahead"
    return f"detected after {wait}" if event.lead < 0 else "detected"


def notes(summary: Summary) -> list[str]:
    test, timeline = summary.test, summary.test.timeline
    said = [
        f"Left out: {counted(count, 'row')} {_LEFT_OUT.get(reason, f'with the status {reason}')}."
        for reason, count in test.left_out.items()
    ]
    unscored = test.rows["status"][timeline.judged & np.isnan(test.rows["score"])]
    for status, count in zip(*np.unique(unscored, return_counts=True), strict=True):
        text = f"Counted as the lowest score: {counted(count, 'row')} with the status {STATUS_NAMES[status]}."
        said.append(f"{text} {ADVICE.get(status, '')}".strip())
    if test.labels_lost:
        said.append(f"Not counted: the labels of {counted(test.labels_lost, 'late or repeated row')}.")
    if unreachable := len(timeline.events) - len(np.unique(timeline.target[timeline.positive])):
        said.append(
            f"Counted as missed: {counted(unreachable, 'event')} with no row on which to alert in time."
        )
    if test.sensor_faults:
        said.append(f"Not in the figures: {counted(test.sensor_faults, 'sensor_fault alert')}.")
    if _stays_on(summary):
        said.append("Alerts stay on for much of the time, which makes lead times long and false alarms few.")
    if 0 < len(timeline.events) < FEW_EVENTS:
        said.append(
            f"With only {counted(len(timeline.events), 'event')}, trust the intervals more than the figures."
        )
    return said
