"""Reads a whole history for training, and settles the schema that the model will remember."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from stream_detector.arrays import Float64
from stream_detector.errors import UserError, listed, no_column
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.cells.names import fold, to_text
from stream_detector.inputs.cells.numbers import is_text, to_numbers
from stream_detector.inputs.files.batches import MatchedTable, joined
from stream_detector.inputs.files.choices import Options, Unsettled, quiet_log
from stream_detector.inputs.files.events import logged_events
from stream_detector.inputs.files.period import Span
from stream_detector.inputs.files.reader import NO_OPTIONS, in_time_order
from stream_detector.inputs.files.tables.frames import InMemory
from stream_detector.inputs.files.tables.sources import Run, Source, list_runs, open_table
from stream_detector.inputs.files.tables.table import Table, no_rows
from stream_detector.inputs.files.time_column import settle_time
from stream_detector.inputs.infer.account import History
from stream_detector.inputs.infer.context import categories_of
from stream_detector.inputs.infer.repeats import check_one_row_a_time
from stream_detector.inputs.infer.roles import named_columns, settle_columns, sort_columns
from stream_detector.model.file.schema import MAX_SENSORS, Schema, TimeKind
from stream_detector.parallel import read_ahead
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat, Period

__all__ = ["History", "read_history"]

_COUNTER = re.compile(
    r"(.+\.(?=seq))?(record|rec|row|index|idx|id|seq|sequence|sample|cycle|step|#)?(n[or]\.?|num|number|id)?"
)
_CHOICES = 6
_STEP = 20_000  # rows worked on at once


def read_history(
    sources: Sequence[Source],
    columns: Columns,
    file_format: FileFormat = NO_OPTIONS,
    events: Path | None = None,
    period: Period | None = None,
) -> History:
    """All rows of the period as one batch, each file's oldest first. The first file says which columns there are,
    or with --by all do.

    A refusal offers only the options with which the first rows were seen to be read.
    """
    if columns.events_where and not events:
        raise UserError("--events-where picks entries of a maintenance log; name the log with --events.")
    if columns.cause and not (events or columns.label):
        raise UserError(
            "--cause says which failure each event was; mark the events with --label or --events."
        )

    def attempt(options: Options) -> None:
        own = {key: value for key, value in options.items() if key in Columns.model_fields}
        spelling = file_format.but(**{key: options[key] for key in options.keys() - own})
        rows = _read(list_runs(sources, events), columns.model_copy(update=own), spelling, batches=1).rows
        if np.isnan(rows.values).all(axis=1).mean() > 0.5:
            raise UserError("Most rows are empty.")

    try:
        return _read(list_runs(sources, events), columns, file_format, events, period)
    except Unsettled as doubt:
        with quiet_log():
            working = list(islice(doubt.working(attempt, {}), _CHOICES))
        raise Unsettled(doubt.cause, working, doubt.otherwise) from None


def _read(
    runs: list[Run], columns: Columns, file_format: FileFormat, events: Path | None = None,
    period: Period | None = None, batches: int | None = None,
) -> History:  # fmt: skip
    wanted = [*named_columns(columns), *columns.ignore]
    first = open_table(runs[0][1], file_format, wanted, whole=True)
    if first.sample.is_empty():
        raise no_rows(first.name)
    others = runs[1:] if columns.by else []
    fleet = _with_other_columns(first, (open_table(source, file_format, wanted) for _, source in others))
    columns = settle_columns(first, columns, fleet)
    possible, left_out = sort_columns(fleet, columns)
    cause = fleet.get(columns.cause or "")

    def opened(run: Run) -> Table:
        names = [*named_columns(columns), *([] if columns.tag else possible)]
        return first if run[0] == runs[0][0] else open_table(run[1], file_format, names)

    if columns.tag:
        possible = _tags(map(opened, runs), columns, left_out)
    elif not columns.by:
        left_out |= _not_in_all(first, possible, map(opened, runs[1:]))
        possible = [column for column in possible if column not in left_out]
    kind, settled = _settle_time(map(opened, runs), columns, file_format)
    base = Schema(sensors=("",), columns=columns, file_format=settled, time_kind=kind)
    schema = _schema(fleet, possible, left_out, base)
    compared = [c.column for c in schema.columns.comparisons if fleet.get(c.column)]  # may prove no sensors
    context = [name for name in schema.columns.context if fleet.get(name)]  # so may these
    kept = schema.columns.model_copy(update={"keep": (*columns.keep, *compared, *context)})
    reading = schema.model_copy(update={"columns": kept})
    marks, units = [], dict[str, str]()

    def matched(run: Run) -> MatchedTable:
        rows = MatchedTable(opened(run), reading, run[0], columns.label, cause).settle(file_format, units)
        marks.append(rows.format.decimal)
        extra = [column for column in sort_columns(rows.table, columns)[0] if not fleet.get(column)]
        left_out.update(dict.fromkeys(extra, f"not in {first.name}"))
        return rows

    ordered = in_time_order(runs, schema, matched)
    span = Span.of(period or Period(), schema, file_format)
    parts = read_ahead(islice((batch for run in ordered for batch in matched(run).batches()), batches))
    rows = joined(span.select(parts, timed=kind != "none"))
    unfit = _unfit(fleet, rows, schema)
    left_out = {name: why for name, why in (left_out | unfit).items() if name not in {*context, *compared}}
    rows = _keep_sensors(rows, [sensor not in unfit for sensor in possible])
    schema = schema.model_copy(update={"file_format": settled.but(decimal=next(filter(None, marks), None))})
    schema = _schema(fleet, [sensor for sensor in possible if sensor not in unfit], left_out, schema)
    units = {sensor: units[sensor] for sensor in schema.sensors if sensor in units}
    rows = replace(rows, extras=pl.DataFrame([rows.extras[name] for name in schema.extras]))
    schema = schema.model_copy(update={"categories": categories_of(schema, rows), "units": units})
    if events:
        rows = logged_events(events, schema, file_format, rows, span).onto(rows)
    if columns.cause and rows.cause is None and not batches:
        place = f"{first.name} (and {events} too)" if events else first.name
        raise no_column(place, columns.cause, first.columns)
    history = History(schema, rows, left_out, first.name if len(runs) == 1 else f"{len(runs)} files")
    check_one_row_a_time(first, history)
    return history


def _with_other_columns(top: Table, others: Iterator[Table]) -> Table:
    """The top rows of every column, each from the first table that has it."""
    for table in others:
        if new := [column for column in table.columns if not (top.get(column) or column in table.unnamed)]:
            names = [*("" if column in top.unnamed else column for column in top.columns), *new]
            cells = pl.concat([top.sample[top.columns], table.sample[new]], how="horizontal_extend")
            top = InMemory(top.name, names, cells)
    return top


def _schema(table: Table, sensors: list[str], left_out: dict[str, str], base: Schema) -> Schema:
    """With these sensors, and with the history's spelling of the columns or tags in --where and --context."""
    if not sensors:
        reasons = "".join(f" {listed([name])}: {why}." for name, why in list(left_out.items())[:3])
        raise UserError(
            f"{table.name} has no column of numbers to use as a sensor; check --separator and --header-row.{reasons}"
        )
    if len(sensors) > MAX_SENSORS:
        raise UserError(
            f"{table.name} has {len(sensors):,} sensors, and the limit is {MAX_SENSORS:,}; "
            "export fewer, or leave some out with --ignore."
        )
    known = {fold(name): name for name in (*table.columns, *sensors)}

    def spelled(name: str) -> str:
        if fold(name) not in known:
            raise no_column(table.name, name, list(known.values()))
        return table.get(name) or known[fold(name)]

    conditions = zip(base.columns.where, base.columns.comparisons, strict=True)
    where = tuple(text.replace(c.column, spelled(c.column), 1) for text, c in conditions)
    context = tuple(map(spelled, base.columns.context))
    columns = base.columns.model_copy(update={"where": where, "context": context})
    return base.model_copy(update={"sensors": tuple(sensors), "columns": columns})


