"""Labels from a maintenance log: each entry has a time, or a start and an end, and perhaps a stream."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Int64
from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.comparisons import MATCHES, holds, match
from stream_detector.inputs.cells.names import fold, to_text
from stream_detector.inputs.files.period import ALWAYS, Span
from stream_detector.inputs.files.tables.frames import InMemory
from stream_detector.inputs.files.tables.sources import ENDINGS, list_runs, open_again
from stream_detector.inputs.files.tables.table import Table
from stream_detector.inputs.files.time_column import (
    checked_ticks,
    find_time,
    holds_clock,
    settle_time,
    time_cells,
)
from stream_detector.model.file.schema import Schema
from stream_detector.settings.columns import parse_comparison
from stream_detector.settings.files import FileFormat

_log = logging.getLogger(__name__)
_WHEN = r"(at|time|date|datetime|timestamp)?"
_START = re.compile(rf"\w*(start(ed)?|begin){_WHEN}|from")
_RESTART = re.compile(r"(?<![A-Za-z])(?i:re[-_ ]?start)|Re[sS]tart")  # but not failure_start
_END = re.compile(rf"(event|failure|fault|downtime)?(end(ed)?|finish(ed)?|stop){_WHEN}|to|until")
_STREAM = re.compile(r"(stream|machine|asset|equipment|device|unit|file|run)(id|name)?")
_REACH = 10  # an entry up to this many intervals after a stream's last row still belongs to that row


class Marks(NamedTuple):
    """What a log says of each row, as the fields of `Batch` do."""

    label: Bool
    cause: NDArray[np.object_] | None
    repairs: Int64 | None

    def onto(self, rows: Batch, first: int = 0) -> Batch:
        """`rows` are the marked ones from `first` on. Their labels stay, as do causes that the log lacks."""
        part = slice(first, first + len(rows))
        label = self.label[part] if rows.label is None else self.label[part] | rows.label
        cause = rows.cause if self.cause is None else self.cause[part]
        if cause is not None and rows.cause is not None:
            cause = np.where(cause.astype(bool), cause, rows.cause)
        repairs = None if self.repairs is None else self.repairs[part]
        return replace(rows, label=label, cause=cause, repairs=repairs)


@dataclass(frozen=True)
class Events:
    name: str
    start: Int64  # (entries,) ticks
    end: Int64  # (entries,) ticks; the start again where there is no end
    streams: list[str | None]  # None: every stream
    causes: list[str | None] | None  # None without that column
    planned: Bool  # (entries,) it fails --events-where, so it is a repair and no event

    def mark(self, rows: Batch, period: Span) -> Marks:
        """Which rows are events. Only their streams and times are used."""
        marked = np.zeros(len(rows), bool)
        cause = np.full(len(rows), None, object) if self.causes else None
        repairs = np.zeros(len(rows), np.int64) if self.planned.any() else None
        order = np.lexsort((rows.time, rows.stream))
        order = order[rows.time[order] != NO_TIME]
        edges = np.searchsorted(rows.stream[order], np.arange(len(rows.names) + 1))
        entries: dict[str | None, list[int]] = {}
        due = np.flatnonzero((self.end >= period.since) & (self.start < period.until)).tolist()
        for i in due:
            stream = self.streams[i]
            entries.setdefault(stream and fold(stream), []).append(i)
        used = set()
        for code, name in enumerate(rows.names):
            own = order[edges[code] : edges[code + 1]]
            times = rows.time[own]
            steps = np.diff(np.unique(times))
            interval = int(np.median(steps)) if len(steps) else 0
            keys = {None, fold(name), fold(ENDINGS.sub("", name))} if len(own) else set()
            for i in (i for key in keys for i in entries.get(key, ())):
                span = _span(times, interval, self.start[i], self.end[i])
                if repairs is not None and self.planned[i]:
                    repairs[own[times.searchsorted(self.end[i], "right") :]] += 1
                else:
                    marked[own[span]] = True
                    if cause is not None and self.causes and self.causes[i]:
                        cause[own[span]] = self.causes[i]
                used |= {i} if span.stop > span.start else set()
        if not used and (due or period == ALWAYS):
            raise UserError(
                f"No entry of {self.name} falls within the data; check its times, --timezone, and that its "
                f"streams are among {listed(rows.names)}."
            )
        self._warn_of_unused(sorted(set(due) - used), rows.time[order])
        return Marks(marked, cause, repairs)

    def _warn_of_unused(self, entries: list[int], times: Int64) -> None:
        first, last = times.min(initial=-NO_TIME - 1), times.max(initial=NO_TIME)
        within = [i for i in entries if self.end[i] >= first and self.start[i] <= last]
        if outside := len(entries) - len(within):
            _log.warning("%s: entries from before or after the data are not used (%d).", self.name, outside)
        for i in within[:1]:
            whose = f" (stream {quoted(self.streams[i])})" if self.streams[i] else ""
            more = f", nor do {len(within) - 1:,} more" if within[1:] else ""
            _log.warning(
                "%s: entry %d%s matches no stream or time in the data%s.", self.name, i + 1, whose, more
            )


def _span(times: Int64, interval: int, start: int, end: int) -> slice:
    """The rows from start to end. If there is none: the next row, or the last before a stoppage."""
    first, stop = int(np.searchsorted(times, start)), int(np.searchsorted(times, end, "right"))
    if first < stop or not first:
        return slice(first, stop)
    if first == len(times) and start - times[-1] > _REACH * interval:
        return slice(0, 0)
    running = first < len(times) and times[first] - times[first - 1] <= 2 * interval
    time = times[first if running else first - 1]
    return slice(int(np.searchsorted(times, time)), int(np.searchsorted(times, time, "right")))


def logged_events(path: Path, schema: Schema, given: FileFormat, rows: Batch, period: Span) -> Marks:
    """What the log's entries within the period say of the rows."""
    return read_events(path, schema, given, rows.names).mark(rows, period)


