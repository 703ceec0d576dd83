"""The decision score: one number a row, higher when the row is worse. docs/score.md explains it."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from stream_detector.arrays import Float32, Float64, Int64
from stream_detector.model.file.container import Arrays
from stream_detector.model.file.schema import Part
from stream_detector.model.score.distance import Distance, DistanceSpec, lstm_excess, remember
from stream_detector.model.score.features import Features, FeaturesSpec, ScaledRows
from stream_detector.model.score.harmless import Harmless, HarmlessSpec
from stream_detector.model.score.reference import (
    FLAGS,
    GAP,
    LONG_GAP,
    NONE,
    RESUMED,
    START,
    Departures,
    Recognised,
)
from stream_detector.model.score.risk import Risk, RiskSpec, chance, held

__all__ = ["FLAGS", "GAP", "LONG_GAP", "RESUMED", "START", "Decided", "Decision", "DecisionSpec"]

_TINY = 1e-12


class DecisionSpec(Part):
    """The manifest's declaration of the score, with every constant that it uses."""

    score: Literal["distance", "risk", "lstm", "pca"]
    features: FeaturesSpec
    distance: DistanceSpec
    risk: RiskSpec | None = None
    harmless: HarmlessSpec | None = None

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        if (self.score == "risk") != bool(self.risk):
            raise ValueError("a risk goes with the score of that name")
        if not self.features.reference and (
            self.distance.memory or self.distance.lstm_excess or self.harmless
        ):
            raise ValueError("records have neither a memory nor a network")
        return self

    @property
    def reference(self) -> Literal["history", "stream", "none"]:
        """Whose normal level counts; none for records."""
        spec = self.features.reference
        return "none" if not spec else "stream" if spec.settles else "history"


class Decided(NamedTuple):
    """Each array has a line a row."""

    score: Float32  # (n,)
    pca_error: Float32  # (n,)
    signals: Float32  # (n, Features.width)
    distance: Float32  # (n,)
    held: Float32  # (n,) the distance as a risk's backstop read it
    excess: Float32 | None  # (n,) what `LstmExcess` added to it
    departures: Departures | None  # of streams


class Decision:
    """Rows become signals, signals a distance, and with labels both become a risk."""

    def __init__(self, spec: DecisionSpec, arrays: Arrays, channels: int, contexts: int) -> None:
        self.spec = spec
        self.features = Features(spec.features, arrays, channels, contexts, len(spec.distance.views))
        self.distance = Distance(spec.distance, arrays, self.features.blocks, channels)
        as_wide = [
            v.signal for v in spec.distance.views if len(self.features.blocks[v.signal].channels) == channels
        ]
        if not set(spec.features.whitened) <= set(as_wide):
            raise ValueError("the risk reads a view that does not exist")
        self._risk = Risk(spec.risk, arrays, self.features.width) if spec.risk else None
        self.harmless = Harmless(spec.harmless, arrays, self.distance) if spec.harmless else None
        # After the signals' state come the count of `harmless` and the two distances that the backstop holds, where
        # there are such, and last the memory.
        self._holds = bool(spec.features.reference and spec.risk and spec.risk.backstop.hold > 1)
        self.state_width = self.features.state_width + bool(self.harmless) + 2 * self._holds + 1

    def decide(self, rows: ScaledRows, state: Float32) -> Decided:
        """`state` is (streams, state_width), and is updated in place. Records leave it alone."""
        spec, (signals, departures) = self.spec, self.features.compute(rows, state)
        distance, by_view = self.distance.measure(signals, self.features.whitened(signals))
        pca_error, excess = self.features.pca.error(rows.values), None
        self.features.add_errors(signals, by_view, pca_error, rows.contexts)
        if self.harmless:
            self.harmless.excuse(
                distance, signals, rows.slots, rows.flags, state[:, self.features.state_width]
            )
        if departures and spec.distance.lstm_excess:
            excess = lstm_excess(
                spec.distance.lstm_excess, rows.lstm_error, rows.faulty, departures.reference
            )
            distance += excess
        if spec.distance.memory:
            distance = remember(spec.distance.memory, distance, rows.slots, rows.flags, state)
        score = far = distance
        if self._risk and spec.risk:
            if self._holds:
                far = held(spec.risk.backstop, distance, rows.slots, rows.flags, state[:, -3:-1])
            score = chance(spec.risk, self._risk.odds(signals), far)
        elif spec.score == "lstm":  # until the window is full, PCA's error stands in, as a mean too
            warming = np.isnan(rows.lstm_error)
            score = np.where(warming, pca_error / np.float32(rows.values.shape[1]), rows.lstm_error)
        elif spec.score == "pca":
            score = pca_error
        return Decided(score, pca_error, signals, distance, far, excess, departures)

    def blame(self, rows: ScaledRows, decided: Decided, line: int) -> Float64:
        """(channels,) each one's part in one row's distance, or in its LSTM error if that decides."""
        squares: Float64 = np.square(rows.residuals[line], dtype=np.float64)
        if self.spec.score == "lstm" and squares.any():
            return squares
        blame = self.distance.blame(decided.signals[line : line + 1])
        if decided.excess is not None and squares.any():
            blame += decided.excess[line] * squares / squares.sum()
        return blame

    def learnt(self, decided: Decided, line: int) -> float:
        """One row's score without the backstop, if it has one."""
        if not self._risk or not self.spec.risk:
            return float(decided.score[line])
        odds = self._risk.odds(decided.signals[line : line + 1])
        return float(chance(self.spec.risk, odds, np.zeros(1, np.float32))[0])

    def log_odds(self, signals: Float32, values: Float32, contexts: Float32, distance: float) -> Float64:
        """Of the risk, for variants of one row. The first is the row itself, and `distance` is its held distance.

        The distance's memory is taken to change in proportion. `signals` gets its whitened blocks and errors anew.
        """
        assert self._risk
        assert self.spec.risk
        measured, by_view = self.distance.measure(signals, self.features.whitened(signals))
        self.features.add_errors(signals, by_view, self.features.pca.error(values), contexts)
        distances = np.float32(distance) * (measured + _TINY) / (measured[0] + _TINY)
        score = chance(self.spec.risk, self._risk.odds(signals), distances).astype(np.float64)
        odds: Float64 = np.log(score + _TINY) - np.log(1 - score + _TINY)
        return odds

    def carry(
        self,
        old: Decision,
        state: Float32,
        shared: Int64,
        factor: Float32,
        offset: Float32,
        recognised: Recognised,
    ) -> Float32:
        """The state to start from, given another model's. The other arguments are as for `Reference.carry`."""
        carried = np.zeros((len(state), self.state_width), np.float32)
        self.features.carry(old.features, state, carried, shared, factor, offset, recognised)
        # A stream with a new reference forgets its old distance.
        carried[:, -1] = state[:, -1] * (recognised.replaced == NONE)
        return carried
