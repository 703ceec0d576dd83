"""Each sensor's part in the score of one row. It runs only when an alert fires."""

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64
from stream_detector.model.score.channels import Channels
from stream_detector.model.score.decision import Decided, Decision
from stream_detector.model.score.features import NOW, ScaledRows

_TRIED = 64  # sensors at most, those with the largest part in the distance: each costs as much as a row


def blame(decision: Decision, channels: Channels, rows: ScaledRows, decided: Decided, line: int) -> Float64:
    """(sensors,) Of a risk: by how much its log odds would fall, had the sensor read as expected.

    Of any other score, and of a risk that no one sensor lowers: the sensor's part in the distance.
    """
    parts = channels.by_sensor(decision.blame(rows, decided, line)).astype(np.float64)
    if not decision.spec.risk:
        return parts
    tried = np.argsort(-parts, kind="stable")[:_TRIED]
    put_back = np.append(-1, tried)[:, None] == channels.sensor[channels.watched]  # none, in the first line
    features, lines = decision.features, np.full(len(put_back), line)
    signals = _as_expected(decision, decided.signals[lines], put_back)
    values = rows.values[lines] + features.block(signals, NOW) - features.block(signals, NOW)[0]
    odds = decision.log_odds(signals, values, rows.contexts[lines], decided.held[line])
    falls = np.bincount(tried, (odds[0] - odds[1:]).clip(0), len(parts))
    return falls.astype(np.float64) if falls.any() else parts


def _as_expected(decision: Decision, signals: Float32, put_back: Bool) -> Float32:
    """Change `signals` to about what they would be, had the channels marked in each line long read as expected.

    The expectation is linear in the other channels, so it holds for their running means too.
    """
    features = decision.features

    def put(name: str, values: Float32 | float) -> None:
        np.copyto(features.block(signals, name), values, where=put_back)

    def follow_others(name: str) -> None:
        block = np.ascontiguousarray(features.block(signals, name))
        put(name, features.expectation(block, block))

    follow_others(NOW)
    if not features.reference:
        return signals
    for signal in decision.spec.features.signals:
        if signal.kind == "wear":
            reference = features.block(signals, f"{signal.name} level") - features.block(signals, signal.name)
            follow_others(signal.name)
            put(f"{signal.name} level", reference + features.block(signals, signal.name))
        elif signal.kind == "shift":
            follow_others(signal.name)
            follow_others(f"{signal.name} jump")
        elif signal.kind == "roughness":
            put(signal.name, np.minimum(features.block(signals, signal.name), features.reference.step))
        elif signal.kind == "residual":
            put(signal.name, 0)
            put(f"{signal.name} size", 0)
    return signals
