"""What the model knows of each sensor: what it read in training, and when it is faulty."""

from dataclasses import dataclass, fields
from typing import Any, Final, Self

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Float64
from stream_detector.model.file.container import Arrays, stored

CLIP: Final = 1e4
"""Scaled values stay within this, so that no reading can overflow a score. It is a part of the file's format."""

NEVER: Final = 2**16 - 1
"""As a limit: this is never a fault."""


@dataclass(frozen=True)
class Sensors:
    """Every array has the shape (sensors,)."""

    centre: Float64  # the mean, in the user's units
    scale: Float64  # the standard deviation, or a constant's size
    low: Float64  # the training range, in the user's units
    high: Float64
    still_limit: NDArray[np.uint16]  # it is stuck after this many rows without a change
    absent_limit: NDArray[np.uint16]  # it is missing after this many rows without a value

    @classmethod
    def from_arrays(cls, arrays: Arrays, count: int) -> Self:
        found = {
            f.name: stored(
                arrays, f"sensors/{f.name}", (count,), np.uint16 if "limit" in f.name else np.float64
            )
            for f in fields(cls)
        }
        if not all((found[name] > 0).all() for name in ("scale", "still_limit", "absent_limit")):
            raise ValueError("a sensor's scale or limit is not positive")
        return cls(**found)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {f"sensors/{f.name}": getattr(self, f.name) for f in fields(self)}
