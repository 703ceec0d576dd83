"""From a history as it was read to the sample that training works on."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import UInt8
from stream_detector.engine.intake import Intake
from stream_detector.engine.rows import Table
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.errors import UserError, counted
from stream_detector.inputs.cells.comparisons import holds
from stream_detector.inputs.infer.history import History
from stream_detector.model.file.timing import Timing
from stream_detector.settings.models.training import Training, horizon_ticks
from stream_detector_training.data.kinds import averaged_angles
from stream_detector_training.data.sample import CLEARED, DOUBTFUL, Sample, bounded
from stream_detector_training.data.stops import pauses_of
from stream_detector_training.data.timing import timing_of
from stream_detector_training.measures.fleet import Fleet
from stream_detector_training.measures.timeline import on_timeline, timeline_of
from stream_detector_training.measures.wording import duration

FEWEST_ROWS = 50
FEW_ROWS, FEW_RECORDS = 300, 100


class Prepared(NamedTuple):
    sample: Sample
    timing: Timing
    lookback: int
    horizon: int | None  # ticks
    names: list[str | None]  # of the streams, by slot
    notes: list[str]
    fleet: Fleet | None  # of the whole history, where it has streams and dates


def prepare(history: History, training: Training, review: UInt8 | None = None) -> Prepared:
    schema, timing, records = history.schema, timing_of(history), history.schema.columns.records
    timing = timing.model_copy(update={"angles": averaged_angles(history, training.kinds)})
    lookback, horizon = 1 if records else training.lookback, _horizon(history, training, timing)
    rows, values = Intake(schema, timing).take_history(history.rows)
    counts = np.bincount(rows["status"], minlength=len(Status))
    unused = Counter(
        {STATUS_NAMES[s]: int(counts[s]) for s in Status if s not in (Status.SCORED, Status.MERGED)}
    )
    unused["skipped by --where"] = unused.pop("skipped")
    left_out = ", ".join(f"{count:,} {name}" for name, count in (+unused).most_common())
    if not (placed := on_timeline(rows["status"])).all():
        rows = rows[placed]
    timeline = timeline_of(rows, horizon, records)
    said = np.zeros(len(rows), np.uint8) if review is None else review[rows["index"]]
    normal = timeline.normal & (said != DOUBTFUL)
    whole = Sample(
        rows, values, timeline.positive, normal, normal & (said == CLEARED), pauses_of(rows), records
    )
    _check_size(history, whole, lookback, left_out)
    notes = [f"Rows not used: {left_out}."] if left_out else []
    if whole.usable.sum() < (enough := FEW_RECORDS if records else FEW_ROWS):
        notes.append(f"So few rows give only a rough model; train again once there are {enough} or more.")
    if history.rows.label is not None:
        notes += _label_notes(history, whole, len(timeline.events), horizon, timing)
    sample = bounded(whole, timeline)
    if sample is not whole:
        notes.append(f"Training on {len(sample.rows):,} rows, drawn from all over the history.")
    return Prepared(
        sample,
        timing,
        lookback,
        horizon,
        _names(history, rows),
        notes,
        Fleet.of_late(timeline, timing.gap) if schema.time_kind == "date" and not records else None,
    )


def _names(history: History, rows: Table) -> list[str | None]:
    names: list[str | None] = [None] * (int(rows["slot"].max()) + 1)
    slots, first = np.unique(rows["slot"], return_index=True)
    for slot, stream in zip(slots.tolist(), history.rows.stream[rows["index"][first]].tolist(), strict=True):
        names[slot] = history.rows.names[stream] if slot else None
    return names


def _horizon(history: History, training: Training, timing: Timing) -> int | None:
    if not training.horizon:
        return None
    if history.schema.columns.records:
        raise UserError(
            "Records have no order, so nothing comes before an event; leave out --horizon or --records."
        )
    if history.rows.label is None:
        raise UserError(
            "--horizon needs events to warn of; name their column with --label, or give --events."
        )
    return horizon_ticks(training.horizon, timing.interval, history.schema.time_kind == "date")


def _check_size(history: History, sample: Sample, lookback: int, left_out: str) -> None:
    usable, normal = int(sample.usable.sum()), int((sample.usable & sample.normal).sum())
    needed = max(FEWEST_ROWS, 10 * lookback)
    skipped = int((sample.rows["status"] == Status.SKIPPED).sum())
    if usable < needed <= usable + skipped:
        compared = {comparison.column for comparison in history.schema.columns.comparisons}
        texts = [holds(column) for column in history.rows.extras if column.name in compared]
        cause = (
            f"--where leaves too few rows of {history.name} to train on ({left_out}); check its comparisons."
        )
        raise UserError(" ".join([cause, *texts]))
    if usable < needed:
        fix = "give a longer history" + (" or a shorter --lookback" if 10 * lookback > FEWEST_ROWS else "")
        raise UserError(
            f"{history.name} has too few rows to train on: {usable:,} usable"
            f"{f' (not used: {left_out})' if left_out else ''}, and at least {needed} are needed; {fix}."
        )
    if normal < needed:
        raise UserError(
            f"{history.name} has too few normal rows: {normal:,} are neither labelled nor within the horizon of an "
            f"event, and at least {needed} are needed; check that --label marks failures, or shorten --horizon."
        )
    if history.rows.label is not None and not sample.rows["label"].any():
        given = "--label" if history.schema.columns.label else "--events"
        fix = f"Leave out {given} and --horizon to train without labels."
        if history.schema.columns.events_where:
            fix = "Check that --events-where picks the failures in the log."
        raise UserError(f"{history.name} has no events: no usable row is labelled. {fix}")
    if history.rows.label is not None and not (sample.positive & sample.usable).any():
        raise UserError(
            f"{history.name} has too few events to learn from: none has a usable row at it or within its horizon; "
            "check --where, or give a longer --horizon."
        )


def _label_notes(
    history: History, sample: Sample, events: int, horizon: int | None, timing: Timing
) -> list[str]:
    kind = history.schema.time_kind
    if horizon:
        rows = counted(horizon // timing.interval, "row")
        length = f"{rows} = {duration(horizon, kind).replace(' min', ' minutes')}" if kind == "date" else rows
        return [
            f"{counted(events, 'event')} to warn of, with a horizon of {length.replace('= 1 minutes', '= 1 minute')}."
        ]
    if sample.records or sample.positive.sum() > 2 * events:
        return []
    return [
        "The labels mark isolated rows and there is no --horizon, so this model detects events as they happen "
        "and will not warn of them. To be warned ahead, give --horizon."
    ]
