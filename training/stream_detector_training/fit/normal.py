"""Learning what normal rows look like: each sensor's habits, the distance's whitening and expected values."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector.model.score.distance import VIEWS, Distance
from stream_detector.model.score.levels import (
    GAP,
    NOW,
    ROUGHNESS,
    SETTLING,
    SHIFT,
    WEAR,
    Habits,
    Levels,
    block,
)
from stream_detector_training.data.sample import Scaled, thinned
from stream_detector_training.validate.split import FOLDS

Fitted = dict[str, NDArray[Any]]


class View(NamedTuple):
    weight: float  # in the distance
    shrinkage: float  # of correlations, from 0 (trust them fully) to 1 (ignore them)
    widening: float  # of the tolerance of a sensor that only ever drifted, as a factor on its variance


RECIPE = {
    NOW: View(0.2, 1e-4, 100),
    WEAR: View(0.06, 1e-4, 400),
    SHIFT: View(0.42, 0.01, 100),
    ROUGHNESS: View(0.32, 0.7, 0),
}

EDGE = 0.98  # the quantile of normal rows at which a view's distance is 1
_ROWS = 20_000
_FLOOR = 0.02  # spreads: the least that a signal is taken to vary
_TOLERANCE = 3  # standard deviations of a sensor's shift
_WILD = 50  # scaled units
_RARE, _RARELY_SO_FAR = 0.001, 10  # a sensor that spikes more often than this is just spiky
_AFTERMATH = 60  # rows in which a wild value still shows in the score
_NEW_MACHINE = 4  # its offset may vary this much more than those in training
_ODD_PART = 4  # one odd part of the history raises a view's edge at most this many times
_GROSS = 6  # a distance that is a fault unless ordinary running often nears it
_ERAS = 8
_DRIFT_POWER = 2.5
_RECORD_SHRINKAGE, _RECORD_CORE, _RECORD_FLOOR, _RECORD_ROUNDS = 0.6, 0.9, 0.1, 4


def calm(scaled: Scaled) -> Bool:
    """The normal rows that do not hold, or closely follow, a wild value. Unless those are most of them."""
    size = abs(scaled.rows)
    suspects = size[:, size.max(axis=0) > _WILD]
    usual = np.quantile(suspects, 1 - max(_RARE, 3 / len(size)), axis=0, method="lower")
    wild = (suspects > np.maximum(_WILD, _RARELY_SO_FAR * usual)).sum(axis=1) > 0
    if (scaled.slots > 0).any():
        wild = np.convolve(wild, np.ones(_AFTERMATH))[: len(wild)] > 0
    chosen: Bool = scaled.normal & ~wild
    return chosen if 2 * chosen.sum() > scaled.normal.sum() else scaled.normal


def fit_levels(scaled: Scaled, settles: bool) -> Levels:
    at = thinned(np.flatnonzero(calm(scaled)), _ROWS)
    rows = scaled.rows[at].astype(np.float64)
    spread = (_about_stream_means(rows, scaled.slots[at]) if settles else rows).std(axis=0)
    spread = np.where(spread > 1e-6, spread, 1).astype(np.float32)
    later = at[scaled.flags[at] & GAP == 0]
    step = abs(scaled.rows[later] - scaled.rows[later - 1]).sum(axis=0) / max(len(later), 1)
    free = Habits(spread, step, np.full_like(spread, np.inf), *_settling(scaled, spread, settles))
    shift = block(signals_of(scaled, Levels(free, settles)), SHIFT)[at]
    tolerance = _TOLERANCE * (shift.std(axis=0) + _FLOOR * spread) / np.sqrt(_present(scaled))
    return Levels(free._replace(tolerance=tolerance.astype(np.float32)), settles)


def _settling(scaled: Scaled, spread: Float32, settles: bool) -> tuple[Float32, Float32]:
    """A settled mean is the machine's offset plus an error. Bayes' rule says how much of it is the error."""
    normal = np.flatnonzero(calm(scaled))
    doubt = _reference_doubt(scaled, normal)
    means = _stream_means(scaled.rows[normal], scaled.slots[normal])[0]
    offsets = np.diag(_NEW_MACHINE * means.var(axis=0) * settles)
    surprise = whitening(doubt + offsets, 1e-6, _FLOOR * spread.astype(np.float64) / np.sqrt(SETTLING))
    return surprise.astype(np.float32, order="C"), (surprise.T @ doubt).astype(np.float32)


def signals_of(scaled: Scaled, levels: Levels) -> Float32:
    return levels.follow(scaled.rows, scaled.slots, scaled.flags, scaled.state(levels.state_width))


def fit_stream_distance(scaled: Scaled, signals: Float32, levels: Levels) -> tuple[Fitted, float]:
    """The arrays, and the distance that is a fault whatever the labels say."""
    normal = np.flatnonzero(calm(scaled))
    at, floor = thinned(normal, _ROWS), _FLOOR * levels.habits.spread.astype(np.float64)
    doubt = _reference_doubt(scaled, normal) if levels.settles else 0.0
    fitted, weights, held_out = [], [], np.zeros(len(at))
    for name in VIEWS:
        view = block(signals, name)[at].astype(np.float64)
        # A missing sensor only seemed still.
        unseen = (view.var(axis=0) + floor**2) * (1 / _present(scaled) - 1)
        fit = partial(_fit_view, name, floor=np.sqrt(floor**2 + unseen), doubt=doubt)
        parts = np.array_split(np.arange(len(view)), FOLDS)
        held = [_measure(fit(np.delete(view, part, axis=0)), view[part]) for part in parts]
        edge = min(_edge(np.concatenate(held)), _ODD_PART * float(np.median([_edge(part) for part in held])))
        fitted.append(fit(view))
        weights.append(RECIPE[name].weight / edge)
        held_out += weights[-1] * np.concatenate(held)
    expectation = _expectation(block(signals, NOW)[at].astype(np.float64), floor)
    return _distance_arrays(fitted, weights) | expectation, _far(held_out, _far_from_events(scaled, at))


def fit_record_distance(scaled: Scaled) -> Fitted:
    """Fitted again and again without the worst records, since the history holds outliers too."""
    rows = scaled.rows[thinned(np.flatnonzero(calm(scaled)), _ROWS)].astype(np.float64)
    bulk = np.subtract(*np.quantile(rows, [0.9, 0.1], axis=0))
    floor, core = _RECORD_FLOOR * np.where(bulk > 0, np.minimum(bulk, 1), 5), rows
    for _ in range(_RECORD_ROUNDS):
        centre = core.mean(axis=0)
        fitted = whitening(_moments(core - centre), _RECORD_SHRINKAGE, floor), centre
        distance = _measure(fitted, rows)
        core = rows[distance <= np.quantile(distance, _RECORD_CORE)]
    return _distance_arrays([fitted], [1 / _edge(distance)]) | _expectation(rows, floor)


def whitening(covariance: Float64, shrinkage: float, floor: Float64 | float) -> Float64:
    """`rows @ whitening` are uncorrelated with unit variance, and each column is as like its own as can be."""
    deviation = np.sqrt(covariance.diagonal() + np.square(floor))
    correlation = covariance / deviation / deviation[:, None]
    np.fill_diagonal(correlation, 1)
    sizes, axes = np.linalg.eigh(correlation)
    whiten: Float64 = (axes / np.sqrt(sizes.clip(0) * (1 - shrinkage) + shrinkage)) @ axes.T
    return whiten / deviation[:, None]


def _fit_view(name: int, view: Float64, floor: Float64, doubt: Float64 | float) -> tuple[Float64, Float64]:
    """The whitening and the centre. What drifted through the history may drift further, so it gets more room."""
    centre = view.mean(axis=0) * (name == ROUGHNESS)
    covariance = _moments(view - centre) + doubt * (name in (NOW, WEAR))
    whiten = whitening(covariance, RECIPE[name].shrinkage, floor)
    eras = (
        np.array([era.mean(axis=0) for era in np.array_split(view - centre, min(_ERAS, len(view)))]) @ whiten
    )
    drift = (eras**2).mean(axis=0) / ((whiten * (covariance @ whiten)).sum(axis=0) + 1e-9)
    return whiten / np.sqrt(1 + RECIPE[name].widening * drift**_DRIFT_POWER), centre


def _reference_doubt(scaled: Scaled, normal: Int64) -> Float64:
    """The covariance of a reference's error: how the mean of a settling period differs from its stream's."""
    rows = _about_stream_means(scaled.rows[normal].astype(np.float64), scaled.slots[normal])
    length = min(SETTLING, len(rows))
    means = rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1]).mean(axis=1)
    # Few means miss some directions.
    return _moments(means) + _moments(rows[:: len(rows) // _ROWS + 1]) / SETTLING


def _expectation(now: Float64, floor: Float64) -> Fitted:
    whiten = whitening(_moments(now), 1e-3, floor)
    precision = whiten @ whiten.T
    from_others = np.eye(len(precision)) - precision / precision.diagonal()
    reach = np.quantile(now, [0.001, 0.999], axis=0)
    return {
        "expected/from_others": from_others.astype(np.float32),
        "expected/range": reach.astype(np.float32),
    }


def _stream_means(rows: Float32 | Float64, slots: Int32) -> tuple[Float64, Int64]:
    """Each stream's mean, and how many rows it has."""
    _, first, counts = np.unique(slots, return_index=True, return_counts=True)
    return np.add.reduceat(rows, first, dtype=np.float64) / counts[:, None], counts


