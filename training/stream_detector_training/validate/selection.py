"""Which score decides: chosen on held-out rows only."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, UInt8
from stream_detector.engine.rows import Table
from stream_detector.errors import UserError
from stream_detector.model.file.container import Arrays
from stream_detector.model.model import Model
from stream_detector.model.score.risk import RiskSpec, chance
from stream_detector_training.fit.fitting import Fit
from stream_detector_training.fit.risk import blend
from stream_detector_training.measures.intervals import ranking_intervals
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.validate.backstop import fit_backstop, held_in_serving
from stream_detector_training.validate.held_out import LEARNT, RIVALS, capped
from stream_detector_training.validate.split import FEWEST_EVENTS, FOLDS

Name = Literal["distance", "risk", "lstm", "pca"]

_NOISE = 0.1  # in the difference between two merits, as one event shows it
_NAMES = {
    "distance": "the distance from normal",
    "risk": "a risk learnt from the labels",
    "lstm": "the LSTM error",
    "pca": "the PCA error",
}


class Selected(NamedTuple):
    model: Model
    scores: dict[str, Float32]  # held out: "score", and what `HeldOut` keeps beside it
    reason: str


def check_choice(asked: str, learns: bool, records: bool) -> None:
    if asked == "risk" and not learns:
        raise UserError(
            f"The history has too few events for --score risk, which needs {FEWEST_EVENTS} or more spread over it; "
            "leave out --score."
        )
    if asked == "lstm" and records:
        raise UserError("Records have no windows, so no LSTM error; leave out --score or --records.")


def select(
    fitted: Fit, found: Table, timeline: Timeline, reviewed: Bool, asked: Name | Literal["auto"], labelled: bool
) -> Selected:  # fmt: skip
    """`found` has what the held-out rows of `timeline` got. A risk reads the distance too, so it decides unless the
    distance alone is clearly better. A raw error is never chosen unasked. The `reviewed` rows are capped for every
    choice and fit, but not in the scores that are returned.
    """
    model, scores = fitted.model, {name: found[name].copy() for name in ("distance", "lstm", "pca")}
    rivals = {name: scores[name] for name in RIVALS if labelled and not np.isnan(scores[name]).all()}
    scored = timeline.normal & ~np.isnan(scores["distance"])
    calmed = partial(capped, normal=scored, reviewed=reviewed)

    def beats(one: str, other: str) -> bool:
        return _is_clearly_better(calmed(scores[one]), calmed(scores[other]), timeline)

    name: Name = "distance"
    why = (
        f"as there are too few events to learn from ({FEWEST_EVENTS}, spread over time)"
        if labelled
        else "which needs no labels"
    )
    if fitted.experts:
        of_each = found["odds"][:, : len(fitted.experts)]
        calm = np.column_stack(list(map(calmed, of_each.T))).astype(np.float64)
        shares = _shares(calm, found["fold"], timeline) if len(fitted.experts) > 1 else [1.0]
        (risk, arrays), odds = blend(fitted.experts, shares).stored(), of_each @ shares
        learnt = _chance(risk, odds, found["distance"])
        backstop = fit_backstop(timeline, found["held"], calm @ shares, calmed(scores["distance"]))
        risk = risk.model_copy(update={"backstop": backstop})
        scores["risk"] = _chance(risk, odds, held_in_serving(risk.backstop, found["distance"], timeline))
        name, why = "risk", "with the distance from normal as a backstop for faults that they lack"
        if beats("distance", "risk"):
            name = "distance"
            why = "which did clearly better on held-out rows than a risk learnt from the labels"
    if asked != "auto":
        name, why = asked, "as asked"
    for rival in (rival for rival in rivals if asked == "auto" and beats(rival, name)):
        why += f"; {_NAMES[rival]} did better (--score {rival}), but allows for neither offsets nor drift"
    if name == "lstm":  # as in serving
        scores[name] = np.where(
            np.isnan(scores[name]), scores["pca"] / np.float32(len(model.channels.watched)), scores[name]
        )
    kept, reason = {"score": scores[name]} | rivals, f"The score is {_NAMES[name]}, {why}."
    if name == "risk":
        return Selected(_with(model, {"score": name, "risk": risk}, arrays), kept | {LEARNT: learnt}, reason)
    features = model.manifest.decision.features.model_copy(update={"whitened": (), "errors": False})
    return Selected(_with(model, {"score": name, "features": features}, {}), kept, reason)


def _shares(odds: Float64, fold: UInt8, timeline: Timeline) -> list[float]:
    """Of the two experts. Each blend has a say by how well it did, and the fewer the events, the less that tells."""
    blends = np.linspace(0, 1, 5)
    merits = np.array([_merit(odds @ [1 - share, share], fold, timeline) for share in blends])
    say = np.exp((merits - merits.max()) * np.sqrt(len(timeline.events)) / _NOISE)
    share = round(float(say @ blends / say.sum()), 1)
    return [1 - share, share]


def _merit(odds: Float64, fold: UInt8, timeline: Timeline) -> float:
    """Average precision tells good scores apart; ROC AUC is steadier when all are weak.

    Folds are judged apart, since their models differ in what score they call normal.
    """
    curves = [
        Curve.of(odds[rows], timeline.positive[rows])
        for rows in (timeline.judged & (fold == at) for at in range(FOLDS))
    ]
    mixed = [curve for curve in curves if curve.true[-1:].any() and curve.false[-1:].any()]
    weights = np.array([curve.true[-1] for curve in mixed])
    return float(
        weights @ [curve.average_precision + curve.roc_auc for curve in mixed] / max(weights.sum(), 1)
    )


def _chance(risk: RiskSpec, odds: Float64, distance: Float32) -> Float32:
    return np.where(np.isnan(distance), distance, chance(risk, odds, np.ascontiguousarray(distance)))


def _is_clearly_better(score: Float32, other: Float32, timeline: Timeline) -> bool:
    """Whether both its average precision and its ROC AUC lie above the other's 95% intervals."""
    curve = Curve.of(score[timeline.judged], timeline.positive[timeline.judged])
    theirs = ranking_intervals(timeline, other, 0)
    return curve.average_precision > theirs.average_precision.high and curve.roc_auc > theirs.roc_auc.high


def _with(model: Model, changes: dict[str, Any], arrays: Arrays) -> Model:
    decision = model.manifest.decision.model_copy(update=changes)
    return model.but(arrays, decision=decision)
