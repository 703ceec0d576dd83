"""From a history to a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from stream_detector.arrays import UInt8
from stream_detector.errors import UserError, closest, counted, listed, quoted
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.times import shown_time
from stream_detector.inputs.files.tables.sources import Source
from stream_detector.inputs.infer.history import History, read_history
from stream_detector.model.model import Bundle, Model
from stream_detector.settings.base import TICKS
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import EventLog, FileFormat, Period
from stream_detector.settings.models.training import Alerting, Autoencoder, Training
from stream_detector.settings.sources import keys, validated
from stream_detector_training.data.kinds import describe
from stream_detector_training.data.label_leaks import forgotten_labels, label_leaks
from stream_detector_training.data.preparing import Prepared, prepare
from stream_detector_training.evaluation.seen import remember
from stream_detector_training.fit.fitting import Fit, Plan, fit
from stream_detector_training.fit.harmless import harmless_notes
from stream_detector_training.fit.recipe import SETTLING
from stream_detector_training.fit.risk import experts_for
from stream_detector_training.known_machines import known_machines
from stream_detector_training.measures.causes import event_causes, given_causes
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.progress import Progress, quietly
from stream_detector_training.validate.calibration import calibrate, check_aim
from stream_detector_training.validate.causes import with_causes
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.selection import check_choice, select
from stream_detector_training.validate.split import split
from stream_detector_training.validate.validation import cross_fit

_WAYS = {
    "forward": "The threshold and the verdict come from later rows, each scored by a model that saw only its past.",
    "machines": "The threshold and the verdict come from machines that were held out whole, as the history has no "
    "calendar to go forward in. They cannot show how the fleet changes over time.",
    "random": "The threshold and the verdict come from records that were held out at random.",
}


def train(data: Source | Sequence[Source], **options: Any) -> Bundle:
    """Train on pandas or polars frames, or on files. The options are the command's, as keywords.

    `model = train(frame, time="time", label="failed", horizon="30m")`, then `model.save(path)`.
    What the command would print is in `model.manifest.training`, under "notes" and "verdict".
    """
    groups = (Columns, FileFormat, EventLog, Period, Training, Autoencoder, Alerting)
    known = [key for group in groups for key in keys(group).values()]
    for name in options.keys() - set(known):
        raise UserError(f"train has no option {quoted(name)}.{closest(name, known)}")
    settings: list[Any] = [
        validated(group, {key: options[key] for key in keys(group).values() if options.get(key) is not None})
        for group in groups
    ]
    columns, file_format, log, period, *rest = settings
    sources: Any = data if isinstance(data, list | tuple) else [data]
    from stream_detector_training.members import train_bundle  # which calls `train_on`

    return train_bundle(read_history(sources, columns, file_format, log.events, period), *rest)


def train_on(
    history: History, training: Training, autoencoder: Autoencoder, alerting: Alerting,
    progress: Progress = quietly, say: Callable[[str], None] = lambda _: None, review: UInt8 | None = None,
) -> Model:  # fmt: skip
    """`say` gets each note for the user as soon as it is known. `review` has CLEARED, DOUBTFUL or 0 for each row."""
    schema, labelled, notes = history.schema, history.rows.label is not None, list[str]()

    def note(*lines: str) -> None:
        for line in lines:
            notes.append(line)
            say(line)

    # 1. Admit and label the rows, and decide which to hold out.
    check_aim(alerting, labelled, schema.time_kind == "date")
    prepared = prepare(history, training, review)
    sample = prepared.sample
    note(*prepared.notes, *(label_leaks if labelled else forgotten_labels)(sample, schema.sensors))
    timeline = timeline_of(sample.rows, prepared.horizon, sample.records)
    folds = split(sample, timeline, schema.time_kind, prepared.horizon, training.seed)
    learns = folds.learns and training.score in ("auto", "risk")
    check_choice(training.score, learns, sample.records)
    plan = _plan(history, training, autoencoder, prepared, len(timeline.events) * learns, progress)
    with threadpool_limits(1):  # sums in another order would give another model on another machine
        # 2. Fit the model that will serve, on all rows.
        fitted = fit(sample, plan, progress)
        note(*describe(fitted.model), *_step_notes(fitted, prepared), *harmless_notes(fitted.model))
        # 3. Score the held-out rows with models that never saw them, and choose the score there.
        steps = [row for row, _ in fitted.scaled.steps]
        found = cross_fit(
            sample, folds, plan, steps, progress, fitted.model if schema.columns.cause else None
        )
    wild = np.flatnonzero(sample.usable)[fitted.scaled.normal & ~fitted.scaled.tame & ~fitted.scaled.calm]
    # Wild rows must not set the threshold.
    found["distance"][wild] = found["lstm"][wild] = found["pca"][wild] = np.nan
    judged = timeline.within(found["held"])
    reviewed = judged.normal & (False if review is None else review[sample.rows["index"]] > 0)
    model, scores, reason = select(fitted, found, judged, reviewed, training.score, labelled)
    note(reason, _WAYS[folds.way])
    # 4. Store what was found, and set the threshold.
    model = known_machines(model, sample, fitted.state, prepared.names)
    facts = _facts(history, training) | {
        "notes": notes,
        "pca_sweep": fitted.pca.sweep,
        "held_out": folds.way,
        "independent_rows": round(fitted.independent),
        "fleet": prepared.fleet and prepared.fleet._asdict(),
    }
    if fitted.trained:
        facts |= {"loss": fitted.trained.loss, "autoencoder": autoencoder.model_dump(mode="json")}
    manifest = model.manifest.model_copy(update={"training": facts})
    held = HeldOut(manifest, sample.rows, scores.pop("score"), scores, found["held"].copy(), reviewed)
    model = calibrate(
        Model(manifest, {**model.arrays, **held.to_arrays(), **remember(schema, history.rows)}), alerting
    )
    if not schema.columns.cause:
        return model
    # 5. Learn what each cause looked like where the model warned of it.
    numbers = sample.rows["index"]
    streams = history.rows.stream_column().gather(numbers)
    causes = event_causes(given_causes(history.rows), timeline, sample.rows["label"], streams, numbers)
    model, said = with_causes(model, causes, found["signal"])
    note(said)
    return model.but(training=model.manifest.training | {"notes": notes})


def _plan(
    history: History,
    training: Training,
    autoencoder: Autoencoder,
    prepared: Prepared,
    events: int,
    progress: Progress,
) -> Plan:
    """Streams that end soon after they settle would never be judged, so they share the history's reference.

    `events` are those to learn from, if any.
    """
    columns, trainer, settles = history.schema.columns, None, training.reference == "stream"
    lengths = np.unique(prepared.sample.rows["slot"], return_counts=True)[1]
    if training.reference == "auto" and (
        columns.stream or columns.reset_on or history.rows.repairs is not None
    ):
        settles = bool(2 * lengths[lengths > 2 * SETTLING].sum() > lengths.sum())
    if not columns.records:
        progress("Starting TensorFlow", 0, 1)
        from stream_detector_training.fit.network.autoencoder import Trainer

        trainer = Trainer(autoencoder, prepared.lookback, training.seed)
    experts = experts_for(columns.records, events, len(lengths) * settles) if events else ()
    return Plan(
        history.schema, prepared.timing, prepared.horizon, prepared.lookback,
        training.kinds, settles, training.components, training.seed, experts, trainer,
    )  # fmt: skip


def _step_notes(fitted: Fit, prepared: Prepared) -> list[str]:
    schema, steps = fitted.model.schema, fitted.scaled.steps
    if not steps:
        return []
    row, sensors = steps[0]
    when, slot = (int(prepared.sample.rows[name][row]) for name in ("time", "slot"))
    where = f" of {quoted(str(prepared.names[slot]))}" if schema.columns.stream else ""
    others = f" So it is after {counted(len(steps) - 1, 'other such step')}." if len(steps) > 1 else ""
    return [
        f"{listed([schema.sensors[at] for at in sensors])}{where} stepped to a new level at "
        f"{shown_time(when, schema.time_kind)} and stayed there, so normal is the level after that step.{others} "
        "If it is a fault, train on the rows before it with --until."
    ]


def _facts(history: History, training: Training) -> dict[str, Any]:
    facts = {"rows": len(history.rows), "settings": training.model_dump(mode="json")}
    times = history.rows.time[history.rows.time != NO_TIME]
    if history.schema.time_kind != "date" or not len(times):
        return facts
    first, last = np.quantile(times, [0.01, 0.99])  # a stray date is neither the start nor the end
    times = times[(times >= 2 * first - last) & (times <= 2 * last - first)]
    return facts | {"history_start": int(times.min()) / TICKS, "history_end": int(times.max()) / TICKS}
