"""A decision score for independent standard normal sensors, made without training."""

import numpy as np

from stream_detector.model.decision import DecisionSpec


def plain_decision(sensors, records, rng):
    return DecisionSpec(components=0), {"decision/components": np.zeros((0, sensors), np.float32)}