def _not_in_all(first: Table, possible: list[str], others: Iterator[Table]) -> dict[str, str]:
    """A column of notes may be absent from some files; a sensor may not."""
    wordy = [column for column in possible if not to_numbers(first.sample[column], "point").count()]
    return {
        c: f"not in {table.name}" for table in (others if wordy else ()) for c in wordy if not table.get(c)
    }


def _settle_time(tables: Iterator[Table], columns: Columns, given: FileFormat) -> tuple[TimeKind, FileFormat]:
    """Any one file may show the order of day and month for all."""
    if not columns.time:
        return "none", given
    refusals = []
    for table in tables:
        try:
            return settle_time(table, [table.find(name) for name in columns.time], given, NO_OPTIONS)
        except UserError as error:
            refusals.append(error)
    raise refusals[0]


def _tags(tables: Iterator[Table], columns: Columns, left_out: dict[str, str]) -> list[str]:
    """The tags that may be sensors, in the order of their names."""
    tags: dict[str, str] = {}
    known = set()
    for table in tables:
        column = table.find(str(columns.tag))
        known |= set(map(fold, table.columns))
        for cells in table.chunks([column]):
            for tag in to_text(cells[column]).drop_nulls().unique(maintain_order=True):
                tags.setdefault(fold(tag), tag)
            if len(tags) > 10 * MAX_SENSORS:
                return list(tags.values())
    for name in columns.ignore:
        if fold(name) in tags:
            left_out[tags.pop(fold(name))] = "named in --ignore"
        elif fold(name) not in known:
            raise no_column("The history", name, list(tags.values()))
    markers = [tag for tag in tags.values() if tag.startswith("$") and tag.endswith("$")]
    left_out.update(dict.fromkeys(markers, "a marker of the logging system"))
    return [tag for _, tag in sorted(tags.items()) if tag not in markers]


