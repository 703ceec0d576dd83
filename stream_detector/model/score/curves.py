"""A sum of piecewise linear functions, one for each input."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.network.network import Affine


class Curves:
    """outputs = effect[0] + max(inputs[source], knot) @ effect[1:]. A knot of -CLIP leaves its input as it is."""

    def __init__(self, arrays: Arrays, name: str, knots: int, inputs: int, outputs: int) -> None:
        self._source = stored(arrays, f"{name}/source", (knots,), np.uint16)
        self._knot, effect = (
            stored(arrays, f"{name}/knot", (knots,)),
            stored(arrays, f"{name}/effect", (knots + 1, outputs)),
        )
        self._sum, self._outputs = Affine(effect[1:], effect[0]), outputs
        if (self._source >= inputs).any():
            raise ValueError(f"{name} reads an input that does not exist")

    def __call__(self, inputs: Float32) -> Float32:
        return self._sum(np.maximum(inputs.take(self._source, axis=1), self._knot))[:, : self._outputs]
