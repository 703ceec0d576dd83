"""The PCA error of a row."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.jit import compiled
from stream_detector.model.network.network import Affine
from stream_detector.model.score.distance import squared_length


class Pca:
    """The sum of squared differences between a scaled row and its reconstruction from the kept components.

    That is the row's squared length along the dropped ones, which takes one product rather than two.
    """

    def __init__(self, dropped: Float32) -> None:
        self._count = dropped.shape[1]
        self._project = Affine(dropped)
        self._project_back = Affine(dropped.T)

    def residuals(self, rows: Float32) -> Float32:
        """Each row less its reconstruction."""
        return self._project_back(self._project(rows)[:, : self._count])[:, : rows.shape[1]]

    def error(self, rows: Float32) -> Float32:
        return _squared_lengths(self._project(rows))


@compiled
def _squared_lengths(projected: Float32) -> Float32:
    out = np.empty(len(projected), np.float32)
    for i in range(len(projected)):
        out[i] = squared_length(projected[i])
    return out
