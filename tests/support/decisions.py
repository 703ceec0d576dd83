"""A decision score for independent standard normal sensors, made without training."""

import numpy as np

from stream_detector.model.file import format_1

_STEP = 1.13
_VIEWS = [(0, 1), (0, 0.21), (0, 0.45), (_STEP, 0.38)]  # the mean and standard deviation of each


def plain_decision(sensors, records, settles, scaler):
    """The manifest's parts, and the arrays. Format 1 is the shortest way to write them down."""
    views, ones = _VIEWS[: 1 if records else None], np.ones(sensors, np.float32)
    arrays = {
        "pca/dropped": np.eye(sensors),
        "distance/whiten": [np.eye(sensors) / deviation for _, deviation in views],
        "distance/bias": [-ones * mean / deviation for mean, deviation in views],
        "distance/weights": np.full(len(views), 0.5 / len(views) / sensors),
        "expected/from_others": np.zeros((sensors, sensors)),
        "expected/range": [-3 * ones, 3 * ones],
        "levels/spread": ones,
        "levels/step": _STEP * ones,
        "levels/tolerance": 1.5 * ones,
        "levels/surprise": np.eye(sensors) * 40**0.5,
        "levels/passing": np.eye(sensors) / 40**0.5,
    }
    reference = "none" if records else "stream" if settles else "history"
    decision = {"score": "distance", "reference": reference, "components": 0}
    arrays = {name: np.array(array, np.float32) for name, array in arrays.items()} | scaler
    manifest, arrays = format_1.model(
        {
            "inputs": {"sensors": range(sensors)},
            "decision": decision,
            "policy": {"threshold": 0, "release": 0},
        },
        arrays,
    )
    return {part: manifest[part] for part in ("channels", "decision")}, arrays
