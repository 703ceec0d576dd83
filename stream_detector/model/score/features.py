"""The matrix of signals that the distance and the risk read: a line a row, and named blocks of columns."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, Int64, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.file.sensors import CLIP
from stream_detector.model.jit import compiled
from stream_detector.model.score.distance import Block
from stream_detector.model.score.expectation import Expectation
from stream_detector.model.score.pca import Pca
from stream_detector.model.score.reference import NONE, Departures, Recognised, Reference, ReferenceSpec
from stream_detector.model.score.signals import AnySignal
from stream_detector.model.score.signals.base import Inputs, Signal

NOW = "now"
"""The block of the row less its reference. Records have no reference, so theirs is the row."""
PCA_RESIDUAL = "PCA residual"
ERRORS = "errors"
"""The block of the logarithms of each view's distance, and of the PCA error."""
CONTEXTS = "contexts"
SETTLED = "known/settled/"
"""With a signal's name after it, the array of what that signal settled on for each known machine."""


class FeaturesSpec(Part):
    reference: ReferenceSpec | None  # none for records
    signals: tuple[AnySignal, ...] = Field((), max_length=64)
    components: int = Field(ge=0)  # that PCA keeps
    stand_in_rounds: int = Field(ge=1, le=100)
    pca_residual: bool = False  # whether there is that block
    # For the risk: the views whose z is a block too, named "whitened" and its signal; and ERRORS and CONTEXTS.
    whitened: tuple[str, ...] = Field((), max_length=64)
    errors: bool = False


class ScaledRows(NamedTuple):
    """Rows that get a score, each stream's together and in order."""

    values: Float32  # (n, channels) scaled, less what their context explains
    contexts: Float32  # (n, contexts) scaled
    faulty: Bool  # (n, channels) stuck, missing or unknown
    unread: Bool  # (n, channels) it has had no value yet
    lstm_error: Float32  # (n,) NaN without a full window
    residuals: Float32  # (n, channels) the row less its reconstruction; 0 without a full window
    slots: Int32  # (n,) each row's line of the state
    flags: UInt8  # (n,) FLAGS
    recalled: Int32  # (n,) from `Reference.recall` where a stream starts, and NONE elsewhere


class _Placed(NamedTuple):
    signal: Signal
    own: int  # its first column in the state
    out: int  # and in the matrix
    settling: slice  # the columns of the state that a stream's first rows fix
    known: Float32  # those of each known machine
    loaded: Any  # from `Signal.load`


