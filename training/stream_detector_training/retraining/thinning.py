"""Keeps a bounded number of rows from a source of any length."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.names import distinct, fold
from stream_detector.inputs.files.batches import joined
from stream_detector.model.model import Bundle
from stream_detector_training.data.sample import MAX_ROWS, MAX_VALUES

_BLOCK: Final = 1000  # rows of one stream that are kept or dropped together
_FAVOUR: Final = 100  # a block beside an event or a verdict is so many times as likely to be kept
_MOST_READINGS: Final = 2_000_000


def thin(
    batches: Iterable[Batch], model: Bundle, moments: Sequence[tuple[str | None, int]]
) -> tuple[Batch | None, int]:
    """As many rows as training takes, in whole blocks from all over the source, if any; and how many it had.

    Each block has a fixed random rank, and the highest ranks go whenever there are too many rows. `moments` are the
    streams and times that matter most; a stream of None is every one.
    """
    schema, interval = model.schema, min(member.manifest.timing.interval for member in model.members)
    width = len(schema.sensors)
    length = max(_BLOCK * interval, 4 * (model.horizon or 0))  # ticks
    favoured = pl.DataFrame(
        [
            (stream and fold(stream), (time - before) // length)
            for stream, time in moments
            for before in (0, 3 * (model.horizon or 0))
        ],
        {"stream": pl.String, "block": pl.Int64},
        orient="row",
    )
    parts, ranks, limit, total, room = list[Batch](), list[Float64](), np.inf, 0, 0

    def shrink() -> None:
        nonlocal limit
        if len(rank := np.concatenate(ranks)) > room:
            limit = max(np.partition(rank, room)[room], np.nextafter(rank.min(), np.inf))
        kept = np.flatnonzero(rank < limit)[-room:]  # even if one block is larger than the room
        parts[:], ranks[:] = [_compact(joined(parts)[kept])], [rank[kept]]

    for batch in batches:
        room = (
            min(MAX_ROWS, MAX_VALUES // width) if batch.tag is None else min(MAX_ROWS * width, _MOST_READINGS)
        )
        block = np.where(batch.time == NO_TIME, batch.position // _BLOCK, batch.time // length)
        rank = _ranks(batch, batch.position if schema.columns.records else block, favoured)
        total += len(batch)
        if len(kept := np.flatnonzero(rank < limit)):
            parts.append(_compact(batch[kept]))
            ranks.append(rank[kept])
        if sum(map(len, ranks)) > 1.25 * room or len(parts) > _BLOCK:
            shrink()
    if not parts:
        return None, 0
    shrink()
    return joined(parts), total


def _ranks(batch: Batch, block: Int64, favoured: pl.DataFrame) -> Float64:
    names = pl.Series([*map(fold, batch.names), ""], dtype=pl.String)
    rows = pl.DataFrame({"stream": names.gather(batch.stream % len(names)), "block": block})
    key, everywhere = pl.struct("stream", "block"), favoured.filter(pl.col("stream").is_null())["block"]
    matters = key.is_in(favoured.drop_nulls().to_struct().implode()) | pl.col("block").is_in(
        everywhere.implode()
    )
    return rows.select(key.hash(0) / pl.when(matters).then(_FAVOUR).otherwise(1)).to_series().to_numpy()


def _compact(batch: Batch) -> Batch:
    """Without the names of streams that have no row, of which there may be any number."""
    names, stream = distinct(batch.stream_column())
    return replace(batch, names=names, stream=stream)
