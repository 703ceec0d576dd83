"""What every signal shares."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int64
from stream_detector.model.file.container import Arrays
from stream_detector.model.file.schema import Part
from stream_detector.model.jit import inlined
from stream_detector.model.score.reference import Departures, Reference

Rows = Annotated[float, Field(ge=1, le=1e6)]
"""A time scale. A running mean over r rows is: mean += (value - mean) / r."""

ONE, ZERO = np.float32(1), np.float32(0)


class Inputs(NamedTuple):
    """What a signal is made from."""

    rows: Float32  # (n, channels) scaled
    residuals: Float32  # (n, channels) the row less the network's reconstruction of it
    reconstructed: Bool  # (n,) false without a full window
    departures: Departures
    reference: Reference
    known: Float32  # (machines, columns) each known machine's `Signal.settling` columns
    own: Any  # what `Signal.load` returned


class Signal(Part):
    """A signal's entry in the manifest. Its fields are the constants that it uses."""

    kind: str
    name: str = Field(max_length=64)

    blocks: ClassVar[tuple[Literal["level", "size"], ...]] = ()
    """A stream's state starts with these blocks of a column a channel. A level counts from the reference."""
    counters: ClassVar[int] = 0
    """How many single numbers follow them."""

    def state_width(self, channels: int) -> int:
        return len(self.blocks) * channels + self.counters

    def settling(self, channels: int) -> range:
        """The columns of a stream's state that its first rows fix. A model stores them for the machines it knows."""
        return range(0)

    def load(self, arrays: Arrays, channels: int) -> Any:
        """What it needs from the model file's arrays, checked. `compute` gets it as `inputs.own`."""

    def outputs(self, channels: int) -> dict[str, Int64]:
        """Its blocks of columns by name, each with the channel that every column is about."""
        return {self.name: np.arange(channels)}

    def compute(self, inputs: Inputs, state: Float32, own: int, signals: Float32, out: int) -> None:
        """Advance each stream's line of `state` from column `own`, and write each row's `signals` from `out`."""
        raise NotImplementedError


@inlined
def flushed(level: np.float32) -> np.float32:
    """A flat sensor's running means decay towards zero, and arithmetic on the tiniest floats is very slow."""
    return level if abs(level) > np.float32(1e-12) else ZERO


@inlined
def add(levels: Float32, correction: Float32) -> None:
    for s in range(len(correction)):
        levels[s] += correction[s]
