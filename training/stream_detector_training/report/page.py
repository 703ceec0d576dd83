"""Puts the report together. Its size is bounded, whatever the number of rows, streams and events."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.errors import counted
from stream_detector.inputs.batch import DEFAULT_STREAM
from stream_detector.inputs.cells.times import shown_time
from stream_detector_training.evaluation import findings
from stream_detector_training.evaluation.backtest import Batches
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.measures.wording import duration, number, percent
from stream_detector_training.report.canvas import Chart, ScoreScale, styled
from stream_detector_training.report.closeups import closeups
from stream_detector_training.report.curves import quality_charts
from stream_detector_training.report.fitting import fitting_charts
from stream_detector_training.report.series import episode_kinds, fleet_chart, records_chart, score_chart
from stream_detector_training.report.templates import templates

STREAMS_DRAWN = 6
LISTED = 500  # the most lines in a table


class Card(NamedTuple):
    name: str
    value: str
    remark: str


class Stream(NamedTuple):
    number: int
    name: str
    rows: slice
    events: int
    warned: int
    false_alarms: int
    alerting_share: float


def render(summary: Summary, batches: Batches, model_name: str, data_names: Sequence[str]) -> str:
    test, records = summary.test, summary.test.model.schema.columns.records
    scale = ScoreScale.of(test.rows["score"], test.model.manifest.policy.threshold)
    streams, kinds = [] if records else _streams(summary), episode_kinds(summary)
    with styled():
        charts = {
            "scores": _score_charts(summary, streams, kinds, scale),
            "fleet": fleet_chart(summary, kinds) if len(streams) > STREAMS_DRAWN else None,
            "quality": quality_charts(summary, scale) if test.timeline.positive.any() else [],
            "closeups": closeups(summary, batches),
            "fitting": [] if test.is_joint else fitting_charts(test.model),
        }
    pages = templates()
    pages.filters |= {
        "number": number,
        "percent": percent,
        "counted": counted,
        "time": _time,
        "whole": "{:,}".format,
        "named": partial(_named, summary),
    }
    return pages.get_template("report/page.html").render(
        charts,
        summary=summary,
        test=test,
        findings=findings,
        records=records,
        model_name=model_name,
        data_names=data_names,
        span=_span(summary),
        cards=_cards(summary),
        events=summary.each_event(LISTED),
        streams=streams,
        listed=LISTED,
    )


def _streams(summary: Summary) -> list[Stream]:
    """Those with the most misses and false alarms come first, then those with the most events."""
    test, outcome = summary.test, summary.outcome
    edges = np.concatenate([[0], np.flatnonzero(np.diff(test.rows["stream"])) + 1, [len(test.rows)]])
    marks = test.timeline.events, test.timeline.events[outcome.warned], outcome.start[outcome.false]
    events, warned, false = (np.diff(rows.searchsorted(edges)) for rows in marks)
    judged, alerting = (
        np.add.reduceat(flags, edges[:-1], dtype=np.int64)
        for flags in (test.timeline.judged, test.timeline.judged & test.rows["alerting"])
    )
    rows = [slice(*pair) for pair in pairwise(edges.tolist())]
    return [
        Stream(
            i + 1,
            test.names[test.rows["stream"][edges[i]]],
            rows[i],
            events[i],
            warned[i],
            false[i],
            alerting[i] / max(judged[i], 1),
        )
        for i in np.lexsort((-events, warned - events - false))[:LISTED].tolist()
    ]


def _score_charts(summary: Summary, streams: list[Stream], kinds: Int64, scale: ScoreScale) -> list[Chart]:
    if not streams:
        return [Chart("Records", "in the order read; of many, a sample", records_chart(summary, scale))]
    charts, height = [], 260 if len(streams) == 1 else 125
    for stream in sorted(streams[:STREAMS_DRAWN]):
        said = counted(stream.false_alarms, "false alarm" if summary.test.labelled else "alert")
        if stream.events:
            said = (
                f"{stream.warned:,} of {counted(stream.events, 'event')} {findings.caught(summary)}, {said}"
            )
        charts.append(
            Chart(_named(summary, stream.name), said, score_chart(summary, stream.rows, kinds, scale, height))
        )
    return charts


def _named(summary: Summary, stream: str) -> str:
    """A bare number says little, so 74 becomes "engine 74"."""
    column = summary.test.bundle.schema.columns.stream
    if not column:
        return "The machine" if stream == DEFAULT_STREAM else stream
    return f"{column} {stream}" if stream.isdigit() else stream


def _cards(summary: Summary) -> list[Card]:
    test, outcome, cards = summary.test, summary.outcome, []
    lines, kind = findings.measures(summary), test.model.schema.time_kind
    if summary.curves:
        warned, *lines = lines
        count = f"{outcome.warned.sum():,} of {len(outcome.warned):,}"
        cards.append(Card(warned.name, count, f"{warned.value}; chance gives {warned.chance}"))
    if findings.lead_times(summary):
        least, median, most = (duration(ticks, kind) for ticks in findings.leads(summary))
        cards.append(
            Card(f"Median {'lead time' if test.horizon else 'delay'}", median, f"from {least} to {most}")
        )
    alarms, alerting, *_ = lines
    cards.append(
        Card(alarms.name, alarms.value, f"95% interval {alarms.interval}; {outcome.false.sum():,} in all")
    )
    cards.append(Card(alerting.name, alerting.value, f"in {counted(len(outcome.start), 'alert')}"))
    return cards


def _span(summary: Summary) -> str:
    time, schema = summary.test.rows["time"], summary.test.model.schema
    if schema.time_kind != "date" or schema.columns.records:
        return ""
    first, last = (_time(shown_time(int(ticks), "date")) for ticks in (time.min(), time.max()))
    return f"{first} to {last} UTC"


def _time(shown: str | int | float | None) -> str:
    """2026-03-01T08:34:00Z as 2026-03-01 08:34."""
    if not isinstance(shown, str):
        return number(None) if shown is None else f"{shown:,}"
    return shown.replace("T", " ").removesuffix("Z").removesuffix(":00")
