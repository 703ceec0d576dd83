"""Finds the false alarms that keep coming back. `model/score/harmless.py` says what serving does with them.

They are too rare to shape a covariance, so without states of their own they would alert for ever.
"""

from typing import Final, NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from stream_detector.arrays import Bool, Float32, Int64
from stream_detector.errors import counted, listed
from stream_detector.model.model import Model
from stream_detector.model.score.distance import Distance
from stream_detector.model.score.features import ScaledRows
from stream_detector.model.score.harmless import HarmlessSpec
from stream_detector_training.data.limits import OFTEN
from stream_detector_training.data.sample import thinned
from stream_detector_training.fit.channels import Scaled
from stream_detector_training.fit.features import empty_signals
from stream_detector_training.measures.timeline import spans

RECURS: Final = 3
"""A state must explain false alarms on so many occasions, and as many more for each real event that it would hide."""

_PATIENCE: Final = 2  # times the length that RECURS of the false alarms reached


class _Occasions(NamedTuple):
    """Episodes that overlap in time are one occasion: a blip on every machine at once has not come back."""

    rows: Int64  # (n,) those beyond the edge of normal
    numbers: Int64  # (n,) of each one's occasion
    lengths: Int64  # for each number: the most such rows in one of its episodes

    @classmethod
    def of(cls, marked: Bool, far: Bool, begins: Bool, times: Int64) -> Self:
        start, stop = spans(marked, begins)
        order, numbers = np.argsort(times[start]), np.zeros(len(start), np.int64)
        numbers[order[1:]] = (
            times[start][order[1:]] > np.maximum.accumulate(times[stop - 1][order])[:-1]
        ).cumsum()
        before, lengths = np.append(0, far.cumsum()), np.zeros(len(start), np.int64)
        np.maximum.at(lengths, numbers, before[stop] - before[start])
        rows = thinned(np.flatnonzero(marked & far))
        return cls(rows, numbers[start.searchsorted(rows, "right") - 1], lengths)


def with_harmless(model: Model, rows: ScaledRows, scaled: Scaled) -> Model:
    """The model with states for the patterns that recur among the rows marked false, if there are any."""
    spec, decision = model.manifest.decision, model.decision
    if not (scaled.cleared.any() and spec.features.reference):
        return model
    state = empty_signals(rows, decision.features)
    signals, distance = decision.features.compute(rows, state)[0], decision.distance
    far, begins = (distance.measure(signals, {})[0] > 1) & scaled.tame, np.diff(rows.slots, prepend=-1) != 0
    times = scaled.windowed.rows["time"][scaled.windowed.windows.scored]
    false, real = (_Occasions.of(marked, far, begins, times) for marked in (scaled.cleared, scaled.positive))
    found = [_states(distance, view, signals, false, real) for view in range(len(distance.views))]
    if not (explained := list(set().union(*(occasions for _, occasions in found)))):
        return model
    patience = _PATIENCE * int(np.sort(false.lengths[explained])[-RECURS])
    harmless = HarmlessSpec(states=[len(states) for states, _ in found], rows=patience)
    arrays = {
        f"harmless/{v.signal}": states for v, (states, _) in zip(spec.distance.views, found, strict=True)
    }
    return model.but(arrays, decision=spec.model_copy(update={"harmless": harmless}))


def _states(
    distance: Distance, at: int, signals: Float32, false: _Occasions, real: _Occasions
) -> tuple[Float32, set[int]]:
    """One view's states, and the false occasions that they explain. A state explains a row if it halves its term."""
    view, block, whitening = distance.views[at]

    def showing(occasions: _Occasions) -> tuple[Float32, Float32, Int64]:
        """Of the rows to whose distance this view adds its share or more: z, the term and the occasion."""
        z = whitening(signals[occasions.rows, block.columns])[:, : len(block.channels)]
        shows = (terms := distance.terms(view, z)) > 1 / len(distance.views)
        return z[shows], terms[shows], occasions.numbers[shows]

    def explained(state: Float32, z: Float32, terms: Float32, numbers: Int64) -> set[int]:
        return set(numbers[2 * distance.terms(view, z - state) < terms].tolist())

    shown, hidden = showing(false), showing(real)
    z, _, numbers = shown
    if len(np.unique(numbers)) < RECURS:
        return z[:0], set()
    clusters = KMeans(min(OFTEN, len(np.unique(z, axis=0))), n_init=1, random_state=0)
    states = clusters.fit(z, sample_weight=1 / np.bincount(numbers)[numbers]).cluster_centers_
    kept = [len(explained(s, *shown)) >= RECURS * (1 + len(explained(s, *hidden))) for s in states]
    return states[kept], set().union(*(explained(state, *shown) for state in states[kept]))


def harmless_notes(model: Model) -> list[str]:
    """What the model will now let pass, for the user."""
    decision, channels = model.decision, model.channels
    if not (decision.harmless and decision.spec.harmless):
        return []
    views = zip(decision.distance.views, decision.harmless.states, strict=True)
    furthest = np.concatenate([block.channels[abs(states).argmax(axis=1)] for (_, block, _), states in views])
    sensors, counts = np.unique(channels.sensor[channels.watched[furthest]], return_counts=True)
    names = [model.schema.sensors[sensor] for sensor in sensors[np.argsort(-counts, kind="stable")]]
    whose = f" by the member {listed([model.manifest.name])}" if model.manifest.name else ""
    return [
        f"False alarms keep coming back on {listed(names)}. Their patterns are now let pass{whose}, unless one "
        f"lasts for over {counted(decision.spec.harmless.rows, 'row')}."
    ]
