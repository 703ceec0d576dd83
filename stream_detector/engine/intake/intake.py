"""From a batch to rows that are ready to be scored."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float64, Int32
from stream_detector.engine.intake.assembly import assemble, assembly_layout, wrapping
from stream_detector.engine.intake.clock import CLOCK, admit, admit_records
from stream_detector.engine.intake.late import Pace
from stream_detector.engine.intake.order import ORDER_LAYOUT, put_in_order
from stream_detector.engine.intake.waiting import Sources, Waiting, widened
from stream_detector.engine.rows import ROW, WAITED, WHOLE_ROW, Table, category_codes, markers
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.comparisons import UNKNOWN, match
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing


class Admitted(NamedTuple):
    rows: (
        Table  # ROW, each stream's together and in the order to be scored. Those due have the status SCORED.
    )
    values: Float64  # what their `line` points into
    sources: Sources  # what their `source` points into


class Intake:
    """Training passes its history through this too, so that it fits on the rows that serving would score."""

    def __init__(self, schema: Schema, timing: Timing) -> None:
        self._schema = schema
        self._rules = _Records(schema) if schema.columns.records else _Sequences(schema, timing)
        self.layout = {"clock": CLOCK} | ORDER_LAYOUT

    def take_history(self, batch: Batch) -> tuple[Table, Float64]:
        """A ROW for each row of the batch, from empty state and with room for every stream, and their values."""
        streams = Streams(self.layout, limit=len(batch.names) + 1)
        rows, values, _ = self.take(batch, self.place(batch, streams), streams, Waiting.empty())
        if len(rows) > len(batch):  # of a row that waited, keep the line that it got in the end
            waited, replaced = rows["notes"] & WAITED > 0, np.zeros(len(batch), np.bool_)
            replaced[rows["source"][waited]] = True
            rows = rows[waited | ~replaced[rows["source"]]]
            rows["index"] = rows["source"]
        return rows, values

    def place(self, batch: Batch, streams: Streams) -> Int32:
        """The slots of the leading rows, as far as there is room for their streams."""
        return self._rules.place(batch, streams)

    def take(self, batch: Batch, slots: Int32, streams: Streams, waiting: Waiting) -> Admitted:
        """A ROW for each row of a batch that has just been placed, and one for each row that it releases."""
        schema, values = self._schema, np.require(batch.values, np.float64, ["C", "W"])
        if values.shape != (len(batch), len(schema.sensors) if batch.tag is None else 1):
            raise ValueError("the batch does not have the model's sensors")
        rows, earlier = _rows(schema, batch, slots), waiting.take(slots)
        if len(earlier.rows):
            rows, values = _with_earlier(rows, values, earlier)
        sources = Sources(batch, streams.rows_seen - len(batch), schema.columns.keep, earlier.sources)
        return self._rules.admit(Admitted(rows, values, sources), streams, waiting)


class _Records:
    """Each row stands alone, so there is no stream to keep and no order to restore."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def place(self, batch: Batch, streams: Streams) -> Int32:
        streams.rows_seen += len(batch)
        return np.full(len(batch), NO_SLOT, np.int32)

    def admit(self, arrived: Admitted, streams: Streams, waiting: Waiting) -> Admitted:
        rows, values, sources = arrived
        if sources.batch.tag is not None or self._schema.columns.resample:
            raise UserError(
                "Records are scored one by one, so readings cannot be assembled into them. "
                "Train without --records, or leave out --resample, --tag and --tag-from."
            )
        _compare_sensors(self._schema, rows, values)
        admit_records(rows, values)
        return arrived