class Features:
    def __init__(self, spec: FeaturesSpec, arrays: Arrays, channels: int, contexts: int, views: int) -> None:
        self._spec, self._channels, self.blocks, self.width = spec, channels, dict[str, Block](), 0
        self.pca = Pca(stored(arrays, "pca/dropped", (channels, channels - spec.components)))
        self.expectation = Expectation(arrays, channels, spec.stand_in_rounds)
        self.reference = Reference(spec.reference, arrays, channels) if spec.reference else None
        self.state_width = self.reference.state_width if self.reference else 0
        self._add_block(NOW, np.arange(channels))
        self._placed: list[_Placed] = []
        for signal in spec.signals if self.reference else ():
            self._placed.append(self._place(signal, arrays))
            self.state_width += signal.state_width(channels)
            for name, about in signal.outputs(channels).items():
                self._add_block(name, about)
        for name in [PCA_RESIDUAL] * spec.pca_residual + [f"whitened {name}" for name in spec.whitened]:
            self._add_block(name, np.arange(channels))
        if spec.errors:
            self._add_block(ERRORS, np.zeros(views + 1, np.int64))
            self._add_block(CONTEXTS, np.zeros(contexts, np.int64))

    def _place(self, signal: Signal, arrays: Arrays) -> _Placed:
        """After the others. If the model stores nothing for it, a known machine settles it as a new one does."""
        own, columns, name = self.state_width, signal.settling(self._channels), _known_name(signal)
        shape = len(arrays["known/id"]), len(columns)
        known = stored(arrays, name, shape) if name in arrays else np.zeros(shape, np.float32)
        settling = slice(own + columns.start, own + columns.stop)
        return _Placed(signal, own, self.width, settling, known, signal.load(arrays, self._channels))

    def _add_block(self, name: str, channels: Int64) -> None:
        if name in self.blocks or (channels >= self._channels).any():
            raise ValueError("a signal is named twice, or is about a channel that does not exist")
        self.blocks[name] = Block(slice(self.width, self.width + len(channels)), channels)
        self.width += len(channels)

    def remember(self, state: Float32) -> Arrays:
        """The arrays in which a model stores what the signals of these streams have settled on."""
        return {_known_name(p.signal): state[:, p.settling] for p in self._placed if p.known.shape[1]}

    def block(self, signals: Float32, name: str) -> Float32:
        return signals[:, self.blocks[name].columns]

    def compute(self, rows: ScaledRows, state: Float32) -> tuple[Float32, Departures | None]:
        """Advance `state`, and return the matrix with all filled in that does not depend on the distance."""
        signals, departures = np.empty((len(rows.values), self.width), np.float32), None
        if self.reference:
            given = rows.values, rows.faulty, rows.unread, rows.slots, rows.flags, rows.recalled
            departures = self.reference.follow(*given, state, self.expectation, signals)
            shared = rows.values, rows.residuals, ~np.isnan(rows.lstm_error), departures, self.reference
            for signal, own, out, _, known, loaded in self._placed:
                signal.compute(Inputs(*shared, known, loaded), state, own, signals, out)
        else:
            self.block(signals, NOW)[:] = rows.values
        if self._spec.pca_residual:
            self.block(signals, PCA_RESIDUAL)[:] = self.pca.residuals(self.block(signals, NOW))
        return signals, departures

    def whitened(self, signals: Float32) -> dict[str, Float32]:
        """Where the distance is to leave the z of each of these views."""
        return {name: self.block(signals, f"whitened {name}") for name in self._spec.whitened}

    def add_errors(self, signals: Float32, by_view: Float32, pca_error: Float32, contexts: Float32) -> None:
        if self._spec.errors:
            _write_logarithms(by_view, pca_error, signals, self.blocks[ERRORS].columns.start)
            self.block(signals, CONTEXTS)[:] = contexts

    def carry(
        self,
        old: Features,
        before: Float32,
        after: Float32,
        shared: Int64,
        factor: Float32,
        offset: Float32,
        recognised: Recognised,
    ) -> None:
        """Fill `after` from `before`, for the signals that both have. A new signal starts from zeros."""
        if not self.reference or not old.reference:
            return
        (source, target), k, old_k = shared, self._channels, old._channels
        known, replacements = recognised
        moved = self.reference.carry(old.reference, before, after, shared, factor, offset, replacements)
        old_places = {placed.signal: placed.own for placed in old._placed}
        for signal, own, _, settling, settled, _ in self._placed:
            after[known != NONE, settling] = settled[known[known != NONE]]
            if (old_own := old_places.get(signal)) is None:
                continue
            for at, block in enumerate(signal.blocks):
                values = before[:, old_own + at * old_k + source] * factor + moved * (block == "level")
                if block == "level":  # these counted from a reference that is no longer the machine's normal
                    values[replacements != NONE] = 0
                after[:, own + at * k + target] = values.clip(-CLIP, CLIP)
            for at in range(signal.counters):
                after[:, own + len(signal.blocks) * k + at] = before[
                    :, old_own + len(signal.blocks) * old_k + at
                ]


def _known_name(signal: Signal) -> str:
    return SETTLED + signal.name


@compiled
def _write_logarithms(by_view: Float32, pca_error: Float32, signals: Float32, first: int) -> None:
    for i in range(len(signals)):
        for at in range(len(by_view) + 1):
            error = by_view[at, i] if at < len(by_view) else pca_error[i]
            signals[i, first + at] = np.log(error + np.float32(1e-6))
