"""The engine's first stage, which needs no fitted model: puts rows in stream order and gives each a status."""

import numpy as np

from stream_detector.arrays import Float64, Int32
from stream_detector.engine.intake.assembly import assemble, assembly_layout
from stream_detector.engine.intake.clock import CLOCK, admit, admit_records
from stream_detector.engine.rows import ROW, Table, category_codes, markers, match
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing

_NO_TAGS = np.empty(0, np.int32)


class Intake:
    """Training passes its history through this too, so that it fits on the rows that serving would score."""

    def __init__(self, schema: Schema, timing: Timing, lookback: int) -> None:
        self._schema, self._timing = schema, timing
        self._patience = max(lookback, 2)
        self._comparisons = schema.columns.comparisons

    def take_history(self, batch: Batch) -> tuple[Table, Float64]:
        """`take`, from empty state and with room for every stream."""
        streams = Streams({"clock": CLOCK}, limit=len(batch.names) + 1)
        return self.take(batch, self.place(batch, streams), streams)

    def place(self, batch: Batch, streams: Streams) -> Int32:
        if self._schema.columns.records:
            return np.full(len(batch), NO_SLOT, np.int32)
        return streams.place(batch.names, batch.stream)

    def take(self, batch: Batch, slots: Int32, streams: Streams) -> tuple[Table, Float64]:
        """A ROW for each row of the batch, each stream's together, and the values that their `line` points into.

        Rows to be scored have the status SCORED.
        """
        schema, timing, timed = self._schema, self._timing, self._schema.time_kind != "none"
        rows, values = self._rows(batch, slots), np.require(batch.values, np.float64, ["C", "W"])
        if values.shape != (len(rows), len(schema.sensors) if batch.tag is None else 1):
            raise ValueError("the batch does not have the model's sensors")
        if not schema.columns.records:
            if timed:
                rows["status"][rows["time"] == NO_TIME] = Status.NO_TIME
            rows["status"][rows["slot"] == NO_SLOT] = Status.NO_STREAM
        assembles = bool(batch.tag is not None or schema.columns.resample)
        if assembles and schema.columns.records:
            raise UserError(
                "Records are scored one by one, so readings cannot be assembled into them. "
                "Train without --records, or leave out --resample, --tag and --tag-from."
            )
        if assembles and not timed:
            raise UserError("Readings can be assembled into rows only by a model trained with --time.")
        if assembles:
            streams.hold(assembly_layout(len(schema.sensors)))
            tags = _NO_TAGS if batch.tag is None else np.array(batch.tag, np.int32)
            state = streams["interval"], streams["tags"]
            values = assemble(rows, values, tags, *state, timing.interval, timing.max_age, self._patience)
        for comparison in self._comparisons:
            if comparison.column in schema.sensors:
                due = np.flatnonzero(rows["status"] == Status.SCORED)
                readings = values[rows["line"][due], schema.sensors.index(comparison.column)]
                rows["match"][due] = np.maximum(rows["match"][due], match(comparison, readings))
        if schema.columns.records:
            admit_records(rows, values)
        else:
            patience = 1 if assembles else self._patience  # assembly has already waited
            admit(rows, values, streams["clock"], timed, patience, timing.shortest, timing.gap)
        return rows, values

    def _rows(self, batch: Batch, slots: Int32) -> Table:
        keys = np.sort((slots.astype(np.int64) << 32) | np.arange(len(slots)))  # a stable sort, only quicker
        order = keys & 0xFFFFFFFF
        rows = np.zeros(len(order), ROW)
        rows["index"], rows["line"], rows["slot"], rows["time"] = order, order, keys >> 32, batch.time[order]
        if batch.label is not None:
            rows["label"] = batch.label[order]
        if self._schema.columns.reset_on:
            rows["marker"] = markers(batch.extras[self._schema.columns.reset_on])[order]
        for at, (name, categories) in enumerate(self._schema.categories.items()):
            rows["context"][:, at] = category_codes(batch.extras[name], categories)[order]
        for comparison in self._comparisons:
            if comparison.column not in self._schema.sensors:
                fares = match(comparison, batch.extras[comparison.column], self._schema.file_format.decimal)
                rows["match"] = np.maximum(rows["match"], fares[order])
        return rows
