"""Scores admitted rows: their channels, their windows, both errors and the score that decides."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int32, Int64
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.channels import ChannelMaker
from stream_detector.engine.scoring.scored import Scored
from stream_detector.engine.scoring.windows import WindowMaker, Windows
from stream_detector.engine.streams import Streams
from stream_detector.model.file.sensors import CLIP
from stream_detector.model.model import Model
from stream_detector.model.network.network import Network
from stream_detector.model.score.channels import Channels
from stream_detector.model.score.decision import FLAGS, START
from stream_detector.model.score.features import ScaledRows
from stream_detector.model.score.reference import NONE, Recognised
from stream_detector.parallel import map_ahead

_CHUNK_VALUES = 2**17  # a chunk's arrays stay in the processor's cache from one stage to the next
_WORST = 1e12


class Windowed(NamedTuple):
    rows: Table
    windows: Windows
    unknown: Bool  # (rows, totals) the total's rise cannot be told


class Scorer:
    """One model's way from rows to scores. Its state is an array for each name in `layout`, with a line a stream."""

    def __init__(self, model: Model) -> None:
        manifest, channels, self._model = model.manifest, model.channels, model
        self._chunk = max(_CHUNK_VALUES // len(channels.keys), 480) // 48 * 48
        self._channels = ChannelMaker(channels, model.schema, manifest.timing.interval)
        self._windows = WindowMaker(channels.centre, channels.scale, model.sensors, manifest.lookback)
        signals = np.dtype((np.float32, (model.decision.state_width,)))
        self.layout = {"signals": signals} | self._channels.state | self._windows.state

    def score(
        self, rows: Table, values: Float64, state: Any, names: Sequence[str | None], threads: int = 1
    ) -> Iterator[Scored]:
        """Takes rows from `Intake`, and yields what it finds a chunk at a time. `names` are the streams', by slot.

        The network holds no state, so only it may run on other threads.
        """
        model = self._model

        def windowed(chunk: Table) -> Windowed:
            channels, lines, unknown = self._channels.make(chunk, values, state)
            return Windowed(chunk, self._windows.make(chunk, channels, lines, state), unknown)

        def reconstructed(chunk: Windowed) -> tuple[Windowed, ScaledRows]:
            return chunk, scaled_rows(chunk, model.channels, model.network)

        chunks = (windowed(rows[start : start + self._chunk]) for start in range(0, len(rows), self._chunk))
        alone = threads == 1 or len(rows) <= self._chunk
        for chunk, scaled in (
            map(reconstructed, chunks) if alone else map_ahead(reconstructed, chunks, threads)
        ):
            self._recall(chunk, scaled, names)
            decided = model.decision.decide(scaled, state["signals"])
            yield Scored(model, chunk.rows, values, chunk.windows, chunk.unknown, scaled, decided)

    def _recall(self, chunk: Windowed, scaled: ScaledRows, names: Sequence[str | None]) -> None:
        """Look up each starting stream among the machines that the model knows."""
        reference = self._model.decision.features.reference
        if reference and reference.spec.known and len(starts := np.flatnonzero(scaled.flags & START)):
            starting = (str(names[slot]) for slot in scaled.slots[starts].tolist())
            scaled.recalled[starts] = reference.recall(
                starting, chunk.rows["time"][chunk.windows.scored[starts]]
            )

    def last_values(self, state: Any, slots: Int32 | Int64) -> Float64:
        """(slots, sensors) each stream's last scored row, in the user's units. A total gives its rise."""
        return self._model.channels.readings(state["buffer"][slots, -1])

    def carry(self, old: Model, before: Streams, after: Streams) -> None:
        """Give `after`, which has the same streams in the same slots, what `old` knew of the sensors they share.

        A sensor that is new to a stream settles on its next rows.
        """
        new, used = self._model.channels, slice(len(before.names))
        (source, target), factor, offset = new.shared_with(old.channels)
        kept = min(before["buffer"].shape[1], after["buffer"].shape[1])
        last_rows = before["buffer"][used, -kept:, source] * factor + offset
        after["buffer"][used, -kept:, target] = last_rows.clip(-CLIP, CLIP)
        after["filled"][used] = np.minimum(before["filled"][used], kept) * (len(target) == len(new.keys))
        for name in ("still", "absent"):
            after[name][used, target] = before[name][used, source]
        if "running" in before and "running" in after:
            after["running"][used] = before["running"][used]
            if old.channels.spec.coldness == new.spec.coldness:
                after["coldness"][used] = before["coldness"][used]
        watched = np.isin(source, old.channels.watched) & np.isin(target, new.watched)
        shared = np.array(
            [old.channels.watched.searchsorted(source[watched]), new.watched.searchsorted(target[watched])]
        )
        scaling = factor[watched].astype(np.float32), offset[watched].astype(np.float32)
        after["signals"][used] = self._model.decision.carry(
            old.decision, before["signals"][used], shared, *scaling, self._recognise(old, before)
        )

    def _recognise(self, old: Model, before: Streams) -> Recognised:
        """A retrained model may replace a stream's reference, as after a change that was marked harmless."""
        reference, earlier = self._model.decision.features.reference, old.decision.features.reference
        count = len(before.names)
        if not (reference and earlier and reference.spec.known):
            return Recognised(*np.full((2, count), NONE, np.int32))
        state, latest = before["signals"][:count], before["clock"]["latest"][:count]
        age = earlier.rows_seen(state).astype(np.int64) * old.manifest.timing.interval
        dated = self._model.schema.time_kind == "date"
        return reference.recognise(map(str, before.names), latest - age, earlier.was_reset(state), dated)


def scaled_rows(chunk: Windowed, channels: Channels, network: Network | None) -> ScaledRows:
    """The rows that get a score, as the decision takes them."""
    windows, faulty, unread = chunk.windows, chunk.windows.faulty, chunk.windows.unread
    table, contexts = channels.split(windows.table)
    if not channels.plain or len(channels.watched) < len(channels.keys):
        faulty = faulty.copy()
        faulty[:, channels.totals] |= chunk.unknown[windows.scored]
        faulty = faulty.take(channels.sensor[channels.watched], axis=1)
        unread = unread.take(channels.watched, axis=1)
    values, rows = table.take(windows.ends, axis=0), chunk.rows
    errors, residuals = _reconstruct(network, table, windows, values)
    slots, flags = rows["slot"][windows.scored], rows["flags"][windows.scored] & FLAGS
    recalled = np.full(len(slots), NONE, np.int32)
    return ScaledRows(
        values, contexts[windows.ends], faulty, unread, errors, residuals, slots, flags, recalled
    )


def _reconstruct(
    network: Network | None, table: Float32, windows: Windows, values: Float32
) -> tuple[Float32, Float32]:
    full = windows.full
    if network and full.all():
        errors, residuals = network.run(table, windows.ends)
    else:
        errors, residuals = np.full(len(values), np.nan, np.float32), np.zeros_like(values)
        if not network:
            return errors, residuals
        errors[full], residuals[full] = network.run(table, windows.ends[full])
    overflowed = full & ~(errors < _WORST)  # a ReLU network can, on a huge value
    if overflowed.any():
        errors[overflowed], residuals[overflowed] = _WORST, values[overflowed]
    return errors, residuals