class _Sequences:
    """Rows belong to streams, in which they follow one another."""

    def __init__(self, schema: Schema, timing: Timing) -> None:
        self._schema, self._timing, self._timed = schema, timing, schema.time_kind != "none"
        self._wraps = wrapping(timing, len(schema.sensors))

    def place(self, batch: Batch, streams: Streams) -> Int32:
        return streams.place(batch.names, batch.stream)

    def admit(self, arrived: Admitted, streams: Streams, waiting: Waiting) -> Admitted:
        schema, timing, (rows, values, sources) = self._schema, self._timing, arrived
        readings = bool(schema.columns.resample) or sources.batch.tag is not None
        readings |= bool(len(sources.earlier) and (rows["tag"] != WHOLE_ROW).any())
        if readings and not self._timed:
            raise UserError("Readings can be assembled into rows only by a model trained with --time.")
        if self._timed:
            rows["status"][rows["time"] == NO_TIME] = Status.NO_TIME
        rows["status"][rows["slot"] == NO_SLOT] = Status.NO_STREAM
        if self._timed:
            pace = Pace(timing.interval, timing.gap, timing.shortest, schema.time_kind == "date", readings)
            rows, values, left = put_in_order(rows, values, streams, pace)
            if len(left) or len(sources.earlier):
                waiting.add(Waiting(left, values[left["line"]], sources[left["source"]]))
        if readings:
            streams.hold(assembly_layout(len(schema.sensors)))
            values = assemble(
                rows,
                values,
                streams["interval"],
                streams["tags"],
                timing.interval,
                timing.max_age,
                self._wraps,
            )
        _compare_sensors(schema, rows, values)
        spacings = timing.shortest, timing.slow or timing.gap, timing.gap
        admit(rows, values, streams["clock"], self._timed, *spacings, timing.other_rate)
        return Admitted(rows, values, sources)


def _rows(schema: Schema, batch: Batch, slots: Int32) -> Table:
    keys = np.sort((slots.astype(np.int64) << 32) | np.arange(len(slots)))  # a stable sort, only quicker
    order = keys & 0xFFFFFFFF
    rows = np.zeros(len(order), ROW)
    rows["index"] = rows["source"] = rows["line"] = order
    rows["slot"], rows["time"], rows["tag"] = keys >> 32, batch.time[order], WHOLE_ROW
    if batch.tag is not None:
        rows["tag"] = batch.tag[order]
        rows["status"][rows["tag"] < 0] = Status.OTHER_TAG
    if batch.label is not None:
        rows["label"] = batch.label[order]
    if schema.columns.reset_on:
        rows["marker"] = markers(batch.extras[schema.columns.reset_on])[order]
    if batch.repairs is not None:  # each changes the marker, as --reset-on's column does
        rows["marker"] += (1 + batch.repairs[order]) * (rows["marker"] != 0 if schema.columns.reset_on else 1)
    for at, (name, categories) in enumerate(schema.categories.items()):
        rows["context"][:, at] = category_codes(batch.extras[name], categories)[order]
    for at, comparison in enumerate(schema.columns.comparisons):
        if comparison.column not in schema.sensors:
            fares = match(comparison, batch.extras[comparison.column], schema.file_format.decimal)
            rows["match"] |= np.where(fares == UNKNOWN, np.uint8(UNKNOWN << at % 7), fares)[order]
    return rows


def _with_earlier(rows: Table, values: Float64, earlier: Waiting) -> tuple[Table, Float64]:
    """Put each stream's waiting rows before its new ones."""
    old, width = earlier.rows, max(values.shape[1], earlier.values.shape[1])
    old["index"], old["repeat"] = -1, 0
    old["source"] = old["line"] = np.arange(len(rows), len(rows) + len(old))
    rows = np.concatenate([old, rows], dtype=ROW)
    values = np.concatenate([widened(values, width), widened(earlier.values, width)])
    return rows[np.argsort(rows["slot"], kind="stable")], values


def _compare_sensors(schema: Schema, rows: Table, values: Float64) -> None:
    """Apply the --where comparisons on sensors, which judge a row only once it has been put together."""
    for comparison in schema.columns.comparisons:
        if comparison.column in schema.sensors:
            due = np.flatnonzero(rows["status"] == Status.SCORED)
            readings = values[rows["line"][due], schema.sensors.index(comparison.column)]
            rows["match"][due] |= match(comparison, readings)
