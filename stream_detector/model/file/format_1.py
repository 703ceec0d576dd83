"""Migrates what release 0.1.0 stored. Its score was fixed in its code, so the constants are written out here."""

from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stream_detector.arrays import Float32
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.file.sensors import CLIP

_SIGNALS: Final = (
    {"kind": "wear", "name": "wear", "rows": 12},
    {"kind": "shift", "name": "shift", "fast_rows": 3, "slow_rows": 200},
    {"kind": "roughness", "name": "roughness", "rows": 4},
    {"kind": "rows since gap", "name": "age"},
)
_VIEWS: Final = ("now", "wear", "shift", "roughness")
_REFERENCE: Final = {"rows": 40, "agreement": 6, "reach": 20, "likeness": 4}
_MEMORY: Final = {"rows": 16, "share": 0.8, "cap": 4}
_LSTM_EXCESS: Final = {"weight": 0.25, "offset": 0.05}
_RENAMED: Final = {"spread": "spread", "step": "step", "surprise": "standardise", "passing": "load_part"}

# Where its blocks of signals (now, wear, shift, roughness, jump, level) lie among those of _SIGNALS.
_SIGNAL_BLOCKS, _BLOCK_COUNT = (0, 1, 3, 6, 4, 2), 7
# Its blocks of state (reference, votes, previous, fast, recent, wear, roughness) that _SIGNALS hold, in their order.
_STATE_BLOCKS: Final = (5, 3, 4, 2, 6)


class _Decision(Part):
    score: Literal["distance", "risk", "lstm", "pca"]
    reference: Literal["history", "stream", "none"]
    components: int
    trees: int = Field(0, ge=0)
    lstm_edge: float | None = None


def model(content: Any, old: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The manifest and arrays of a model file, as format 2 has them."""
    try:
        count, manifest = len(content["inputs"]["sensors"]), dict(content)
        decision = _Decision.model_validate(manifest["decision"])
        policy = dict(manifest["policy"])
        policy["levels"] = [{name: policy.pop(name) for name in ("threshold", "release")}]
    except (KeyError, TypeError) as error:
        raise ValueError("its manifest is incomplete") from error
    ordered = decision.reference != "none"
    names = _VIEWS if ordered else _VIEWS[:1]
    arrays = {name: array for name, array in old.items() if not name.startswith(("levels/", "distance/"))}
    arrays |= _channels(old, count) | _views(old, names, count) | (_reference(old, count) if ordered else {})
    weights = stored(old, "distance/weights", (len(names),)).tolist()
    spec: dict[str, Any] = {
        "score": decision.score,
        "features": {"reference": None, "components": decision.components, "stand_in_rounds": 8},
        "distance": {
            "views": [{"signal": n, "weight": w} for n, w in zip(names, weights, strict=True)],
            "knee": 16,
        },
    }
    if ordered:
        reference = _REFERENCE | {"settles": decision.reference == "stream"}
        spec["features"] |= {"reference": reference, "signals": _SIGNALS}
        excess = _LSTM_EXCESS | {"edge": decision.lstm_edge} if decision.lstm_edge else None
        spec["distance"] |= {"memory": _MEMORY, "lstm_excess": excess}
    if decision.score == "risk":
        bias, far = stored(old, "risk/bias_and_far", (2,)).tolist()
        backstop = {"log_distance": [float(np.log(max(far, 1e-30)))], "odds": [0], "slope": 16}
        spec["risk"] = {"trees": decision.trees, "backstop": backstop, "soft": 4}
        arrays |= {"risk/bias": np.array([bias], np.float32)} | (
            _risk(old, count, decision.trees) if ordered else {}
        )
        del arrays["risk/bias_and_far"]
    return manifest | {"channels": {"sensors": [{}] * count}, "decision": spec, "policy": policy}, arrays


def state(levels: Float32) -> Float32:
    """A snapshot's `levels` (streams, 7 * sensors + 4), as the migrated model's score holds them."""
    k, spare = divmod(levels.shape[1] - 4, 7)
    if spare or k < 1:  # records have only the last column
        return levels
    seen, age, settles, memory = range(7 * k, 7 * k + 4)
    signals = [block * k + column for block in _STATE_BLOCKS for column in range(k)]
    return levels[:, [*range(2 * k), seen, settles, *signals, age, memory]]


def _channels(old: Arrays, count: int) -> dict[str, NDArray[Any]]:
    return {
        "channels/scaler": np.array(
            [stored(old, f"sensors/{n}", (count,), np.float64) for n in ("centre", "scale")]
        ),
    }


def _views(old: Arrays, names: tuple[str, ...], count: int) -> dict[str, NDArray[Any]]:
    parts = {
        "whiten": stored(old, "distance/whiten", (len(names), count, count)),
        "bias": stored(old, "distance/bias", (len(names), count)),
        "states": np.zeros((len(names), 0, count), np.float32),
    }
    return {
        f"view/{name}/{part}": array[at] for at, name in enumerate(names) for part, array in parts.items()
    }


def _reference(old: Arrays, count: int) -> dict[str, NDArray[Any]]:
    renamed = {f"levels/{a}": f"reference/{b}" for a, b in _RENAMED.items()} | {
        "levels/tolerance": "shift/tolerance"
    }
    return {after: old[before] for before, after in renamed.items() if before in old} | {
        "reference/fleet_range": np.outer([-CLIP, CLIP], np.ones(count)).astype(np.float32),
        "reference/deadband": np.zeros(count, np.float32),
        "known/id": np.zeros(0, np.uint64),
        "known/until": np.zeros(0, np.int64),
        "known/reference": np.zeros((0, count), np.float32),
    }


def _risk(old: Arrays, count: int, trees: int) -> dict[str, NDArray[Any]]:
    blocks = [block * count + column for block in _SIGNAL_BLOCKS for column in range(count)]
    places = np.array([*blocks, _BLOCK_COUNT * count], np.uint16)
    linear, column = (
        np.zeros((3, places[-1] + 1), np.float32),
        stored(old, "risk/column", (trees, 32), np.uint16),
    )
    linear[:, places] = stored(old, "risk/linear", (3, len(places)))
    if (column >= len(places)).any():
        raise ValueError("a tree reads a signal that does not exist")
    return {"risk/linear": linear, "risk/column": places[column]}
