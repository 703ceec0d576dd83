"""Learning to name causes, from the held-out rows on which the model warned. `model/causes.py` has the equations."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Final

import numpy as np

from stream_detector.arrays import Float32, Float64, Int64
from stream_detector.errors import listed
from stream_detector.model.causes import LIKELY, MAX_CAUSES, CausesSpec, Whitener, chances, directions
from stream_detector.model.model import Model
from stream_detector.model.score.features import NOW
from stream_detector_training.data.sample import thinned
from stream_detector_training.measures.intervals import share_interval
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.validate.held_out import HeldOut

FEWEST_EXAMPLES: Final = 3
"""Of a cause: with one left out to test on, two remain."""

_GIVEN_UP: Final = 0.05  # the share of a known cause's alerts, the least like it, that go unnamed
_MOST_TRIALS = 2000
_SHARPNESSES, _FLOORS = np.geomspace(2, 64, 11).tolist(), np.linspace(0, 1, 51).tolist()
_ABSENT = -1.0  # the least cosine, for a cause that a trial may not use


def signal_for_causes(model: Model) -> str:
    return NOW if model.schema.columns.records else "wear"


def with_causes(model: Model, causes: Sequence[str | None], signals: Float32) -> tuple[Model, str]:
    """The model, naming causes if held-out alerts support that; and a note that says which.

    `causes` has one for each event of the sample, and `signals` (n, channels) is each held-out row's block.
    """
    held, policy, signal = HeldOut.of(model), model.manifest.policy, signal_for_causes(model)
    timeline, whiten = held.timeline, Whitener(model.arrays, signal, signals.shape[1])
    every_event = timeline_of(held.rows, model.manifest.horizon, held.records).events
    causes = [causes[at] for at in every_event.searchsorted(timeline.events)]
    # 1. An example of each event that was warned of: the direction of its rows above the threshold.
    rows = np.flatnonzero(timeline.positive & (held.score > np.float32(policy.threshold)))
    sums = np.zeros((len(causes), signals.shape[1]))
    np.add.at(sums, timeline.target[rows], whiten(signals[rows]))
    warned = np.unique(timeline.target[rows]).tolist()
    counts = Counter(cause for event in warned if (cause := causes[event]))
    names = sorted(name for name, count in counts.most_common(MAX_CAUSES) if count >= FEWEST_EXAMPLES)
    if len(names) < 2:
        needs = f"two causes, each with {FEWEST_EXAMPLES} events caught on held-out history"
        return model, f"Alerts will name no cause: that needs {needs}."
    places: dict[str | None, int] = {name: at for at, name in enumerate(names)}
    place, examples = np.array([places.get(cause, len(names)) for cause in causes]), directions(sums)
    totals = np.array([examples[place == at].sum(axis=0) for at in range(len(names))])
    # 2. Try each right alert, leaving its own event out. Any other cause is to be named as none.
    records = held.records_of(policy)
    sent, about = np.concatenate([r.rows for r in records]), np.concatenate([r.events for r in records])
    tried = thinned(np.flatnonzero([causes[event] is not None for event in about]), _MOST_TRIALS)
    trials, truth = directions(whiten(signals[sent[tried]])), place[about[tried]]
    similarity, own = np.einsum("nc,kc->nk", trials, directions(totals)), np.flatnonzero(truth < len(names))
    others = directions(totals[truth[own]] - examples[about[tried][own]])
    similarity[own, truth[own]] = (trials[own] * others).sum(axis=1)
    sharpness, floor = _most_likely(similarity, truth)
    # 3. Name causes only if that clearly beats always naming the commonest. An event's two alerts count as one.
    known = chances(similarity, sharpness, floor)[:, :-1]
    named = known.max(axis=1) > LIKELY
    right, count = int((known.argmax(axis=1) == truth)[named].sum()), int(named.sum())
    surest = (right + 1) / (count + 2)
    among = f"{len(truth):,} held-out alerts and escalations"
    figures = f"a cause was named in {count:,} of {among}, and was right in {right:,}"
    independent = len(np.unique(about[tried][named]))
    least = share_interval(right * independent // max(count, 1), independent).low
    if not count or least <= np.bincount(truth).max() / len(truth):
        return model, f"Alerts will name no cause, as the sensors do not tell them apart: {figures}."
    spec = CausesSpec(signal=signal, names=names, sharpness=sharpness, floor=floor, surest=surest)
    arrays = {"causes/directions": directions(totals).astype(np.float32)}
    note = f"Alerts can name the causes {listed(names)}: {figures}."
    if rare := sorted(set(filter(None, causes)) - set(names)):
        note += f" Too few of the held-out events were caught to learn {listed(rare)}; that takes {FEWEST_EXAMPLES}."
    return model.but(arrays, causes=spec), note


def _most_likely(similarity: Float64, truth: Int64) -> tuple[float, float]:
    """The sharpness and the floor that best foretell the trials.

    Each is tried a second time without its own cause, when none is the right answer. That stands for a cause that the
    history lacks, which is taken to be as common as the average known one. It may be more like a known cause
    than these are like one another, so the floor also keeps close under what each cause's own alerts reach.
    """
    count, rows = similarity.shape[1], np.arange(len(truth))
    withheld = np.where(truth[:, None] == np.arange(count), _ABSENT, similarity)

    def likelihood(pair: tuple[float, float]) -> float:
        known, unknown = chances(similarity, *pair)[rows, truth], chances(withheld, *pair)[:, -1]
        return float(np.log(known).sum() + np.log(unknown).sum() / count)

    own = similarity[rows[truth < count], truth[truth < count]]
    least = float(np.quantile(own, _GIVEN_UP)) if len(own) else 1.0
    best: tuple[float, float] = max(
        product(_SHARPNESSES, np.maximum(_FLOORS, least).tolist()), key=likelihood
    )
    return best
