"""Fitting the label-trained score with scikit-learn, and storing it as plain arrays.

There are two experts, each the mean log odds of a logistic regression and boosted trees. One sees only how the
sensors are changing, and is held back hard: when warnings are faint, a learner that sees levels learns their drift
instead. The other sees wear and levels. The risk is a blend of the two, in a proportion that held-out rows decide.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.model.score.features import CONTEXTS, ERRORS, NOW, Features
from stream_detector.model.score.risk import Backstop, Risk, RiskSpec
from stream_detector.model.score.trees import DEPTH, LEAVES
from stream_detector_training.fit.moments import Fitted, single_precision


class Expert(NamedTuple):
    signals: tuple[str, ...]  # beside ERRORS and CONTEXTS
    clipped: (
        float  # the share of normal rows at each end of a signal beyond which the regression looks no further
    )
    freedom: float  # the regression's C, on standardised signals
    boosting: dict[str, float]


CHANGES = Expert(
    ("shift", "shift jump", "roughness"), 0.01, 0.001,
    {"max_iter": 150, "max_depth": 3, "learning_rate": 0.04, "max_features": 0.05, "max_bins": 32},
)  # fmt: skip
LEVELS = Expert(
    ("whitened wear", "wear", "wear level"), 0, 0.1,
    {"max_iter": 100, "max_depth": DEPTH, "learning_rate": 0.1, "max_features": 0.2},
)  # fmt: skip

NO_BACKSTOP: Final = Backstop(log_distance=(1e3,), odds=(0,), slope=16)

_VALUES = 1_500_000  # rows times signals that a learner sees
_MANY = 20  # events, to learn levels from; and machines, or a level beside its wear only names the machine


class Learnt(NamedTuple):
    """Log odds = bias + weights . clip(signals, *reach) + the leaves that the signals reach."""

    bias: float
    weights: Float64  # (signals,)
    reach: Float64  # (2, signals), the same for every expert of one fit
    column: Int64  # (trees, LEAVES)
    cut: Float64
    leaf: Float64

    def stored(self) -> tuple[RiskSpec, Fitted]:
        rounded = self.cut.astype(np.float32)
        arrays: Fitted = {
            "risk/linear": np.vstack([self.weights, self.reach]),
            "risk/bias": np.array([self.bias], np.float64),
            "risk/column": self.column.astype(np.uint16),
            # Rounded down, a cut splits single-precision signals as it did.
            "risk/cut": np.where(rounded > self.cut, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            "risk/leaf": self.leaf,
        }
        return RiskSpec(trees=len(self.leaf), backstop=NO_BACKSTOP, soft=4), single_precision(arrays)

    def risk(self) -> Risk:
        return Risk(*self.stored(), len(self.weights))


def blend(parts: Sequence[Learnt], shares: Sequence[float]) -> Learnt:
    used = [(part, share) for part, share in zip(parts, shares, strict=True) if share]
    return Learnt(
        sum(part.bias * share for part, share in used),
        np.sum([part.weights * share for part, share in used], axis=0),
        parts[0].reach,
        np.vstack([part.column for part, _ in used]),
        np.vstack([part.cut for part, _ in used]),
        np.vstack([part.leaf * share for part, share in used]),
    )


def experts_for(records: bool, events: int, machines: int) -> tuple[Expert, ...]:
    """`machines` are those with a reference of their own."""
    if records:
        return (LEVELS._replace(signals=(NOW,)),)
    levels = LEVELS if machines >= _MANY else LEVELS._replace(signals=LEVELS.signals[:-1])
    return (CHANGES, levels) if events >= _MANY else (CHANGES,)


def fit_experts(
    experts: Sequence[Expert], features: Features, signals: Float32, normal: Bool, positive: Bool, seed: int
) -> list[Learnt]:
    """Normal rows are thinned, and the odds corrected for it."""
    columns = [
        np.r_[tuple(features.blocks[name].columns for name in (*expert.signals, ERRORS, CONTEXTS))]
        for expert in experts
    ]
    rng, room = np.random.default_rng(seed), max(_VALUES // max(map(len, columns)), 2000)
    positives = rng.permutation(np.flatnonzero(positive))[: room // 2]
    normals = rng.permutation(np.flatnonzero(normal))[: room - len(positives)]
    thinning = np.log(len(normals) / normal.sum() * positive.sum() / len(positives))
    rows, reach = signals[np.concatenate([positives, normals])], np.zeros((2, signals.shape[1]))
    target, learnt = np.arange(len(rows)) < len(positives), []
    for expert, own in reversed(
        list(zip(experts, columns, strict=True))
    ):  # the first decides a shared column's
        usual = np.quantile(rows[~target][:, own], [expert.clipped, 1 - expert.clipped], axis=0)
        warning = np.quantile(rows[target][:, own], [0.25, 0.75] if expert.clipped else [0, 1], axis=0)
        reach[:, own] = np.minimum(usual[0], warning[0]), np.maximum(usual[1], warning[1])
    for expert, own in zip(experts, columns, strict=True):
        seen = rows[:, own].astype(np.float64)
        boosted = HistGradientBoostingClassifier(
            l2_regularization=20,
            max_leaf_nodes=None,
            early_stopping=False,
            random_state=seed,
            **expert.boosting,
        )
        both = (
            _fit_linear(seen, own, target, reach, expert),
            export_trees(boosted.fit(seen, target), own, reach),
        )
        mean = blend(both, (0.5, 0.5))
        learnt.append(mean._replace(bias=mean.bias + thinning))
    return learnt


def _fit_linear(rows: Float64, columns: Int64, target: Bool, reach: Float64, expert: Expert) -> Learnt:
    clipped = rows.clip(*reach[:, columns])
    centre, scale = clipped.mean(axis=0), clipped.std(axis=0) + 1e-6
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        fitted = LogisticRegression(alpha=1 / expert.freedom).fit((clipped - centre) / scale, target)
    weights, no_trees = np.zeros(reach.shape[1]), np.zeros((0, LEAVES))
    weights[columns] = fitted.coef_[0] / scale
    return Learnt(
        fitted.intercept_[0] - centre @ weights[columns],
        weights,
        reach,
        no_trees.astype(np.int64),
        no_trees,
        no_trees,
    )


def export_trees(boosted: Any, columns: Int64, reach: Float64) -> Learnt:
    """scikit-learn has no public way to read these trees. A leaf above the last level is repeated below it."""
    column, cut, leaf = np.zeros((3, len(boosted._predictors), LEAVES))
    for tree, (predictor,) in enumerate(boosted._predictors):
        nodes, level = predictor.nodes, np.zeros(1, np.int64)
        for depth in range(DEPTH):
            here, places = nodes[level], slice(2**depth, 2 ** (depth + 1))
            column[tree, places], cut[tree, places] = columns[here["feature_idx"]], here["num_threshold"]
            level = np.where(here["is_leaf"], level, [here["left"], here["right"]]).T.ravel()
        leaf[tree] = nodes["value"][level]
    return Learnt(
        boosted._baseline_prediction.item(),
        np.zeros(reach.shape[1]),
        reach,
        column.astype(np.int64),
        cut,
        leaf,
    )
