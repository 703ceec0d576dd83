"""A history as it was read, and the account of it that `train` prints first."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_detector.arrays import Float64, Int64
from stream_detector.errors import counted, listed, quoted
from stream_detector.inputs.batch import NO_STREAM, NO_TIME, Batch
from stream_detector.inputs.cells.times import shown_time
from stream_detector.inputs.files.batches import stream_steps
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_LOOKED_AT = 50_000  # rows, spread over the history
_PARTS = 0.6  # if no sensor is in this share of the rows, they are parts, and one sensor shows the rate


@dataclass(frozen=True)
class History:
    schema: Schema
    rows: Batch
    left_out: dict[str, str]  # each column or tag that is no sensor, with the reason
    name: str

    @cached_property
    def interval(self) -> int | None:
        """The typical ticks between the rows of a stream, or between the readings of a tag."""
        steps = self.spacings[self.spacings > 0]
        return int(np.quantile(steps, 0.5, method="lower", overwrite_input=True)) if len(steps) else None

    @cached_property
    def spacings(self) -> Int64:
        """The ticks from each row of a stream, or reading of a tag, to the next in the order of time."""
        return self._steps(by_time=True) if (self._as_they_came < 0).any() else self._as_they_came

    @cached_property
    def filled(self) -> Float64:
        """(sensors,) the share of rows that have each. It is low where a row's parts came apart."""
        share: Float64 = (~np.isnan(self.rows.values[:_LOOKED_AT])).mean(axis=0)
        return share

    @cached_property
    def _as_they_came(self) -> Int64:
        return self._steps(by_time=False)

    def _steps(self, by_time: bool) -> Int64:
        rows = self.rows
        series, used = rows.stream.astype(np.int64), np.full(len(rows), self.schema.timed)
        if rows.tag is not None:
            series, used = series * len(self.schema.sensors) + rows.tag, used & (rows.tag >= 0)
        elif self.filled.max() < _PARTS:
            used &= ~np.isnan(rows.values[:, self.filled.argmax()])
        series, time = (series, rows.time) if used.all() else (series[used], rows.time[used])
        order = np.argsort(time, kind="stable") if by_time else slice(None)
        return stream_steps(series[order], time[order])

    @cached_property
    def notes(self) -> list[str]:
        """What the user may want to put right."""
        rows, notes = self.rows, self._sentinels()
        timeless = int((rows.time == NO_TIME).sum()) if self.schema.timed else 0
        nameless = 0 if self.schema.columns.records else int((rows.stream == NO_STREAM).sum())
        for count, what in ((timeless, "time"), (nameless, "stream")):
            notes += [f"{counted(count, 'row')} without a {what} cannot be used."] * bool(count)
        if back := int((self._as_they_came < 0).sum()):
            notes.append(
                f"Time goes back {counted(back, 'time')}, and very late rows are not used. If the file holds "
                "several machines, name their column with --stream; if it is unordered, sort it by time."
            )
        return notes

    def describe(self) -> list[str]:
        """Lines for the user."""
        rows, schema = self.rows, self.schema
        lines = [f"Read {counted(len(rows), 'row' if rows.tag is None else 'reading')} from {self.name}."]
        timed = rows.time != NO_TIME
        if timed.any():
            ends = rows.time.min(where=timed, initial=rows.time.max()), rows.time.max()
            span = " to ".join(str(shown_time(int(end), schema.time_kind)) for end in ends)
            every = f", every {self._spacing(self.interval)}" if self.interval else ""
            order = f", {schema.file_format.order}".replace("_", " ") if schema.file_format.order else ""
            lines.append(f"Time ({listed(schema.columns.time)}{order}): {span}{every}.")
        elif not schema.columns.records:
            lines.append("No time column, so rows count as evenly spaced.")
        if len(rows.names) > 1 or schema.columns.stream:
            lines.append(f"{counted(len(rows.names), 'stream')}: {listed(rows.names)}.")
        sensors = [name for name in schema.sensors if name not in schema.columns.context]
        lines.append(f"{counted(len(sensors), 'sensor')}: {listed(sensors)}.")
        if schema.columns.context:
            lines.append(f"Context: {listed(schema.columns.context)}.")
        if rows.label is not None:
            lines.append(f"{counted(int(rows.label.sum()), 'labelled row')}.")
        lines += [f"Left out {quoted(name)}: {reason}." for name, reason in self.left_out.items()]
        return lines + self.notes

    def _spacing(self, ticks: int) -> str:
        if self.schema.time_kind != "date":
            return str(shown_time(int(ticks), "counter"))
        unit, size = next((u for u in _UNITS if ticks % (u[1] * TICKS) == 0), _UNITS[-1])
        return counted(ticks / (size * TICKS), unit)

    def _sentinels(self) -> list[str]:
        """A round extreme that repeats, far from every other reading of its sensor."""
        step = len(self.rows) // _LOOKED_AT + 1
        values = self.rows.values[::step]
        found: dict[float, list[str]] = {}
        for i, sensor in enumerate(self.schema.sensors):
            own = values[:, i] if self.rows.tag is None else values[self.rows.tag[::step] == i, 0]
            levels, counts = np.unique(own[~np.isnan(own)], return_counts=True)
            for end, near in ((0, 1), (-1, -2)) if len(levels) > 10 else ():
                value, others = levels[end], np.delete(levels, end)
                apart = abs(value - levels[near]) > np.subtract(*np.quantile(others, [0.75, 0.25]))
                usual = re.fullmatch(r"-?(9{3,}(\.9+)?|3276[78]|65535)|-99(\.9+)?|-[1-9]00+", f"{value:.10g}")
                if apart and (usual or abs(value) > 1e30) and counts[end] > 1:
                    found.setdefault(float(value), []).append(sensor)
        return [
            f"{value:.10g} looks like a mark for a missing reading in {listed(sensors)}; "
            f"if it is, give --missing={repr(value).removesuffix('.0')}."
            for value, sensors in found.items()
        ]
