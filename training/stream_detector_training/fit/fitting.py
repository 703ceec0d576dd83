"""Fitting one model, but for its threshold, on one set of rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.engine.scoring.scorer import scaled_rows
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing
from stream_detector.model.model import Level, Manifest, Model, Policy
from stream_detector.model.score.channels import Kind
from stream_detector.model.score.decision import Decision, DecisionSpec
from stream_detector.model.score.features import PCA_RESIDUAL, FeaturesSpec, ScaledRows
from stream_detector_training.data.limits import OFTEN
from stream_detector_training.data.sample import Sample, TooFewRows, thinned
from stream_detector_training.fit import recipe as recipes
from stream_detector_training.fit.channels import Scaled, fit_channels
from stream_detector_training.fit.curves import fit_relations
from stream_detector_training.fit.features import fit_habits
from stream_detector_training.fit.harmless import with_harmless
from stream_detector_training.fit.moments import Fitted, independent_rows
from stream_detector_training.fit.pca import FittedPca, fit_pca
from stream_detector_training.fit.risk import Expert, Learnt, fit_experts
from stream_detector_training.fit.views import fit_distance
from stream_detector_training.progress import Progress, quietly

if TYPE_CHECKING:
    from stream_detector_training.fit.network.autoencoder import Trained, Trainer

_UNSET = Policy(levels=[Level(threshold=0, release=0)], debounce=1, clear=1, cooldown=0)


class Plan(NamedTuple):
    """What stays the same from one fit to the next."""

    schema: Schema
    timing: Timing
    horizon: int | None
    lookback: int
    kinds: Mapping[str, Kind]
    settles: bool
    components: int | None
    seed: int
    experts: tuple[Expert, ...]  # none, to learn nothing from labels
    trainer: Trainer | None  # none for records


@dataclass(frozen=True)
class Fit:
    model: Model  # its score is the distance
    experts: list[Learnt]  # on its signals
    scaled: Scaled
    pca: FittedPca
    trained: Trained | None
    independent: float  # how many independent rows the normal ones are worth
    state: Float32  # each stream's, after its last row


def fit(sample: Sample, plan: Plan, progress: Progress = quietly, effort: float = 1) -> Fit:
    """`effort` is the share of its usual windows that the network trains on in an epoch."""
    # 1. Readings to scaled channels, less what their contexts explain.
    scaled, trained = fit_channels(sample, plan.schema, plan.timing, plan.lookback, plan.kinds), None
    # 2. The autoencoder and PCA.
    if plan.trainer:
        with suppress(*[TooFewRows] * (effort < 1)):  # a part of a short history does without a network
            trained = plan.trainer.fit(scaled, progress, effort)
    rows = scaled_rows(scaled.windowed, scaled.channels, trained.network if trained else None)
    pca = _fit_pca(rows.values, scaled, plan.components)
    # 3. The signals, and the distance in them.
    recipe, curves = _recipe(sample, plan, rows, scaled, trained)
    features = FeaturesSpec(
        reference=recipe.reference,
        signals=recipe.signals,
        components=pca.chosen,
        stand_in_rounds=OFTEN,
        pca_residual=any(view.signal == PCA_RESIDUAL for view in recipe.views),
    )
    habits = fit_habits(features, rows, scaled, {"pca/dropped": pca.dropped} | curves)
    distance, views, state = fit_distance(recipe, features, habits, rows, scaled)
    arrays = scaled.arrays | habits.arrays | views | (trained.arrays if trained else {})
    # 4. The risk's experts, which read the distance too.
    features = features.model_copy(
        update={"whitened": ("wear",) * (len(plan.experts) > 1), "errors": bool(plan.experts)}
    )
    spec, experts = DecisionSpec(score="distance", features=features, distance=distance), []
    if plan.experts:
        decision = Decision(spec, arrays, rows.values.shape[1], rows.contexts.shape[1])
        signals = decision.decide(rows, np.zeros_like(state)).signals
        experts = fit_experts(
            plan.experts, decision.features, signals, scaled.normal, scaled.positive, plan.seed
        )
    manifest = Manifest(
        inputs=plan.schema,
        timing=plan.timing,
        lookback=plan.lookback,
        horizon=plan.horizon,
        channels=scaled.channels.spec,
        layers=trained.layers if trained else (),
        decision=spec,
        policy=_UNSET,
    )
    independent = independent_rows(rows.values[scaled.calm], rows.slots[scaled.calm], habits.floor)
    model = with_harmless(Model(manifest, arrays), rows, scaled)
    return Fit(model, experts, scaled, pca, trained, independent, state)


def _fit_pca(values: Float32, scaled: Scaled, components: int | None) -> FittedPca:
    normal, positive = (thinned(np.flatnonzero(rows)) for rows in (scaled.calm, scaled.positive))
    both = np.concatenate([normal, positive])
    return fit_pca(
        values[normal], (values[both], scaled.positive[both]) if len(positive) else None, components
    )


def _recipe(
    sample: Sample, plan: Plan, rows: ScaledRows, scaled: Scaled, trained: Trained | None
) -> tuple[recipes.Recipe, Fitted]:
    """With the arrays of the curves between channels, if it has any."""
    if sample.records:
        return recipes.for_records(), {}
    curves = fit_relations(rows, scaled.calm, scaled.resolution)
    loss = min(trained.loss["validation"]) if trained else 1.0
    return recipes.for_streams(plan.settles, scaled.varied, len(curves.get("curves/knot", ())), loss), curves
