"""The references of the machines that a model knows, so that one that is faulty when scoring starts is seen to be."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.model import Model
from stream_detector.model.score.reference import stream_ids
from stream_detector_training.data.sample import Sample

_MOST_VALUES: Final = 2**20


def known_machines(model: Model, sample: Sample, state: Float32, names: Sequence[str | None]) -> Model:
    """The model with the reference of each stream that settled. `state` is the streams' after the sample's rows.

    A machine whose history ends in an event will have been repaired or replaced, so it is not remembered.
    """
    reference, spec = model.decision.features.reference, model.manifest.decision
    if not reference or not reference.spec.settles:
        return model
    last = np.flatnonzero(np.diff(sample.rows["slot"], append=-1))
    settled, levels = reference.settled(state[1:])
    last = last[: len(settled)]
    until = sample.rows["time"][last] if model.schema.time_kind != "none" else np.zeros(len(last), np.int64)
    chosen = np.flatnonzero(settled & sample.normal[last] & ~sample.rows["label"][last])
    chosen = chosen[np.argsort(-until[chosen], kind="stable")][: _MOST_VALUES // levels.shape[1]]
    ids = stream_ids(str(names[slot]) for slot in sample.rows["slot"][last[chosen]].tolist())
    chosen = chosen[ids.argsort()]
    arrays = {"known/id": np.sort(ids), "known/until": until[chosen], "known/reference": levels[chosen]}
    arrays |= model.decision.features.remember(state[1:][chosen])
    features = spec.features.model_copy(
        update={"reference": reference.spec.model_copy(update={"known": len(ids)})}
    )
    decision = spec.model_copy(update={"features": features})
    return model.but(arrays, decision=decision)
