"""A summary in words, the same in the terminal and in the report."""

from collections.abc import Callable
from math import isnan
from typing import Literal, NamedTuple

import numpy as np

from stream_detector.engine.status import ADVICE, STATUS_NAMES
from stream_detector.errors import counted
from stream_detector_training.evaluation.summary import Event, Summary
from stream_detector_training.measures.verdict import Figure
from stream_detector_training.measures.wording import duration, number, percent

_NO_EVENTS = "No row is labelled as an event, so only false alarms can be counted."
_NO_LABELS = "Without labels (--label or --events) no alert can be called right or false."
_LEFT_OUT = {
    "trained_on": "that the model was trained on, which only warmed the state",
    "before_since": "before --since, which only warmed the state",
    "from_until": "at or after --until",
    "skipped": "that failed --where",
    "no_member": "that no member of the model fits, and their events",
    "merged": "that went into an interval's row",
}


class Headline(NamedTuple):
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


def verdict(summary: Summary) -> Headline:
    test, outcome = summary.test, summary.outcome
    extent = "records" if test.model.schema.columns.records else "time"
    noun = "false alarm" if test.labelled else "alert"
    alarms = counted(int(outcome.false.sum()), noun)
    share = f"{percent(outcome.alerting_share)} of the {extent}"
    if not summary.curves:
        return Headline(
            "plain", f"Raised {alarms}, and alerted for {share}.", _NO_EVENTS if test.labelled else _NO_LABELS
        )
    headline = (
        f"{caught(summary).capitalize()} {outcome.warned.sum():,} of {counted(len(outcome.warned), 'event')}"
    )
    if test.horizon and len(outcome.lead):
        headline += f", typically {duration(leads(summary)[1], test.model.schema.time_kind)} ahead"
    headline += f", while alerting for {share}." if _stays_on(summary) else f", with {alarms}."
    detail = summary.against_chance(caught(summary), extent)
    return Headline("good" if summary.beats_chance else "bad", headline, detail[0].upper() + detail[1:])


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


def what_alerts_said(summary: Summary) -> list[str]:
    """How many people would get, how each severity fared, and whether they named the cause."""
    kind, ahead = summary.test.model.schema.time_kind, bool(summary.test.horizon)
    causes = [summary.confusion.in_words()] if summary.confusion else []
    return summary.for_people() + summary.by_severity(kind, ahead=ahead) + causes


def members(summary: Summary) -> list[list[str]]:
    """A heading, and a line for each member. Nothing for a model without members."""
    if not summary.members:
        return []
    labelled = summary.test.labelled
    heading = ["Member", "Streams", "Rows", "Threshold"]
    heading += ["Events", caught(summary).capitalize(), "False alarms"] if labelled else ["Alerts"]
    lines = []
    for own in summary.members:
        manifest, outcome = own.test.model.manifest, own.outcome
        counts = [*([len(outcome.warned), outcome.warned.sum()] if labelled else []), outcome.false.sum()]
        sizes = f"{own.streams:,}", f"{own.test.timeline.judged.sum():,}", number(manifest.policy.threshold)
        lines.append(
            [manifest.name, *sizes, *(f"{count:,}" for count in counts), percent(outcome.alerting_share)]
        )
    return [[*heading, "Alerting"], *lines]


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
    return said + summary.cautions(caught(summary))