def _unfit(table: Table, rows: Batch, schema: Schema) -> dict[str, str]:
    """The columns that turn out to be no sensors once all their rows are seen, with the reasons."""
    if rows.tag is not None:
        read = set(np.unique(rows.tag[~np.isnan(rows.values[:, 0])]))
        return {tag: "it has no numbers" for i, tag in enumerate(schema.sensors) if i not in read}
    counts = sum((~np.isnan(rows.values[i : i + _STEP])).sum(axis=0) for i in range(0, len(rows), _STEP))
    top = np.argsort(rows.stream[:_STEP], kind="stable")
    steps = np.diff(rows.values[top], axis=0)[np.diff(rows.stream[top]) == 0]
    unfit = {}
    for i, (sensor, count) in enumerate(zip(schema.sensors, np.asarray(counts), strict=True)):
        cells, own_steps = table.sample[sensor], steps[:, i]
        if schema.columns.by:  # other types of machine lack it
            own_steps = own_steps[~np.isnan(own_steps)]
        if 2 * count < len(rows) and is_text(cells) and (not count or _varied(cells)):
            unfit[sensor] = "it holds text"
        elif not count:
            unfit[sensor] = "it has no numbers"
        elif _counts_rows(sensor, own_steps):
            unfit[sensor] = "it counts rows"
    return unfit


def _counts_rows(name: str, steps: Float64) -> bool:
    """A column that always steps by one. If it is named like a counter, it is enough that it mostly rises."""
    if _COUNTER.fullmatch(fold(name)) and len(steps) > 1:
        return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.9)
    return len(steps) >= 100 and bool(max((steps == 1).mean(), (steps == -1).mean()) > 0.99)


def _varied(cells: pl.Series) -> bool:
    """Ids and notes vary; a sensor that was out of service repeats a few words."""
    text = to_text(cells)
    return text.n_unique() > 10 or bool(text.str.contains(r"^\p{L}+[-_]?\d+$").any())


def _keep_sensors(rows: Batch, keep: list[bool]) -> Batch:
    if all(keep):
        return rows
    if rows.tag is not None:
        renumbered = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1).astype(np.int32)
        return replace(rows, tag=renumbered[rows.tag])
    values, width = rows.values, sum(keep)
    for start in range(0, len(rows), _STEP):  # in place, as a copy might not fit in memory
        part = values[start : start + _STEP, keep].ravel()
        values.reshape(-1)[start * width : start * width + len(part)] = part
    values.resize((len(rows), width), refcheck=False)
    return rows
