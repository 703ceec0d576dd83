"""From a history to a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from stream_detector.errors import UserError, closest, quoted
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.files.tables.sources import Source
from stream_detector.inputs.infer.history import History, read_history
from stream_detector.model.model import Manifest, Model, Policy
from stream_detector.model.score.levels import SETTLING
from stream_detector.settings.base import TICKS
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import EventLog, FileFormat, Period
from stream_detector.settings.sources import keys, validated
from stream_detector.settings.training import Alerting, Autoencoder, Training
from stream_detector_training.data.label_leaks import forgotten_labels, label_leaks
from stream_detector_training.data.preparing import Prepared, prepare
from stream_detector_training.data.sample import Sample, Scaled
from stream_detector_training.evaluation.seen import remember
from stream_detector_training.fit.fitting import Plan, fit
from stream_detector_training.fit.normal import calm
from stream_detector_training.fit.scaler import fit_scaler, with_fault_limits
from stream_detector_training.progress import Progress, quietly
from stream_detector_training.validate.calibration import calibrate, check_aim
from stream_detector_training.validate.held_out import RIVALS, HeldOut
from stream_detector_training.validate.selection import Selected, select

_UNSET = Policy(threshold=0, release=0, debounce=1, clear=1, cooldown=0)


def train(data: Source | Sequence[Source], **options: Any) -> Model:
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
    return train_on(read_history(sources, columns, file_format, log.events, period), *rest)


def train_on(
    history: History, training: Training, autoencoder: Autoencoder, alerting: Alerting,
    progress: Progress = quietly, say: Callable[[str], None] = lambda _: None,
) -> Model:  # fmt: skip
    """`say` gets each note for the user as soon as it is known."""
    schema = history.schema
    check_aim(alerting, history.rows.label is not None, schema.time_kind == "date")
    prepared = prepare(history, training)
    sample, check = prepared.sample, forgotten_labels if history.rows.label is None else label_leaks
    notes = prepared.notes + check(sample, schema.sensors)
    for note in notes:
        say(note)
    plan, sensors = _plan(schema.columns, training, prepared), fit_scaler(sample)
    scaled, trainer, trained = sample.scaled(sensors, plan.lookback), None, None
    if not sample.records:
        progress("Starting TensorFlow", 0, 1)
        from stream_detector_training.fit.autoencoder import Trainer

        trainer = Trainer(autoencoder, plan.lookback, len(schema.sensors), plan.seed)
        trained = trainer.fit(scaled, progress)
    with threadpool_limits(1):  # sums in another order would give another model on another machine
        selected = select(prepared, plan, training.score, trainer, trained.edge if trained else 1, progress)
        say(selected.reason)
        fitted = fit(sample, plan, [selected.name])
    spec, arrays = fitted.part(selected.name, selected.lstm_edge)
    found = _facts(history, training) | {"notes": [*notes, selected.reason], "pca_sweep": fitted.pca.sweep}
    if trained:
        arrays |= trained.arrays
        found |= {"loss": trained.loss, "autoencoder": autoencoder.model_dump(mode="json")}
    manifest = Manifest(
        inputs=schema,
        timing=prepared.timing,
        lookback=plan.lookback,
        horizon=prepared.horizon,
        layers=trainer.layers if trainer else (),
        decision=spec,
        policy=_UNSET,
        training=found,
    )
    arrays |= _held_out(manifest, sample, scaled, selected).to_arrays()
    arrays |= with_fault_limits(sensors, sample).to_arrays() | dict(remember(schema, history.rows))
    return calibrate(Model(manifest, arrays), alerting)


def _plan(columns: Columns, training: Training, prepared: Prepared) -> Plan:
    """Streams that end soon after they settle would never be judged, so they share the history's reference."""
    reference = "none" if columns.records else training.reference
    if reference == "auto":
        lengths = np.unique(prepared.sample.rows["slot"], return_counts=True)[1]
        lasting = 2 * lengths[lengths > 2 * SETTLING].sum() > lengths.sum()
        reference = "stream" if (columns.stream or columns.reset_on) and lasting else "history"
    return Plan(reference, prepared.lookback, training.components, training.seed)


def _facts(history: History, training: Training) -> dict[str, Any]:
    facts = {"rows": len(history.rows), "settings": training.model_dump(mode="json")}
    times = history.rows.time[history.rows.time != NO_TIME]
    if history.schema.time_kind != "date" or not len(times):
        return facts
    first, last = np.quantile(times, [0.01, 0.99])  # a stray date far ahead is not the end
    return facts | {"history_end": int(times[times <= 2 * last - first].max()) / TICKS}


def _held_out(manifest: Manifest, sample: Sample, scaled: Scaled, selected: Selected) -> HeldOut:
    """Without the rows around wild values, which must not set the threshold."""
    score = selected.scores[selected.name].copy()
    score[scaled.windows.scored[scaled.normal & ~calm(scaled)]] = np.nan
    rivals = [name for name in RIVALS if name in selected.scores and sample.positive.any()]
    held = np.ones(len(score), np.bool_)
    return HeldOut(manifest, sample.rows, score, {name: selected.scores[name] for name in rivals}, held)