def read_events(path: Path, schema: Schema, given: FileFormat, streams: Sequence[str]) -> Events:
    """The log is a file of its own, so the history's format is only a fallback for it."""
    if schema.time_kind == "none":
        raise UserError("--events needs the time of each row; name its column with --time.")
    known = schema.file_format.but(**given.model_dump(exclude_defaults=True))
    known = known.ordered(given.order or schema.file_format.order).but(header_row=None, sheet=None)
    own = FileFormat(timezone=known.timezone)
    (_, source), *others = list_runs([path])
    if others:
        raise UserError(f"--events takes one file, and {path} is a folder of several.")
    table = open_again(source, own, known, ())
    stream = table.get(schema.columns.stream or "") or next(iter(_named(table, _STREAM)), None)
    if not schema.columns.stream and stream and fold(stream) not in ("stream", "file", "run"):
        stream = None  # the history is of one machine, whatever the log calls it
    cells = pl.concat(table.chunks(table.columns), how="vertical_relaxed")
    begins, ends = _time_columns(table, schema, stream)
    times = pl.concat([to_text(time_cells(cells, columns)) for columns in (begins, ends)]).alias("time")
    if schema.time_kind == "date":
        own = settle_time(InMemory(table.name, ["time"], times.to_frame()), ["time"], own, known)[1]
    halves = times[: len(cells)], times[len(cells) :]
    start, end = (checked_ticks(table.name, half, schema.time_kind, own, 0) for half in halves)
    if schema.time_kind == "date" and not times.str.contains(r"\d[:T]\d|\d \d|\d{9}|\.\d+$").any():
        _log.warning("%s gives no times of day, so each event counts from the midnight before it.", path)
    end = np.where(end == NO_TIME, start, end)
    for i in np.flatnonzero((start == NO_TIME) | (end < start))[:1]:
        raise UserError(f"{path}: entry {i + 1} has no time, or ends before it starts; correct it.")
    if schema.columns.stream and not stream:
        stream = _naming_streams(cells.drop({*begins, *ends}), streams)
    if schema.columns.stream and not stream:
        fix = f"To tie each to one, add a column {quoted(schema.columns.stream)}."
        _log.warning("No column of %s names the streams, so its entries apply to every stream. %s", path, fix)
    names = to_text(cells[stream]).to_list() if stream else [None] * len(start)
    cause, planned = table.get(schema.columns.cause or ""), np.zeros(len(start), np.bool_)
    for comparison in map(parse_comparison, schema.columns.events_where):
        texts = to_text(cells[table.find(comparison.column)])
        planned |= (fails := match(comparison, texts, known.decimal) != MATCHES)
        if fails.all():
            _log.warning("No entry of %s meets --events-where. %s", path, holds(texts))
    causes = to_text(cells[cause]).to_list() if schema.columns.cause and cause else None
    return Events(str(path), start, end, names, causes, planned)


def _naming_streams(cells: pl.DataFrame, streams: Sequence[str]) -> str | None:
    """The column in which most entries name a stream. Bare numbers could be anything, so they do not count."""
    known = {fold(name) for name in streams if not name.isdecimal()}
    hits = {own.name: sum(fold(text) in known for text in to_text(own).drop_nulls()) for own in cells}
    best = max(hits, key=hits.__getitem__, default=None)
    return best if best and 2 * hits[best] >= len(cells) else None


def _time_columns(table: Table, schema: Schema, stream: str | None) -> tuple[Sequence[str], Sequence[str]]:
    """Those of the start and of the end. Either may be a date and a time of day, or share its date."""
    restarts = list(filter(_RESTART.search, table.columns))
    starts, ends = [c for c in _named(table, _START) if c not in restarts], _named(table, _END)
    alike = [column for column in map(table.get, schema.columns.time) if column]
    others = alike if len(alike) == len(schema.columns.time) else []
    if not others and (not starts or holds_clock(table.sample[starts[0]])):
        others = list(find_time(table, [*starts, *ends, *restarts, stream or ""]))

    def whole(columns: list[str]) -> list[str]:
        clocks = [c for c in columns if schema.time_kind == "date" and holds_clock(table.sample[c])]
        dates = [c for c in columns if c not in clocks] or others or starts
        return [*dates[:1], *clocks[:1]]

    begins = whole(starts) if starts else others
    if not begins:
        raise UserError(
            f'{table.name} needs a column "time", or "start" and "end". Columns: {listed(table.columns)}.'
        )
    return begins, whole(ends) if ends else begins


def _named(table: Table, pattern: re.Pattern[str]) -> list[str]:
    return [column for column in table.columns if pattern.fullmatch(re.sub(r"\W", "", fold(column)))]
