"""Splits a history by its --by column, and narrows it to what each group has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Int32, Int64
from stream_detector.engine.intake import fails_where
from stream_detector.engine.routing import rows_of_member
from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import NO_STREAM, Batch
from stream_detector.inputs.cells.names import distinct
from stream_detector.inputs.infer.context import categories_of
from stream_detector.inputs.infer.history import History
from stream_detector.model.file.routes import value_key

_FEWEST_READINGS: Final = 10  # fewer, among many of the other sensors, are strays
_SHORTEST_STAY: Final = (
    10  # rows between changes of member, on average; each change clears the stream's window
)


class Group(NamedTuple):
    """The rows with one value; or those of one stream that never has any."""

    value: str | None  # as it is first spelled
    size: int  # rows that --where admits
    sensors: tuple[int, ...]  # that it has readings of
    streams: list[str]  # whose last row is in it; of records, those that are wholly in it


class Groups:
    def __init__(self, history: History) -> None:
        self._history, rows = history, history.rows
        values, self._of_row = _values(history)
        counts = _count_readings(history, self._of_row, len(values))
        table = pl.DataFrame(
            {"stream": rows.stream_column(), "time": rows.time, "group": self._of_row}
        ).drop_nulls()
        if history.schema.columns.records:
            table = table.filter(pl.col("group").n_unique().over("stream") == 1)
        else:
            _check_one_value_at_a_time(history, table, values)
        streams: list[list[str]] = [[] for _ in values]
        for stream, group in (
            table.drop("time").unique("stream", keep="last", maintain_order=True).iter_rows()
        ):
            streams[group].append(stream)
        self.all = [
            Group(value, int(own.max()), _sensors(own), streams[at])
            for at, (value, own) in enumerate(zip(values, counts, strict=True))
        ]

    def rows_of(self, groups: Sequence[int]) -> Bool:
        return np.isin(self._of_row, groups)

    def history_of(self, groups: Sequence[int], name: str, *, one_machine: bool) -> History:
        """Of groups with the same sensors, as if it had been read alone. Options about other columns are dropped.

        The history of `one_machine` has no stream column, so that its own levels count as normal.
        """
        whole, places = self._history.schema, self.all[groups[0]].sensors
        rows = rows_of_member(self._history.rows, self.rows_of(groups), np.array(places))
        sensors = tuple(whole.sensors[place] for place in places)
        has = {*sensors, *(column.name for column in rows.extras if column.count())}
        columns = whole.columns
        narrowed = {
            "by": None,
            "stream": None if one_machine else columns.stream,
            "where": tuple(
                text for text, c in zip(columns.where, columns.comparisons, strict=True) if c.column in has
            ),
            "context": tuple(name for name in columns.context if name in has),
            "reset_on": columns.reset_on if columns.reset_on in has else None,
        }
        units = {sensor: unit for sensor, unit in whole.units.items() if sensor in has}
        schema = whole.model_copy(update={"sensors": sensors, "columns": columns.model_copy(update=narrowed)})
        schema = schema.model_copy(update={"categories": categories_of(schema, rows), "units": units})
        return History(schema, _without_other_streams(rows), {}, name)


def _values(history: History) -> tuple[list[str | None], Int32]:
    """The groups' values, and each row's group. A row without a value goes with its neighbours in its stream."""
    schema, rows = history.schema, history.rows
    stream = rows.stream_column()
    table = pl.DataFrame(
        {"stream": stream, "value": stream if schema.by_stream else rows.extras[str(schema.columns.by)]}
    )
    if not schema.columns.records:
        table = table.with_columns(pl.col("value").forward_fill().backward_fill().over("stream"))
    spellings, spelling = distinct(table["value"])
    if not spellings:
        raise UserError(f"--by {quoted(schema.columns.by)} is empty in every row; name another column.")
    keys = spellings if schema.by_stream else list(map(value_key, spellings))
    first: dict[str, str] = {}
    for key, text in zip(keys, spellings, strict=True):
        first.setdefault(key, text)
    place = {key: at for at, key in enumerate(first)}
    group = np.array([*(place[key] for key in keys), -1], np.int32)[spelling]
    nameless, own = np.unique(rows.stream[group < 0], return_inverse=True)
    group[group < 0] = len(first) + own
    return [*first.values(), *[None] * len(nameless)], group


def _check_one_value_at_a_time(history: History, table: pl.DataFrame, values: list[str | None]) -> None:
    """A stream that keeps changing its member would never be scored. `table` has each row's stream, time and group."""
    columns, timed = history.schema.columns, history.schema.timed
    mixed = table.filter(pl.col("group").n_unique().over("stream") > 1)
    streams = (
        (mixed.sort("time", maintain_order=True) if timed else mixed)
        .group_by("stream", maintain_order=True)
        .agg(
            changes=(pl.col("group").diff() != 0).sum(),
            rows=pl.col("time").n_unique() if timed else pl.len(),
            groups=pl.col("group").unique(maintain_order=True),
        )
    )
    for stream, changes, rows, groups in streams.iter_rows():
        if changes >= max(rows / _SHORTEST_STAY, _SHORTEST_STAY):
            place, fix = history.name, f"If each is one machine, add --stream {quoted(columns.by)}"
            if columns.stream:
                place, fix = (
                    f"the stream {quoted(stream)}",
                    "If they are several machines, give them different ids",
                )
            raise UserError(
                f"--by {quoted(columns.by)} keeps changing between {listed([str(values[at]) for at in groups])} in "
                f"{place}, and a stream has one member at a time. {fix}; if they are modes of one machine, use "
                "--context instead of --by."
            )


def _count_readings(history: History, group: Int32, groups: int) -> Int64:
    """(groups, sensors), in the rows that --where admits."""
    rows, sensors = history.rows, len(history.schema.sensors)
    running = ~fails_where(history.schema, rows)
    if rows.tag is None:
        counts = [
            np.bincount(group[running & ~np.isnan(column)], minlength=groups) for column in rows.values.T
        ]
        return np.array(counts).T
    read = running & (rows.tag >= 0) & ~np.isnan(rows.values[:, 0])
    cells = group[read].astype(np.int64) * sensors + rows.tag[read]
    return np.bincount(cells, minlength=groups * sensors).reshape(groups, sensors)


def _sensors(counts: Int64) -> tuple[int, ...]:
    return tuple(np.flatnonzero(counts >= np.clip(counts.max() // 2, 1, _FEWEST_READINGS)).tolist())


def _without_other_streams(rows: Batch) -> Batch:
    used = np.unique(rows.stream[rows.stream != NO_STREAM])
    stream = np.where(rows.stream == NO_STREAM, NO_STREAM, used.searchsorted(rows.stream)).astype(np.int32)
    return replace(rows, names=[rows.names[code] for code in used.tolist()], stream=stream)
