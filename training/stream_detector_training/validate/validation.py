"""Scores for held-out rows, from models that never saw them."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.scorer import Scorer
from stream_detector.model.model import Model
from stream_detector_training.data.sample import Sample, TooFewRows, empty_state
from stream_detector_training.fit.fitting import Fit, Plan, fit
from stream_detector_training.fit.recipe import SETTLING
from stream_detector_training.measures.timeline import NEAR, timeline_of
from stream_detector_training.progress import Progress
from stream_detector_training.validate.causes import signal_for_causes
from stream_detector_training.validate.split import FOLDS, Split, warmed

FOUND: Final = np.dtype(
    [("held", "?"), ("fold", "u1"), ("distance", "f4"), ("odds", "f8", (2,)), ("lstm", "f4"), ("pca", "f4")]
)
"""What a row got. `odds` are each expert's log odds. NaN stands for none."""

_FEWEST_NORMAL = 20


def cross_fit(
    sample: Sample,
    split: Split,
    plan: Plan,
    steps: Sequence[int],
    progress: Progress,
    final: Model | None = None,
) -> Table:
    """FOUND for every row. Each fold fits a whole model afresh, from the kinds of its columns to its risk.

    `steps` are the rows at which a stream steps to a new level for good. What follows one is normal only to a model
    that has found it, so it is not held out from any other.

    With the `final` model, each row also gets a `signal`: the block that causes are told by, on that model's scale.
    """
    found, slots = _nothing(len(sample.rows), final), sample.rows["slot"]
    # A stream that settled on a fault would be far from its reference for as long as it is healthy.
    lead = NEAR * (plan.horizon or 0) + SETTLING * plan.timing.interval
    building_up = (
        timeline_of(sample.rows, plan.horizon, sample.records).before_events(lead) | sample.rows["label"]
    )
    for done, fold in enumerate(split.folds):
        progress("Scoring held-out rows", done, len(split.folds))
        if (fold.fit & sample.normal & sample.usable).sum() < _FEWEST_NORMAL:
            continue
        fitted, held = fit(sample.only(fold.fit), plan, effort=1 / FOLDS), fold.held.copy()
        known = np.flatnonzero(fold.fit)[[row for row, _ in fitted.scaled.steps]]
        for row in (row for row in steps if not (abs(known - row) < SETTLING).any()):
            held[row:] &= slots[row:] != slots[row]
        needed = warmed(sample, held, building_up)
        for row in known.tolist():  # a stream must not settle on the level before its step
            needed[:row] &= slots[:row] != slots[row]
        found[held] = score(fitted, sample.only(needed), final)[held[needed]]
        found["fold"][held] = done
    if not (found["held"] & sample.normal & sample.usable).any():
        raise TooFewRows(
            "The history has too few normal rows to hold some out, as they lie in one short stretch or in very "
            "short streams; give a longer history, or --records if the rows have no order."
        )
    return found


def score(fitted: Fit, sample: Sample, final: Model | None = None) -> Table:
    """FOUND for every row, by the code that serves, from empty state."""
    scorer, rows, found, done = Scorer(fitted.model), sample.numbered(), _nothing(len(sample.rows), final), 0
    found["held"], risks = True, [expert.risk() for expert in fitted.experts]
    for chunk in scorer.score(rows, sample.values, empty_state(scorer.layout, rows), names=()):
        at, decided, done = done + chunk.windows.scored, chunk.decided, done + len(chunk.rows)
        found["distance"][at], found["pca"][at] = decided.distance, decided.pca_error
        found["lstm"][at] = chunk.scaled.lstm_error
        if final:
            found["signal"][at] = _signal(fitted.model, final, decided.signals)
        for expert, risk in enumerate(risks):
            found["odds"][at, expert] = risk.odds(decided.signals)
    return found


def _signal(model: Model, final: Model, signals: Float32) -> Float32:
    """A channel that the two models do not share is zero. Only a record's row counts from the scaler's centre."""
    (source, target), factor, offset = final.channels.shared_with(model.channels)
    own = np.zeros((len(signals), len(model.channels.keys)), np.float32)
    own[:, model.channels.watched] = model.decision.features.block(signals, signal_for_causes(final))
    shared = np.zeros((len(signals), len(final.channels.keys)), np.float32)
    shared[:, target] = own[:, source] * factor + offset * final.schema.columns.records
    return shared[:, final.channels.watched]


def _nothing(count: int, final: Model | None) -> Table:
    signal = "signal", "f4", (len(final.channels.watched) if final else 0,)
    return np.full(count, np.array((False, 0, np.nan, np.nan, np.nan, np.nan, 0), [*FOUND.descr, signal]))
