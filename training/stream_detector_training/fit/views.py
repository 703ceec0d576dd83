"""Fitting each view of the distance: what its signal looks like on normal rows."""

from typing import Final, NamedTuple

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans, kmeans_plusplus

from stream_detector.arrays import Float32, Float64
from stream_detector.model.score.distance import DistanceSpec, View, Whitening
from stream_detector.model.score.features import Features, FeaturesSpec, ScaledRows
from stream_detector_training.data.limits import CORE, EDGE, FLOOR, OFTEN, RARE
from stream_detector_training.data.sample import thinned
from stream_detector_training.fit.channels import Scaled
from stream_detector_training.fit.features import Habits, empty_signals
from stream_detector_training.fit.moments import (
    Fitted,
    drift_of,
    parts_of,
    second_moments,
    single_precision,
    whitening,
)
from stream_detector_training.fit.recipe import Recipe, ViewRecipe

_KNEE: Final = 16

_DRIFT_ROOM, _DRIFT_POWER = 100.0, 2.5  # a column's variance is taken 1 + room * drift^power times


class _Gauge(NamedTuple):
    """z = signals @ whiten + bias - the nearest of the states."""

    whiten: Float64
    bias: Float64
    states: Float64

    @classmethod
    def about(cls, centre: Float64, whiten: Float64) -> _Gauge:
        return cls(whiten, -centre @ whiten, np.zeros((0, len(centre))))

    def z(self, rows: Float64) -> Float32:
        return Whitening(*(part.astype(np.float32) for part in self))(rows.astype(np.float32))[
            :, : rows.shape[1]
        ]

    def stored(self, recipe: ViewRecipe, edge: float) -> tuple[View, Fitted]:
        """Normal rows that all coincide still leave some room."""
        view = View(signal=recipe.signal, weight=recipe.weight / max(edge, 1), states=len(self.states))
        return view, single_precision(
            {f"view/{recipe.signal}/{part}": a for part, a in self._asdict().items()}
        )


def fit_distance(
    recipe: Recipe, spec: FeaturesSpec, habits: Habits, rows: ScaledRows, scaled: Scaled
) -> tuple[DistanceSpec, Fitted, Float32]:
    """Also returns the streams' state after their rows. A signal that most rows lack gets no view."""
    features = Features(spec, habits.arrays, rows.values.shape[1], rows.contexts.shape[1], 0)
    state = empty_signals(rows, features)
    signals = features.compute(rows, state)[0][thinned(np.flatnonzero(scaled.calm))]
    blocks = {view: features.block(signals, view.signal).astype(np.float64) for view in recipe.views}
    blocks = {
        view: block[known] for view, block in blocks.items() if (known := ~np.isnan(block[:, 0])).mean() > 0.5
    }
    fitted, total = [], sum(view.weight for view in blocks)
    for view, block in blocks.items():
        share, about = view._replace(weight=view.weight / total), features.blocks[view.signal].channels
        if recipe.reference:
            # While it was missing, a channel only seemed still.
            variance = (block.var(axis=0) + habits.floor[about] ** 2) / scaled.present[about] - block.var(
                axis=0
            )
            fitted.append(_fit_stream_view(share, block, np.sqrt(variance), habits.doubt))
        else:  # a relation may be far tighter than its columns are
            fitted.append(_fit_record_view(share, block, habits.floor * (FLOOR if view.related else 1)))
    arrays = {name: array for _, found in fitted for name, array in found.items()}
    return DistanceSpec(views=[view for view, _ in fitted], knee=_KNEE, memory=recipe.memory), arrays, state


def _fit_stream_view(
    recipe: ViewRecipe, rows: Float64, floor: Float64, doubt: Float64
) -> tuple[View, Fitted]:
    """`rows` are in order. Each stretch of them is measured by the others, and the worst has no say in the edge: it
    may hold a fault. A column that spikes in most stretches, as in a routine, gets room for that.
    """
    held = [_gauge(recipe, rows[rest], floor, doubt).z(rows[own]) for rest, own in parts_of(len(rows))]
    share = max(RARE, 1 / len(held[0]))
    tails = np.median([np.quantile(abs(z), 1 - share, axis=0) for z in held], axis=0)
    room = 1 if recipe.states else np.maximum(tails / stats.norm.isf(share / 2), 1)
    edge = sorted(float(np.quantile(_size(z / room), 1 - EDGE)) for z in held)[-2]
    return _Gauge(*(part / room for part in _gauge(recipe, rows, floor, doubt))).stored(recipe, edge)


def _fit_record_view(recipe: ViewRecipe, rows: Float64, floor: Float64) -> tuple[View, Fitted]:
    """Fitted again and again without the worst records, since the history holds outliers too."""
    core = rows
    for _ in range(OFTEN):
        centre = core.mean(axis=0)
        gauge = _Gauge.about(centre, whitening(second_moments(core - centre), floor, recipe.related))
        size = _size(gauge.z(rows))
        core = rows[size <= np.quantile(size, CORE)]
    if count := min(recipe.states, len(np.unique(core, axis=0)) // OFTEN**2):
        gauge = gauge._replace(
            states=KMeans(count, n_init=1, random_state=0).fit(gauge.z(core)).cluster_centers_
        )
    return gauge.stored(recipe, float(np.quantile(_size(gauge.z(rows)), 1 - EDGE)))


def _gauge(recipe: ViewRecipe, rows: Float64, floor: Float64, doubt: Float64) -> _Gauge:
    """What drifted through the history may drift further, so it gets more room."""
    centre = rows.mean(axis=0) * recipe.centred
    covariance = second_moments(rows - centre)
    if recipe.doubted:
        covariance += doubt
    whiten = whitening(covariance, floor, recipe.related)
    z = (rows - centre) @ whiten
    if recipe.states:  # drawn so that rare states are among them
        drawn = z[thinned(np.arange(len(z)), recipe.states**2)]
        states = kmeans_plusplus(drawn, min(recipe.states, len(drawn)), random_state=0, n_local_trials=1)[0]
        return _Gauge.about(centre, whiten)._replace(states=states)
    # The share of each column's variance that the rows show. The rest is doubt.
    seen = np.square(z).mean(axis=0) / ((whiten * (covariance @ whiten)).sum(axis=0) + 1e-9)
    room = np.power(np.multiply(drift_of(z), seen), _DRIFT_POWER) * _DRIFT_ROOM + 1
    return _Gauge.about(centre, whiten / np.sqrt(room))


def _size(z: Float32 | Float64) -> Float64:
    """The sum of a view's terms, at a weight of 1."""
    size: Float64 = (_KNEE * np.square(z) / (_KNEE + np.abs(z))).sum(axis=1, dtype=np.float64)
    return size
