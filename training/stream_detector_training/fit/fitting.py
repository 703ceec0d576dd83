"""Fitting everything but the network on one set of rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.file.sensors import Sensors
from stream_detector.model.score.decision import Decision, DecisionSpec
from stream_detector_training.data.sample import Sample, Scaled, thinned
from stream_detector_training.fit.normal import (
    Fitted,
    calm,
    fit_levels,
    fit_record_distance,
    fit_stream_distance,
    signals_of,
)
from stream_detector_training.fit.pca import FittedPca, fit_pca
from stream_detector_training.fit.risk import LEARNERS, fit_risks
from stream_detector_training.fit.scaler import fit_scaler

_PCA_ROWS = 20_000
_FAR_RECORD = 3  # times the distance of the furthest normal record


class Plan(NamedTuple):
    """What stays the same from one fit to the next."""

    reference: Literal["history", "stream", "none"]
    lookback: int
    components: int | None
    seed: int


@dataclass(frozen=True)
class Fit:
    """The candidates for the score: "distance", "pca", "lstm", and those of LEARNERS that were asked for."""

    plan: Plan
    sensors: Sensors
    pca: FittedPca
    shared: Fitted
    risks: dict[str, Fitted]

    def part(self, candidate: str, lstm_edge: float | None = None) -> tuple[DecisionSpec, Fitted]:
        """The decision's part of a model in which this candidate decides."""
        risk = self.risks.get(candidate, {})
        spec = DecisionSpec(
            score="risk" if risk else candidate,
            reference=self.plan.reference,
            components=self.pca.chosen,
            trees=len(risk.get("risk/leaf", ())),
            lstm_edge=lstm_edge if candidate == "distance" else None,
        )
        return spec, self.shared | risk

    def score(self, candidate: str, scaled: Scaled, errors: Float32 | None = None) -> Float32:
        """By the code that serves, from empty state. `errors` are LSTM errors that count, over their edge."""
        decision = Decision(*self.part(candidate, lstm_edge=1), scaled.rows.shape[1])
        rows, state = scaled.rows, scaled.state(decision.state_width)
        errors = np.full(len(rows), np.nan, np.float32) if errors is None else errors
        return decision.decide(
            rows, scaled.windows.faulty, errors, rows, scaled.slots, scaled.flags, state
        ).score


def fit(sample: Sample, plan: Plan, candidates: Collection[str]) -> Fit:
    sensors = fit_scaler(sample)
    scaled = sample.scaled(sensors, plan.lookback)
    if plan.reference == "none":
        levels, signals, shared, far = None, scaled.rows, fit_record_distance(scaled), 0.0
    else:
        levels = fit_levels(scaled, plan.reference == "stream")
        signals = signals_of(scaled, levels)
        shared, far = fit_stream_distance(scaled, signals, levels)
        shared |= levels.habits.to_arrays()
    pca = _fit_pca(scaled, plan.components)
    fitted = Fit(plan, sensors, pca, shared | {"pca/dropped": pca.dropped}, risks={})
    if not (learners := [name for name in candidates if name in LEARNERS]):
        return fitted
    if not levels:
        far = _FAR_RECORD * max(fitted.score("distance", scaled)[calm(scaled)].max(), 1)
    return replace(fitted, risks=fit_risks(scaled, signals, levels, far, learners, plan.seed))


def _fit_pca(scaled: Scaled, components: int | None) -> FittedPca:
    normal, positive = (thinned(np.flatnonzero(rows), _PCA_ROWS) for rows in (calm(scaled), scaled.positive))
    both = np.concatenate([normal, positive])
    labelled = (scaled.rows[both], scaled.positive[both]) if len(positive) else None
    return fit_pca(scaled.rows[normal], labelled, components)
