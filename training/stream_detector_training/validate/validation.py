"""Scores for every row from models that never saw it."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from stream_detector.arrays import Bool, Float32
from stream_detector.engine.scoring.scorer import reconstruct
from stream_detector_training.data.sample import Sample, TooFewRows
from stream_detector_training.fit.fitting import Plan, fit
from stream_detector_training.fit.scaler import fit_scaler
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.progress import Progress
from stream_detector_training.validate.split import FOLDS, Split

if TYPE_CHECKING:
    from stream_detector_training.fit.autoencoder import Trainer

FEWEST_EVENTS = 5
"""To learn a risk from, or to prefer any other score to the distance."""

_FEWEST_NORMAL = 20


def can_learn(sample: Sample, timeline: Timeline, split: Split) -> bool:
    """Whether there are events enough, and every fold leaves some to learn from."""
    positive = sample.positive & sample.usable
    in_every_fold = all((positive & split.hold_out([fold])[0]).any() for fold in range(FOLDS))
    return in_every_fold and len(np.unique(timeline.target[positive])) >= FEWEST_EVENTS


def _training_part(sample: Sample, rows: Bool) -> Sample:
    if (rows & sample.normal & sample.usable).sum() < _FEWEST_NORMAL:
        raise TooFewRows(
            "The history has too few normal rows to hold some out, as they lie in one short stretch or in very "
            "short streams; give a longer history, or --records if the rows have no order."
        )
    return sample.only(rows)


def cross_fit(
    sample: Sample, split: Split, plan: Plan, candidates: Collection[str], progress: Progress,
    errors: Float32 | None = None,
) -> dict[str, Float32]:  # fmt: skip
    """Each candidate's score (n,) for every row; NaN for a row that gets none. `errors` are as for `Fit.score`."""
    scores = {name: np.full(len(sample.rows), np.nan, np.float32) for name in candidates}
    for fold in range(FOLDS):
        progress("Scoring held-out rows", fold, FOLDS)
        training, held = split.hold_out([fold])
        fitted, needed = fit(_training_part(sample, training), plan, candidates), split.warmed(held)
        scaled = sample.only(needed).scaled(fitted.sensors, plan.lookback)
        at = np.flatnonzero(needed)[scaled.windows.scored]
        known = None if errors is None else np.where(held[at], errors[at], np.float32(np.nan))
        for name, score in scores.items():
            score[at[held[at]]] = fitted.score(name, scaled, known)[held[at]]
    return scores


def cross_fit_errors(
    sample: Sample, split: Split, trainer: "Trainer", lookback: int, progress: Progress
) -> tuple[Float32, Float32]:
    """Each row's LSTM error (n,) from a scaler and a network fitted on the other half of the folds, and its edge."""
    (errors, edges), halves = np.full((2, len(sample.rows)), np.nan, np.float32), ([0, 2, 4], [1, 3])
    for done, folds in enumerate(halves):
        progress("Scoring held-out windows", done, len(halves))
        training, held = split.hold_out(folds)
        part = _training_part(sample, training)
        sensors = fit_scaler(part)
        trained = trainer.fit(part.scaled(sensors, lookback))
        windows = sample.scaled(sensors, lookback).windows
        wanted = held[windows.scored]
        errors[windows.scored[wanted]] = reconstruct(trained.network, windows).lstm_error[wanted]
        edges[held] = trained.edge
    return errors, edges
