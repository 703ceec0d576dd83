"""Least squares on piecewise linear functions: of the contexts, and of each channel's neighbours."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int32
from stream_detector.model.file.sensors import CLIP
from stream_detector.model.score.channels import Layout
from stream_detector.model.score.features import ScaledRows
from stream_detector.model.score.signals.residual import with_lags
from stream_detector_training.data.limits import FLOOR, OFTEN
from stream_detector_training.data.sample import thinned
from stream_detector_training.fit.moments import Fitted, about_stream_means, drift_of, parts_of, whitening
from stream_detector_training.fit.recipe import LAGS, NARROW

Term = tuple[int, float]
"""max(an input, a knot). The lowest knot leaves the input as it is."""

_GAIN = 0.1  # the share of one channel's variance that optional terms must explain, on rows they were not fitted on


class _Regression:
    """Of outputs on any choice of the terms. An offset between machines is no effect, so each stream is centred."""

    def __init__(self, inputs: Float64, terms: list[Term], outputs: Float64, slots: Int32) -> None:
        self._terms = terms
        basis = np.maximum(inputs[:, [at for at, _ in terms]], [knot for _, knot in terms])
        both, self._means = about_stream_means(np.hstack([basis, outputs]), slots), basis.mean(axis=0)
        self._parts = [both[own].T @ both[own] / len(both) for _, own in parts_of(len(both))]
        self._whole, self._outputs = np.sum(self._parts, axis=0), np.arange(len(terms), both.shape[1])

    def effect(self, chosen: list[int], without: Float64 | float = 0) -> Float64:
        """(terms, outputs), with zeros for the terms that are not chosen."""
        products, effect = self._whole - without, np.zeros((len(self._terms), len(self._outputs)))
        inputs = products[chosen]
        ridge = 1e-6 * np.eye(len(chosen))  # the categories of a context add up to one
        effect[chosen] = np.linalg.solve(inputs[:, chosen] + ridge, inputs[:, self._outputs])
        return effect

    def errors(self, chosen: list[int]) -> Float64:
        """(outputs, outputs) their covariance, on rows that were not fitted on."""
        residuals = [
            np.vstack([-self.effect(chosen, part), np.eye(len(self._outputs))]) for part in self._parts
        ]
        errors: Float64 = np.sum(
            [r.T @ part @ r for r, part in zip(residuals, self._parts, strict=True)], axis=0
        )
        return errors

    def arrays(self, name: str, effect: Float64, constant: Float64 | float) -> Fitted:
        """For `Curves`, which then gives `constant` on average."""
        used = np.flatnonzero(effect.any(axis=1)).tolist()
        return {
            f"{name}/source": np.array([self._terms[at][0] for at in used], np.uint16),
            f"{name}/knot": np.array([self._terms[at][1] for at in used], np.float32),
            f"{name}/effect": np.vstack([constant - self._means @ effect, effect[used]]).astype(np.float32),
        }


def fit_context(table: Float32, slots: Int32, layout: Layout, floor: Float64) -> Fitted:
    """`table` has scaled normal rows. A context that the user named always counts as a straight line, which is
    what holds best beyond its range. Bends, states and warming up count only if they clearly explain more.
    Age never does: wear is not to be expected.
    """
    watched, contexts = (table[:, at].astype(np.float64) for at in (layout.watched, layout.contexts))
    sensors, count = layout.spec.sensors, len(layout.contexts) - len(layout.spec.coldness) - layout.spec.age
    terms, optional = list[Term](), [[(at, -CLIP) for at in range(count, count + len(layout.spec.coldness))]]
    for at, channel in enumerate(layout.contexts[:count]):
        is_state = channel < len(sensors) and sensors[channel].kind == "state"
        terms += [] if is_state else [(at, -CLIP)]
        optional.append([(at, -CLIP)] if is_state else _bends(contexts, at))
    regression = _Regression(contexts, terms + [term for group in optional for term in group], watched, slots)
    chosen, first = list(range(len(terms))), len(terms)
    for group in filter(None, optional):
        tried, first = [*chosen, *range(first, first + len(group))], first + len(group)
        whiten = whitening(before := regression.errors(chosen), floor)
        if np.trace(whiten.T @ (before - regression.errors(tried)) @ whiten) > _GAIN:
            chosen = tried
    return regression.arrays("context", regression.effect(chosen), 0)


def fit_relations(rows: ScaledRows, calm: Bool, resolution: Float64) -> Fitted:
    """What the others give for each channel that they explain twice as well by curves or lags as by straight lines.

    Any other channel is given as itself, so that its residual is zero. Nothing, if there is no such channel, or
    if the history does not hold the longest lag many times over.
    """
    if not 1 < (count := rows.values.shape[1]) <= NARROW:
        return {}
    inputs, ready = lagged(rows, LAGS)
    at = thinned(np.flatnonzero(calm & ready))
    if ready.mean() < 0.5 or len(at) < max(LAGS) ** 2:
        return {}
    values, slots = rows.values[at].astype(np.float64), rows.slots[at]
    comes_back = drift_of(about_stream_means(values, slots)) < 0.5  # any two that only drifted seem related
    straight = [(source, -CLIP) for source in range(count)]
    bends = [term for source in np.flatnonzero(comes_back).tolist() for term in _bends(values, source)]
    lags = [(source, -CLIP) for source in range(count, inputs.shape[1]) if comes_back[source % count]]
    terms = straight + bends + lags
    regression, effect = (
        _Regression(inputs[at].astype(np.float64), terms, values, slots),
        np.eye(len(terms), count),
    )
    for channel in np.flatnonzero(comes_back).tolist():
        others = [place for place, (source, _) in enumerate(terms) if source % count != channel]
        least = np.inf
        for end in (count, count + len(bends), len(terms)):
            chosen = [place for place in others if place < end]
            error = regression.errors(chosen)[channel, channel] + FLOOR**2 + resolution[channel] ** 2
            if 2 * error < least:
                least = error
                if end > count:
                    effect[:, channel] = regression.effect(chosen)[:, channel]
    found = not np.array_equal(effect, np.eye(len(terms), count))
    return regression.arrays("curves", effect, values.mean(axis=0)) if found else {}


def lagged(rows: ScaledRows, lags: Sequence[float]) -> tuple[Float32, Bool]:
    """`with_lags`, from empty state."""
    state = np.zeros((rows.slots.max() + 1, len(lags) * rows.values.shape[1] + 1), np.float32)
    return with_lags(rows.values, rows.slots, rows.flags, lags, state, 0)


def _bends(inputs: Float64, at: int) -> list[Term]:
    knots = np.unique(np.quantile(inputs[:, at], np.linspace(0, 1, OFTEN + 1), method="lower"))[1:-1]
    return [(at, knot) for knot in knots.tolist()]
