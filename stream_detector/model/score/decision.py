"""The decision score: one number a row, higher when the row is worse. docs/score.md explains it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.file.sensors import Sensors
from stream_detector.model.score.distance import VIEWS, Distance, add_network, remember
from stream_detector.model.score.expectation import Expectation, StandIn
from stream_detector.model.score.levels import (
    GAP,
    LEVEL,
    RESUMED,
    SIGNALS,
    START,
    WEAR,
    Habits,
    Levels,
    block,
)
from stream_detector.model.score.pca import Pca
from stream_detector.model.score.risk import Risk

__all__ = ["FLAGS", "GAP", "RESUMED", "START", "Decided", "Decision", "DecisionSpec"]

FLAGS = START | GAP | RESUMED
"""The row flags that the score heeds."""


class DecisionSpec(Part):
    """The manifest's part."""

    score: Literal["distance", "risk", "lstm", "pca"]
    reference: Literal["history", "stream", "none"]  # whose normal level counts; none for records
    components: int = Field(ge=0)  # that PCA keeps
    trees: int = Field(0, ge=0, le=10_000)
    lstm_edge: float | None = Field(None, ge=1e-9, le=1e9)  # an LSTM error beyond this adds to the distance


@dataclass
class Decided:
    score: Float32  # (n,)
    pca_error: Float32  # (n,)
    blame: Float32  # (n, sensors), at least 0
    _expectation: Expectation
    _rows: Float32
    _now: Float32

    def expected(self, lines: slice) -> Float32:
        """(lines, sensors), scaled. Only alerts and reports ask for it."""
        return self._expectation(self._rows[lines], self._now[lines])


class Decision:
    """Rows become signals, signals a distance, and with labels both become a risk."""

    def __init__(self, spec: DecisionSpec, arrays: Arrays, sensors: int) -> None:
        ordered = spec.reference != "none"
        self._spec = spec
        self._levels = (
            Levels(Habits.from_arrays(arrays, sensors), spec.reference == "stream") if ordered else None
        )
        self._pca = Pca(stored(arrays, "pca/dropped", (sensors, sensors - spec.components)))
        self._distance = Distance(arrays, sensors, len(VIEWS) if ordered else 1)
        self._expectation = Expectation(arrays, sensors)
        signals = SIGNALS * sensors + 1 if ordered else sensors
        self._risk = Risk(arrays, signals, spec.trees) if spec.score == "risk" else None
        self.state_width = 1 + (self._levels.state_width if self._levels else 0)

    def decide(
        self,
        rows: Float32,  # (n, sensors), scaled; each stream's rows together and in order
        faulty: Bool,  # (n, sensors) stuck or missing
        lstm_error: Float32,  # (n,) NaN without a full window
        residuals: Float32,  # (n, sensors) the row less its reconstruction; 0 without a full window
        slots: Int32,  # (n,) each row's line of `state`
        flags: UInt8,  # (n,) FLAGS
        state: Float32,  # (streams, state_width), updated in place. Records leave it alone.
    ) -> Decided:
        stand_in = StandIn(faulty, self._expectation.from_others, self._expectation.range)
        signals = self._levels.follow(rows, slots, flags, state, stand_in) if self._levels else rows
        views = [block(signals, view) for view in VIEWS] if self._levels else [rows]
        score, blame = self._distance.measure(views)
        pca_error = self._pca.error(rows)
        if self._levels and self._spec.lstm_edge:
            levels = block(signals, LEVEL), block(signals, WEAR)
            error = lstm_error / np.float32(self._spec.lstm_edge)
            add_network(error, residuals, faulty, *levels, score, blame)
        if self._levels:
            score = remember(score, slots, flags, state)
        if self._risk:
            score = self._risk(signals, score)
        elif self._spec.score == "lstm":  # until the window is full, PCA's error stands in, as a mean too
            warming = np.isnan(lstm_error)
            score = np.where(warming, pca_error / np.float32(rows.shape[1]), lstm_error)
            blame = np.where(warming[:, None], blame, residuals**2)
        elif self._spec.score == "pca":
            score = pca_error
        return Decided(score, pca_error, blame, self._expectation, rows, views[0])

    def carry(self, state: Float32, old: "Decision", before: Sensors, after: Sensors) -> Float32:
        """The state that this decision starts from, given an older model's over the same sensors."""
        carried = np.zeros((len(state), self.state_width), np.float32)
        if self._levels and self._spec.reference == old._spec.reference and len(state):
            carried[:, :-1] = self._levels.carry(state[:, :-1], before, after)
        return carried
