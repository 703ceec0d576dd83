"""The decision score: one number a row, higher when the row is worse."""

from typing import Final, NamedTuple

import numpy as np

from stream_detector.arrays import Float32, Int32, UInt8
from stream_detector.model.container import Arrays, stored
from stream_detector.model.network import Affine
from stream_detector.model.schema import Part
from stream_detector.model.sensors import Sensors

START: Final = 1
"""Row flag: the stream is new or was reset, so its state starts again from zeros."""
GAP: Final = 2
"""Row flag: the window was cleared before this row. START implies it."""


class DecisionSpec(Part):
    """The manifest's part."""

    components: int


class Decided(NamedTuple):
    score: Float32  # (n,)
    pca_error: Float32  # (n,)
    expected: Float32  # (n, sensors), scaled
    blame: Float32  # (n, sensors), at least 0


class Decision:
    """The PCA error of each row, plus the LSTM error where there is one."""

    def __init__(self, spec: DecisionSpec, arrays: Arrays, sensors: int) -> None:
        components = stored(arrays, "decision/components", (spec.components, sensors))
        self._rebuild = Affine(np.einsum("ki,kj->ij", components, components))
        self.state_width = 1

    def decide(
        self,
        rows: Float32,  # (n, sensors), scaled; each stream's rows together and in order
        lstm_error: Float32,  # (n,) NaN without a full window
        residuals: Float32,  # (n, sensors) the row less its reconstruction; 0 without a full window
        slots: Int32,  # (n,) each row's line of `state`
        flags: UInt8,  # (n,) START and GAP
        state: Float32,  # (streams, state_width), updated in place. Records leave it alone.
    ) -> Decided:
        expected = self._rebuild(rows)[:, : rows.shape[1]]
        blame = (rows - expected) ** 2
        pca_error = blame.cumsum(axis=1)[:, -1]
        return Decided(pca_error + np.nan_to_num(lstm_error), pca_error, expected, blame)

    def carry(self, state: Float32, old: "Decision", before: Sensors, after: Sensors) -> Float32:
        """The state that this decision starts from, given an older model's over the same sensors."""
        return np.zeros((len(state), self.state_width), np.float32)
