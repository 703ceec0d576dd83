"""From the live model and new rows to a model that may replace it, or to the reason why there is none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Final

import numpy as np

from stream_detector.arrays import Bool
from stream_detector.errors import UserError, counted, listed, quoted
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.cells.times import shown_time
from stream_detector.inputs.infer.context import categories_of
from stream_detector.inputs.infer.history import History
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS, Settings
from stream_detector.settings.models.training import Alerting, Autoencoder, Training
from stream_detector.settings.sources import validated
from stream_detector_training.comparing.compare import compare
from stream_detector_training.comparing.comparison import Comparison
from stream_detector_training.data.preparing import FEWEST_ROWS
from stream_detector_training.fit.harmless import harmless_notes
from stream_detector_training.members import train_bundle
from stream_detector_training.progress import Progress, quietly
from stream_detector_training.retraining import gate
from stream_detector_training.retraining.marks import Mark, Repair, with_repairs
from stream_detector_training.retraining.references import always_recalling, inherit
from stream_detector_training.retraining.replay import Replay
from stream_detector_training.retraining.review import LASTING, Review, review

_NAMED: Final = 5


class Refusal(Exception):
    """Why the live model stays."""


@dataclass(frozen=True)
class Listener:
    """Told of each step as soon as it is done."""

    say: Callable[[str], None] = lambda _: None
    compared: Callable[[Comparison], None] = lambda _: None
    progress: Progress = quietly


def retrain(
    live: Bundle, rows: Batch, marks: Sequence[Mark] = (), listener: Listener | None = None
) -> Bundle:
    """`rows` are read with the live model's schema, and may include those that it was trained on. Raises `Refusal`."""
    listener, schema = listener or Listener(), live.schema
    # 1. Score the rows as the worker did, and decide what each may teach. Only dates show that a machine is the same.
    serving = always_recalling(live) if schema.time_kind == "date" else live
    marks = [*_remembered(live), *marks]
    whole = review(replay := Replay.of(serving, rows), rows, schema, live.horizon, marks)
    if steps := _steps(live, whole, learnt=True):  # or the rows before one would skew later scores
        rows = with_repairs(rows, steps)
        whole = review(replay := Replay.of(serving, rows), rows, schema, live.horizon, marks)
    for line in _account(live, whole):
        listener.say(line)
    _check_enough(live, whole)
    # 2. Train a candidate that knows nothing of the latest rows, and compare the two there.
    before, held = _split(live, replay, len(rows))
    past = review(replay.only(before), rows, schema, live.horizon, marks)
    _check_events(live, past, "the rows before those kept for the comparison")
    trial = always_recalling(_train(live, past, listener.progress))
    repaired = with_repairs(whole.batch, _steps(live, past))
    comparison = compare(
        serving, trial, lambda model: [repaired if model is trial else whole.batch], live.horizon, only=held
    )
    listener.compared(comparison)
    _refuse(gate.worse(comparison))
    # 3. Train it again on all rows.
    final = _train(live, whole, listener.progress)
    _refuse(gate.member_lost(live, final))
    if not (comparison.better == "new" and whole.cleared.any()):  # then the risk no longer fits the plant
        _refuse(gate.risk_lost(live, final, len(whole.timeline.events)))
    repaired = with_repairs(whole.batch, _steps(live, whole))
    _refuse(gate.gone_quiet(always_recalling(final), whole, comparison, repaired))
    for line in chain.from_iterable(map(harmless_notes, final.members)):
        listener.say(line)
    return final


def _refuse(reason: str | None) -> None:
    if reason:
        raise Refusal(reason)


def _check_enough(live: Bundle, found: Review) -> None:
    new = ~found.replay.rows["seen"]
    if (found.trusted & new).sum() < FEWEST_ROWS:
        if ((found.suspect | found.drifting) & new).sum() < FEWEST_ROWS:
            raise Refusal("There is nothing new to learn from; give more rows that the model has not seen.")
        raise Refusal(
            "Nearly all new rows are in episodes without a verdict, or drifting, so there is nothing new to learn "
            "from. If the machines are sound, mark their episodes false, or use `train`."
        )
    _check_events(live, found, "these rows")
    known = found.replay.rows[~new]
    if live.horizon and live.period and len(known) and not known["label"].any():
        first, last = known["time"].min() / TICKS, known["time"].max() / TICKS
        if first <= live.period[0] and live.period[1] <= last:
            raise Refusal(
                "These rows include its history, but none of the events that it learnt from, which would now pass "
                "for normal. Give the maintenance log with --events, or files with the column of labels."
            )


def _check_events(live: Bundle, found: Review, which: str) -> None:
    if live.horizon and not len(found.timeline.events):
        raise Refusal(
            f"The live model warns of events, and {which} hold none. Give the earlier history too, or the "
            "maintenance log with --events, or mark the episodes that were real."
        )


def _split(live: Bundle, replay: Replay, count: int) -> tuple[Bool, Bool]:
    """The replay's rows to train on, and the batch's to compare on: the later half of the new ones, but at most the
    last third of all. Without dates, later means further on in the data.
    """
    rows = replay.rows
    when = rows["time" if live.schema.time_kind == "date" else "number"]
    cut = max(
        np.quantile(when[~rows["seen"]], 1 / 2, method="lower"), np.quantile(when, 2 / 3, method="lower")
    )
    held = np.zeros(count, np.bool_)
    held[rows["number"]] = (when > cut) & ~rows["seen"]
    if 2 * held.sum() < FEWEST_ROWS:
        raise Refusal(
            "Too few of the latest rows are new to the model to compare a candidate on; give later rows."
        )
    return when <= cut, held


