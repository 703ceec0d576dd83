"""The rows that --since and --until select."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from stream_detector.arrays import Int64
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.names import distinct
from stream_detector.inputs.cells.times import to_ticks
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat, Period

_NEVER = 2**63 - 1


class Span(NamedTuple):
    """In ticks: from `since` up to, and without, `until`. Without a time column, a stream's rows count from 1."""

    since: int = NO_TIME
    until: int = _NEVER

    @classmethod
    def of(cls, period: Period, schema: Schema, given: FileFormat) -> Self:
        """The times may be spelled as the data's are, and are in its zone."""
        known = schema.file_format
        spelling = known.ordered(given.order or known.order).but(timezone=given.timezone or known.timezone)
        ends = {name: getattr(period, name) for name in cls._fields}
        span = cls(**{name: _ticks(name, text, schema, spelling) for name, text in ends.items() if text})
        if span.since >= span.until:
            raise UserError("--since must be earlier than --until.")
        return span

    def select(self, batches: Iterable[Batch], timed: bool) -> Iterator[Batch]:
        """The rows within the span, of which there must be some."""
        if self == ALWAYS:
            yield from batches
            return
        counts, found = Counter[str | None](), False
        for batch in batches:
            time = batch.time if timed else _row_numbers(batch, counts) * TICKS
            if len(rows := batch[np.flatnonzero((time >= self.since) & (time < self.until))]):
                (names, stream), found = distinct(rows.stream_column()), True
                yield replace(rows, names=names, stream=stream)
        if not found:
            raise UserError("No row lies in the period that --since and --until give; widen it.")


ALWAYS = Span()


def _ticks(option: str, text: str, schema: Schema, spelling: FileFormat) -> int:
    if schema.time_kind == "none" and schema.columns.records:
        raise UserError(
            f"These records have no time. Leave out --{option}, and give only the records to use."
        )
    dated = schema.time_kind == "date"
    ticks = int(to_ticks(pl.Series([text]), "date" if dated else "counter", spelling)[0])
    if ticks == NO_TIME or (dated and text.isdecimal() and ticks == int(text) * TICKS < 10**8 * TICKS):
        wanted = (
            "a date such as 2026-03-01 or 2026-03-01T08:00" if dated else "a number, as there are no dates"
        )
        raise UserError(f"--{option}: cannot read {quoted(text)}. Give {wanted}.")  # 2026 is no epoch either
    return ticks


def _row_numbers(batch: Batch, counts: Counter[str | None]) -> Int64:
    """Each row's number within its stream. `counts` holds the rows so far, and is brought up to date."""
    streams = batch.stream_column()
    before = np.array([counts[name] for name in (*batch.names, None)])[batch.stream]
    counts.update(dict(streams.value_counts().iter_rows()))
    within = streams.to_frame().select(pl.int_range(1, pl.len() + 1).over("stream")).to_series()
    numbers: Int64 = before + within.to_numpy()
    return numbers