def _about_stream_means(rows: Float64, slots: Int32) -> Float64:
    means, counts = _stream_means(rows, slots)
    return rows - np.repeat(means, counts, axis=0)


def _moments(rows: Float64) -> Float64:
    return rows.T @ rows / len(rows)


def _far(held_out: Float64, clear: Bool) -> float:
    """Twice the distance of the furthest normal rows. Those around events may be faulty, so they have less say."""
    ordinary, furthest = np.quantile(held_out[clear], 0.995), np.quantile(held_out, 0.999)
    return float(max(2 * max(ordinary, 1), min(2 * furthest, _GROSS)))


def _far_from_events(scaled: Scaled, at: Int64) -> Bool:
    """Which of these normal rows hold neither a fault's build-up nor its aftermath. All, if too few would."""
    eventful = np.append(0, (~scaled.normal).cumsum())
    reach = 2 * _AFTERMATH
    clear: Bool = eventful.take(at + reach, mode="clip") == eventful.take(at - _AFTERMATH, mode="clip")
    return clear if clear.mean() > 0.1 else np.ones_like(clear)


def _present(scaled: Scaled) -> Float64:
    """The share of rows in which each sensor had a value."""
    return np.maximum(1 - scaled.windows.missing / len(scaled.rows), 1e-9)


def _edge(distance: Float32) -> float:
    """Normal rows that all coincide still leave some room."""
    return max(float(np.quantile(distance, EDGE)), 1)


def _distance_arrays(views: Sequence[tuple[Float64, Float64]], weights: Sequence[float]) -> Fitted:
    return {
        "distance/whiten": np.array([whiten for whiten, _ in views], np.float32),
        "distance/bias": np.array([-centre @ whiten for whiten, centre in views], np.float32),
        "distance/weights": np.array(weights, np.float32),
    }


def _measure(fitted: tuple[Float64, Float64], rows: Float64) -> Float32:
    distance = Distance(_distance_arrays([fitted], [1]), rows.shape[1], views=1)
    return distance.measure([rows.astype(np.float32)])[0]
