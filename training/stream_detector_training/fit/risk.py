"""Fitting the label-trained score with scikit-learn, and storing it as plain arrays."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.model.score.levels import GAP, JUMP, LEVEL, NOW, ROUGHNESS, SHIFT, START, WEAR, Levels
from stream_detector.model.score.trees import DEPTH, LEAVES
from stream_detector_training.data.sample import Scaled
from stream_detector_training.fit.normal import Fitted, whitening

LEARNERS = {
    "linear": ("linear",),
    "trees": ("trees",),
    "linear and trees": ("linear", "trees"),
    "cautious trees": ("cautious",),
}
"""Each candidate for the risk is the mean log odds of its learners."""

SIGNALS = {
    "linear": (WEAR, LEVEL),
    "trees": (NOW, WEAR, SHIFT, ROUGHNESS, LEVEL),
    "cautious": (
        SHIFT,
        ROUGHNESS,
        JUMP,
    ),  # no levels: when warnings are faint, trees learn their drift instead
}

_BOOSTING = {
    "trees": {"learning_rate": 0.1, "max_features": 0.2, "l2_regularization": 10, "max_bins": 255},
    "cautious": {"learning_rate": 0.02, "max_features": 0.05, "l2_regularization": 20, "max_bins": 32},
}
_TREES = 150
_VALUES = 1_500_000  # rows times signals that a learner sees
_FEWEST_RUNS = 10  # with fewer, the age is only a row counter
_FEWEST_STARTS = 30  # with fewer, a level beside its wear only names the machine


class Learnt(NamedTuple):
    """Log odds = bias + weights . signals + the leaves that the signals reach."""

    bias: float
    weights: Float64  # (signals,)
    column: Int64  # (trees, LEAVES)
    cut: Float64
    leaf: Float64


def fit_risks(
    scaled: Scaled,
    signals: Float32,
    levels: Levels | None,
    far: float,
    names: Collection[str],
    seed: int,
) -> dict[str, Fitted]:
    """The arrays of each candidate in `names`. Normal rows are thinned, and the odds corrected for it."""
    rng, columns = np.random.default_rng(seed), _columns(scaled, signals.shape[1], levels)
    room = max(_VALUES // len(columns["trees"]), 2000)
    positive = rng.permutation(np.flatnonzero(scaled.positive))[: room // 2]
    normal = rng.permutation(np.flatnonzero(scaled.normal))[: room - len(positive)]
    thinning = np.log(len(normal) / scaled.normal.sum() * scaled.positive.sum() / len(positive))
    at = np.concatenate([positive, normal])
    reach = np.quantile(signals[at], [0, 1], axis=0)
    rows, target = signals[at].astype(np.float64), scaled.positive[at]
    learnt = {
        learner: _fit_trees(rows, columns[learner], target, _BOOSTING[learner], seed)
        if learner in _BOOSTING
        else _fit_linear(rows, columns[learner], target)
        for learner in {learner for name in names for learner in LEARNERS[name]}
    }
    return {name: _arrays([learnt[part] for part in LEARNERS[name]], reach, thinning, far) for name in names}


def _columns(scaled: Scaled, width: int, levels: Levels | None) -> dict[str, Int64]:
    every = np.arange(width)
    if not levels:
        return dict.fromkeys(SIGNALS, every)
    age = every[-1:] if (scaled.flags & GAP > 0).sum() >= _FEWEST_RUNS else every[:0]
    blocks = every[:-1].reshape(-1, scaled.rows.shape[1])
    many = levels.settles and (scaled.flags & START > 0).sum() >= _FEWEST_STARTS
    usable = {learner: [s for s in signals if many or s != LEVEL] for learner, signals in SIGNALS.items()}
    return {learner: np.append(blocks[signals], age) for learner, signals in usable.items()}


def _fit_linear(rows: Float64, columns: Int64, target: Bool) -> Learnt:
    """On whitened signals, so that wear shows even where the load moves the sensors far more."""
    centre = rows[:, columns].mean(axis=0)
    centred = rows[:, columns] - centre
    whiten = whitening(centred.T @ centred / len(rows), 1e-5, 1e-4)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        fitted = LogisticRegression(C=0.1).fit(centred @ whiten, target)
    weights, no_trees = np.zeros(rows.shape[1]), np.zeros((0, LEAVES))
    weights[columns] = whiten @ fitted.coef_[0]
    bias = fitted.intercept_[0] - centre @ weights[columns]
    return Learnt(bias, weights, no_trees.astype(np.int64), no_trees, no_trees)


def _fit_trees(
    rows: Float64, columns: Int64, target: Bool, options: Mapping[str, float], seed: int
) -> Learnt:
    boosted = HistGradientBoostingClassifier(
        max_iter=_TREES,
        max_depth=DEPTH,
        max_leaf_nodes=None,
        early_stopping=False,
        random_state=seed,
        **options,
    )
    return export_trees(boosted.fit(rows[:, columns], target), columns, rows.shape[1])


def export_trees(boosted: Any, columns: Int64, width: int) -> Learnt:
    """Complete each tree: below a leaf, both children are that leaf. scikit-learn has no public view of the nodes."""
    column, cut, leaf = np.zeros((3, len(boosted._predictors), LEAVES))
    for tree, (predictor,) in enumerate(boosted._predictors):
        nodes, level = predictor.nodes, np.zeros(1, np.int64)
        for depth in range(DEPTH):
            here, places = nodes[level], slice(2**depth, 2 ** (depth + 1))
            column[tree, places], cut[tree, places] = columns[here["feature_idx"]], here["num_threshold"]
            level = np.where(here["is_leaf"], level, [here["left"], here["right"]]).T.ravel()
        leaf[tree] = nodes["value"][level]
    return Learnt(boosted._baseline_prediction.item(), np.zeros(width), column.astype(np.int64), cut, leaf)


def _arrays(parts: list[Learnt], reach: Float64, thinning: float, far: float) -> Fitted:
    bias = np.mean([part.bias for part in parts]) + thinning
    cut = np.vstack([part.cut for part in parts])
    rounded = cut.astype(np.float32)
    return {
        "risk/linear": np.vstack([np.mean([part.weights for part in parts], axis=0), reach]).astype(
            np.float32
        ),
        "risk/bias_and_far": np.array([bias, far], np.float32),
        "risk/column": np.vstack([part.column for part in parts]).astype(np.uint16),
        "risk/cut": np.where(
            rounded > cut, np.nextafter(rounded, np.float32(-np.inf)), rounded
        ),  # the same split
        "risk/leaf": (np.vstack([part.leaf for part in parts]) / len(parts)).astype(np.float32),
    }
