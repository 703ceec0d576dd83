"""Model files and snapshots, whole and damaged."""

import contextlib
import copy
from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.engine.snapshot import SNAPSHOT
from stream_detector.errors import UserError
from stream_detector.model.model import FORMAT, MAX_MODEL_BYTES, Model
from tests.support.engine import ROUGH_COLUMNS, rough_batch, run
from tests.support.models import make_model


@pytest.fixture(scope="module")
def model():
    return make_model(horizon=4, **ROUGH_COLUMNS)


@pytest.fixture(scope="module", params=["model", "snapshot"])
def stored(request, model):
    """The format, good bytes, and a function that loads bytes into an engine."""
    if request.param == "model":
        return FORMAT, model.to_bytes(), lambda data: Engine(Model.from_bytes(data, "the-place"))
    engine = Engine(model)
    engine.process(rough_batch(0))
    return SNAPSHOT, engine.snapshot(), lambda data: Engine.restore(model, data, "the-place")


def test_a_saved_model_scores_the_same(model, tmp_path):
    model.save(tmp_path / "m")
    loaded, batch = Model.load(tmp_path / "m"), rough_batch(1)
    assert (loaded.id, loaded.manifest) == (model.id, model.manifest)
    assert run(loaded, batch)[1] == run(model, batch)[1]


def test_cut_or_altered_bytes_are_refused_by_name(stored):
    kind, good, load = stored
    rng = np.random.default_rng(0)
    for at in [*range(60), *rng.integers(len(good), size=150)]:
        altered = bytearray(good)
        altered[at] ^= 1 << rng.integers(8)
        for data in (good[:at], bytes(altered), good + b"\0"):
            with pytest.raises(
                UserError, match=f"the-place is (not a stream-detector|a damaged) {kind.noun}"
            ):
                load(data)


def test_a_newer_format_asks_for_an_upgrade(stored):
    kind, _, load = stored
    with pytest.raises(UserError, match=rf"the-place is a \w+ of format {kind.version + 1}.*Upgrade"):
        load(replace(kind, version=kind.version + 1).pack({"new": "thing"}, {}))


def leaves(tree):
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_wrong_content_under_a_right_checksum_is_refused_or_safe_to_run(stored):
    kind, good, load = stored
    rng, batch, refused = np.random.default_rng(0), rough_batch(1, n=200), 0
    with kind.opened(good, "") as (content, arrays):
        pass
    for _ in range(300):
        wrong, parts = copy.deepcopy(content), dict(arrays)
        name = sorted(parts)[rng.integers(len(parts))]
        if rng.random() < 0.5:
            own = wrong["members"][0] if "members" in wrong else wrong
            branch = [key for key in own if key != "inputs"][rng.integers(len(own) - ("inputs" in own))]
            places = [(own, branch), *(leaves(own[branch]) if isinstance(own[branch], dict | list) else [])]
            tree, key = places[rng.integers(len(places))]
            tree[key] = [None, -1, 0, 7, 2**62, 1e300, "x", [], {}][rng.integers(9)]
        else:
            noise = np.frombuffer(rng.bytes(parts[name].nbytes), parts[name].dtype).reshape(parts[name].shape)
            parts[name] = [parts[name][1:], parts[name].astype(np.int8), noise][rng.integers(3)]
        refused += 1
        with contextlib.suppress(UserError), np.errstate(all="ignore"):
            assert len(load(kind.pack(wrong, parts)).process(batch).status) == len(batch)
            refused -= 1
    assert refused > 150


def test_a_snapshot_of_another_model_is_refused(model):
    with pytest.raises(UserError, match=f"belongs to the model {model.id}"):
        Engine.restore(make_model(seed=5), Engine(model).snapshot())


def test_an_oversized_model_is_refused(tmp_path):
    with (tmp_path / "m").open("wb") as file:
        file.truncate(50 * MAX_MODEL_BYTES)
    with pytest.raises(UserError, match="larger than the limit"):
        Model.load(tmp_path / "m")
