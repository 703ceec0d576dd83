"""A decision score for independent standard normal sensors, made without training."""

import numpy as np

from stream_detector.model.score.decision import DecisionSpec
from stream_detector.model.score.levels import Habits

_STEP = 1.13
_VIEWS = [(0, 1), (0, 0.21), (0, 0.45), (_STEP, 0.38)]  # the mean and standard deviation of each


def plain_decision(sensors, records, settles):
    views, ones = _VIEWS[: 1 if records else None], np.ones(sensors, np.float32)
    arrays = {
        "pca/dropped": np.eye(sensors),
        "distance/whiten": [np.eye(sensors) / deviation for _, deviation in views],
        "distance/bias": [-ones * mean / deviation for mean, deviation in views],
        "distance/weights": np.full(len(views), 0.5 / len(views) / sensors),
        "expected/from_others": np.zeros((sensors, sensors)),
        "expected/range": [-3 * ones, 3 * ones],
        **Habits(
            ones, _STEP * ones, 1.5 * ones, np.eye(sensors) * 40**0.5, np.eye(sensors) / 40**0.5
        ).to_arrays(),
    }
    spec = DecisionSpec(
        score="distance", reference="none" if records else "stream" if settles else "history", components=0
    )
    return spec, {name: np.array(array, np.float32) for name, array in arrays.items()}
