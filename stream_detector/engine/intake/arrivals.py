"""A batch as it arrives, and each member's rows of it."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.rows import ROW, WHOLE_ROW, Table, category_codes, markers, renumbered
from stream_detector.engine.status import Status
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.cells.comparisons import UNKNOWN, match
from stream_detector.model.file.schema import Schema
from stream_detector.model.jit import compiled

_NO_LABELS = np.zeros(0, np.bool_)


def stable_order(keys: Int32) -> Int64:
    """As a stable argsort, only quicker."""
    packed = _packed(keys)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


class Arrivals:
    """Columns of text are worked out once, however many members share the batch."""

    def __init__(self, batch: Batch, schema: Schema, first: int = 0, turns: int = 0) -> None:
        """`first` is the `Results.number` of its first row, and `turns` how many rows were scored before."""
        self.batch, self.first, self._turns = batch, first, turns
        self.values: Float64 = _plain(batch.values, np.float64)
        self.time: Int64 = _plain(batch.time, np.int64)
        self.position: Int64 = _plain(batch.position, np.int64)
        self._label: Bool = _NO_LABELS if batch.label is None else _plain(batch.label, np.bool_)
        self._columns: dict[Hashable, NDArray[Any]] = {}
        if self.values.shape != (len(batch), len(schema.sensors) if batch.tag is None else 1):
            raise ValueError("the batch does not have the model's sensors")

    def turns(self, count: int) -> int:
        """The `Results.sequence` of the first of the next so many rows to be scored."""
        self._turns += count
        return self._turns - count

    def rows(self, schema: Schema, sensors: Int64 | None, own: Int64, slots: Int32) -> tuple[Table, Float64]:
        """A ROW for each of the rows `own`, and their values, for a member with this schema.

        `sensors` are its places among the batch's, unless it has just those.
        """
        batch, rows, values = self.batch, np.zeros(len(own), ROW), self.values
        whole = len(own) == len(values) and (sensors is None or batch.tag is not None)
        _fill(rows, own, slots, self.time, self._label, whole)
        if not whole:
            values = values.take(own, axis=0)
            values = values if sensors is None or batch.tag is not None else values.take(sensors, axis=1)
        if batch.tag is not None:
            rows["tag"] = batch.tag[own] if sensors is None else renumbered(batch.tag[own], sensors)
            rows["status"][rows["tag"] < 0] = Status.OTHER_TAG
        if reset_on := schema.columns.reset_on:
            rows["marker"] = self._once(markers, reset_on)[own]
        if batch.repairs is not None:  # each changes the marker, as --reset-on's column does
            rows["marker"] += (1 + batch.repairs[own]) * (rows["marker"] != 0 if reset_on else 1)
        for at, (name, categories) in enumerate(schema.categories.items()):
            rows["context"][:, at] = self._once(category_codes, name, categories)[own]
        for at, comparison in enumerate(schema.columns.comparisons):
            if comparison.column not in schema.sensors:
                fares = self._once(_match, comparison.column, comparison, schema.file_format.decimal)[own]
                rows["match"] |= np.where(fares == UNKNOWN, np.uint8(UNKNOWN << at % 7), fares)
        return rows, values

    def _once(self, function: Callable[..., NDArray[Any]], column: str, *more: Hashable) -> NDArray[Any]:
        if (key := (function, column, *more)) not in self._columns:
            self._columns[key] = function(self.batch.extras[column], *more)
        return self._columns[key]


def _match(column: Any, comparison: Any, decimal: Any) -> NDArray[Any]:
    return match(comparison, column, decimal)


def _plain(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Compiled code is compiled anew for a read-only or strided array."""
    return array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")


@compiled
def _packed(keys: Int32) -> Int64:
    packed = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        packed[i] = np.int64(keys[i]) << 32 | i
    return packed


@compiled
def _fill(rows: Table, own: Int64, slots: Int32, time: Int64, label: Bool, whole: bool) -> None:
    for i in range(len(rows)):
        row, index = rows[i], own[i]
        row.index, row.source, row.line = index, index, index if whole else i
        row.slot, row.time, row.tag = slots[i], time[index], WHOLE_ROW
        row.label = len(label) > 0 and label[index]
