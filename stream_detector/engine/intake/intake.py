"""From a batch to rows that are ready to be scored."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float64, Int32, Int64
from stream_detector.engine.intake.arrivals import Arrivals, stable_order
from stream_detector.engine.intake.assembly import assemble, assembly_layout, wrapping
from stream_detector.engine.intake.clock import CLOCK, admit, admit_records
from stream_detector.engine.intake.late import REACH, Pace
from stream_detector.engine.intake.order import ORDER_LAYOUT, put_in_order
from stream_detector.engine.intake.waiting import Sources, Waiting, widened
from stream_detector.engine.rows import ROW, WAITED, WHOLE_ROW, Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.comparisons import match
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing
from stream_detector.model.jit import compiled


class Admitted(NamedTuple):
    rows: (
        Table  # ROW, each stream's together and in the order to be scored. Those due have the status SCORED.
    )
    values: Float64  # what their `line` points into
    sources: Sources  # what their `source` points into


class Intake:
    """Training passes its history through this too, so that it fits on the rows that serving would score."""

    def __init__(self, schema: Schema, timing: Timing, read_with: Schema | None = None) -> None:
        """For a member, `read_with` is the schema of the batches, which have the other members' sensors too."""
        self._schema, self._sensors = schema, None
        if read_with and read_with.sensors != schema.sensors:
            self._sensors = np.array([read_with.sensors.index(name) for name in schema.sensors])
        self._rules = _Records(schema) if schema.columns.records else _Sequences(schema, timing)
        self.layout = {"clock": CLOCK} | ORDER_LAYOUT

    def take_history(self, batch: Batch) -> tuple[Table, Float64]:
        """A ROW for each row of the batch, from empty state and with room for every stream, and their values."""
        streams = Streams(self.layout)
        slots = streams.place_batch(batch, self._schema.columns.records)
        own = stable_order(slots)
        rows, values, _ = self.take(Arrivals(batch, self._schema), own, slots[own], streams, Waiting.empty())
        if len(rows) > len(batch):  # of a row that waited, keep the line that it got in the end
            waited, replaced = rows["notes"] & WAITED > 0, np.zeros(len(batch), np.bool_)
            replaced[rows["source"][waited]] = True
            rows = rows[waited | ~replaced[rows["source"]]]
            rows["index"] = rows["source"]
        return rows, values

    def take(
        self, arrivals: Arrivals, own: Int64, slots: Int32, streams: Streams, waiting: Waiting
    ) -> Admitted:
        """A ROW for each of the batch's rows `own`, which have these slots, and one for each row that they release."""
        rows, values = arrivals.rows(self._schema, self._sensors, own, slots)
        earlier = waiting.take(slots)
        if len(earlier.rows):
            rows, values = _with_earlier(rows, values, earlier, len(arrivals.batch))
        sources = Sources(arrivals.batch, arrivals.first, self._schema.columns.keep, earlier.sources)
        return self._rules.admit(Admitted(rows, values, sources), streams, waiting)


class _Records:
    """Each row stands alone, so there is no stream to keep and no order to restore."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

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

    def admit(self, arrived: Admitted, streams: Streams, waiting: Waiting) -> Admitted:
        schema, timing, (rows, values, sources) = self._schema, self._timing, arrived
        readings = bool(schema.columns.resample) or sources.batch.tag is not None
        readings |= bool(len(sources.earlier) and (rows["tag"] != WHOLE_ROW).any())
        if readings and not self._timed:
            raise UserError("Readings can be assembled into rows only by a model trained with --time.")
        _mark_unplaced(rows, self._timed)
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
        spacings = timing.shortest, timing.slow or timing.gap, timing.gap, REACH * timing.interval
        admit(rows, values, streams["clock"], self._timed, *spacings, timing.other_rate)
        return Admitted(rows, values, sources)


@compiled
def _mark_unplaced(rows: Table, timed: bool) -> None:
    for row in rows:
        if row.slot == NO_SLOT:
            row.status = Status.NO_STREAM.value
        elif timed and row.time == NO_TIME:
            row.status = Status.NO_TIME.value


def _with_earlier(rows: Table, values: Float64, earlier: Waiting, arrived: int) -> tuple[Table, Float64]:
    """Put each stream's waiting rows before its new ones. `arrived` is the length of the batch."""
    old, width = earlier.rows, max(values.shape[1], earlier.values.shape[1])
    old["index"], old["repeat"] = -1, 0
    old["source"], old["line"] = arrived + np.arange(len(old)), len(values) + np.arange(len(old))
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
