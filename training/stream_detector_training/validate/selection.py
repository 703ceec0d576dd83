"""Which score decides: chosen on held-out rows only."""

from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.errors import UserError
from stream_detector_training.data.preparing import Prepared
from stream_detector_training.data.sample import TooFewRows
from stream_detector_training.fit.fitting import Plan
from stream_detector_training.fit.normal import EDGE
from stream_detector_training.fit.risk import LEARNERS
from stream_detector_training.measures.intervals import ranking_intervals
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.timeline import Timeline, timeline_of
from stream_detector_training.progress import Progress
from stream_detector_training.validate.held_out import RIVALS
from stream_detector_training.validate.split import FOLDS, Split
from stream_detector_training.validate.validation import FEWEST_EVENTS, can_learn, cross_fit, cross_fit_errors

if TYPE_CHECKING:
    from stream_detector_training.fit.autoencoder import Trainer

_CLEAR_GAIN = 0.01
_SHARP = (
    0.1  # an edge under this share of the variance means that the network has learnt how the machine moves
)
_STEADY = 2  # times its edge: the most that the error of a held-out stretch may typically reach
_NAMES = {"distance": "the distance from normal", "lstm": "the LSTM error", "pca": "the PCA error"} | {
    name: f"a risk learnt from the labels ({name})" for name in LEARNERS
}


class Selected(NamedTuple):
    name: str  # one of `Fit`'s candidates
    scores: dict[str, Float32]  # every candidate's, held out
    lstm_edge: float | None  # set if the LSTM error adds to the distance
    reason: str


def select(
    prepared: Prepared, plan: Plan, wanted: str, trainer: "Trainer | None", edge: float, progress: Progress
) -> Selected:
    """`edge` is that of the network that will serve."""
    sample, labelled = prepared.sample, bool(prepared.sample.positive.any())
    timeline = timeline_of(sample.rows, prepared.horizon, sample.records)
    margin = plan.lookback + (prepared.horizon or 0) // prepared.timing.interval
    split = Split.of(sample, timeline, margin, plan.seed)
    learns = wanted in ("auto", "risk") and can_learn(sample, timeline, split)
    _check(wanted, learns, sample.records)
    scores, counted = {}, None
    if trainer and (labelled or wanted == "lstm" or edge < _SHARP):
        with (
            nullcontext() if wanted == "lstm" else suppress(TooFewRows)
        ):  # half of a short history may not do
            scores["lstm"], edges = cross_fit_errors(sample, split, trainer, plan.lookback, progress)
            if edge < _SHARP and np.nanquantile((scores["lstm"] / edges)[sample.normal], EDGE) < _STEADY:
                counted = scores["lstm"] / edges
    candidates = ["distance", *["pca"] * (labelled or wanted == "pca"), *(LEARNERS if learns else ())]
    scores |= cross_fit(sample, split, plan, candidates, progress, counted)
    if wanted == "risk":
        name, why = max(LEARNERS, key=lambda name: _merit(scores[name], timeline, split)), "as asked"
    elif wanted != "auto":
        name, why = wanted, "as asked"
    elif learns:
        name, why = _best(scores, timeline, split)
    elif labelled:
        name, why = (
            "distance",
            f"as there are too few events to learn from ({FEWEST_EVENTS}, spread over time)",
        )
    else:
        name, why = "distance", "which needs no labels"
    reason = f"The score is {_NAMES[name]}, {why}."
    if counted is None or name != "distance":
        return Selected(name, scores, None, reason)
    return Selected(
        name, scores, edge, f"{reason} The LSTM error adds to it, as it is small on held-out rows."
    )


def _check(wanted: str, learns: bool, records: bool) -> None:
    if wanted == "risk" and not learns:
        raise UserError(
            f"The history has too few events for --score risk, which needs {FEWEST_EVENTS} or more spread over it; "
            "leave out --score."
        )
    if wanted == "lstm" and records:
        raise UserError("Records have no windows, so no LSTM error; leave out --score or --records.")


def _merit(score: Float32, timeline: Timeline, split: Split) -> float:
    """Average precision tells good scores apart; ROC AUC is steadier when all are weak.

    Folds are judged apart, since their models differ in what score they call normal.
    """
    folds = (timeline.judged & (split.fold == fold) for fold in range(FOLDS))
    curves = [Curve.of(score[rows], timeline.positive[rows]) for rows in folds]
    mixed = [curve for curve in curves if curve.true[-1:].any() and curve.false[-1:].any()]
    weights = np.array([curve.true[-1] for curve in mixed])
    return float(
        weights @ [curve.average_precision + curve.roc_auc for curve in mixed] / max(weights.sum(), 1)
    )


def _best(scores: dict[str, Float32], timeline: Timeline, split: Split) -> tuple[str, str]:
    """A risk if it beats the distance and chance, and why. A raw error is never chosen unasked."""
    merits = {name: _merit(score, timeline, split) for name, score in scores.items()}
    name, why = max(LEARNERS, key=merits.__getitem__), "which beat the distance from normal on held-out rows"
    beats_chance = ranking_intervals(timeline, scores[name], 0).roc_auc.low > 0.5
    if not beats_chance or merits[name] < merits["distance"] + _CLEAR_GAIN:
        name, why = "distance", "as no risk learnt from the labels did clearly better on held-out rows"
    rival = max(merits.keys() & RIVALS, key=lambda other: (merits[other], other))
    if merits[rival] > merits[name]:
        why += f"; {_NAMES[rival]} did better (--score {rival}), but allows for neither offsets nor drift"
    return name, why