def _train(live: Bundle, found: Review, progress: Progress) -> Bundle:
    schema = live.schema
    rows, reviewed = found.for_training(schema.columns.records)
    steps = _steps(live, found)
    rows = with_repairs(rows, steps)
    if rows.label is not None and not rows.label.any():
        rows = replace(rows, label=None, cause=None)
    cause = schema.columns.cause or (None if rows.cause is None else "cause")
    settings = _recorded(live, Training, "settings"), _recorded(live, Autoencoder, "autoencoder")
    try:
        _check_readings(live, rows)
        columns = schema.columns.model_copy(update={"cause": cause})
        schema = schema.model_copy(update={"columns": columns, "categories": categories_of(schema, rows)})
        history = History(schema, rows, {}, "The data")
        child = train_bundle(
            history, *settings, _recorded(live, Alerting, "alerting"), progress, review=reviewed
        )
    except UserError as error:
        part = (
            ""
            if len(found.replay.rows) == len(found.batch)
            else " on the rows before those kept for the comparison"
        )
        raise Refusal(f"No candidate could be trained{part}. {error}") from None
    changed = sorted({*_changed(found), *(step.stream for step in steps)})
    child = inherit(child, live, {*changed, *map(str, _fact(live, "changed"))})
    doubts: Any = [list(mark[:3]) for mark in found.doubts()] if schema.time_kind != "none" else []
    return child.with_facts(parent=live.id, changed=list(changed), doubted=doubts)


def _steps(live: Bundle, found: Review, *, learnt: bool = False) -> list[Repair]:
    """Learnt together, two levels would leave a model deaf between them. Only a stream's own reference can move."""
    settles = any(member.manifest.decision.reference == "stream" for member in live.members)
    return found.steps(learnt=learnt) if settles and live.schema.timed else []


def _check_readings(live: Bundle, rows: Batch) -> None:
    read = ~np.isnan(rows.values)
    present = np.flatnonzero(read.any(axis=0)) if rows.tag is None else np.unique(rows.tag[read[:, 0]])
    if lacking := [name for at, name in enumerate(live.schema.sensors) if at not in present]:
        raise UserError(f"No trusted row has a reading of {listed(lacking)}; to do without, use `train`.")


def _recorded[Group: Settings](live: Bundle, group: type[Group], key: str) -> Group:
    """The settings that the model was made with. One that its release did not have takes its default."""
    found = live.facts.get(key) or live.members[0].manifest.training.get(key)
    return validated(group, found if isinstance(found, dict) else {})


def _fact(live: Bundle, key: str) -> list[Any]:
    found = live.facts.get(key)
    return found if isinstance(found, list) else []


def _remembered(live: Bundle) -> list[Mark]:
    """The stretches that were in doubt when it was trained. It need not alert on them itself."""
    return [Mark(*doubt) for doubt in _fact(live, "doubted")] if live.schema.time_kind == "date" else []


def _changed(found: Review) -> list[str]:
    """The machines whose level may have moved for a good reason: an event, a repair or a lasting false alarm."""
    rows, repairs = found.replay.rows, found.batch.repairs
    return [
        name
        for name, own in found.replay.streams.items()
        if name is not None
        and (
            rows["label"][own].any()
            or found.cleared[own].sum() >= LASTING
            or (repairs is not None and np.ptp(repairs[rows["number"][own]]) > 0)
        )
    ]


def _account(live: Bundle, found: Review) -> list[str]:
    rows, schema, verdicts = found.replay.rows, live.schema, found.verdicts
    lines = [
        f"Of {counted(len(rows), 'row')}, {int((~rows['seen']).sum()):,} are new to the model {live.id}."
    ]
    if unfit := found.replay.without_member:
        lines.append(
            f"Left out: {counted(unfit, 'row')} that no member fits. To watch those machines, use `train`."
        )
    if verdicts or len(found.timeline.events):
        lines.append(
            f"All rows together hold {counted(len(found.timeline.events), 'event')}. "
            f"Episodes marked real: {verdicts['real']:,}; marked false: {verdicts['false']:,}."
        )
    if suspect := int((found.suspect | found.drifting).sum()):
        lines.append(
            f"Not learnt as normal: {counted(suspect, 'row')} in or beside an episode that nobody marked false, "
            "in an event's build-up, or drifting."
        )
    ends = {own.stop - 1: name for name, own in found.replay.streams.items()}
    drifting = [drift for drift in found.drifts if drift.rows[-1] in ends or found.pending[drift.rows[-1]]]
    for drift in drifting[:_NAMED]:
        first = rows[drift.rows[0]]
        lines.append(
            f"{quoted(schema.sensors[drift.sensor])} of {quoted(found.replay.names[first['stream']])} has been "
            f"drifting since {shown_time(int(first['time']), schema.time_kind)}. Check it."
        )
    return lines + [f"So have sensors of {counted(len(drifting) - _NAMED, 'other stream')}."] * (
        len(drifting) > _NAMED
    )
