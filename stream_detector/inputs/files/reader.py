"""The one reader of files and frames, for every command that has a model."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stream_detector.inputs.batch import DEFAULT_STREAM, Batch
from stream_detector.inputs.files.batches import MatchedTable, joined
from stream_detector.inputs.files.events import logged_events
from stream_detector.inputs.files.period import ALWAYS, Span
from stream_detector.inputs.files.tables.frames import open_frame
from stream_detector.inputs.files.tables.sources import Run, Source, list_runs, open_again
from stream_detector.model.file.schema import Schema
from stream_detector.parallel import read_ahead
from stream_detector.settings.files import FileFormat

NO_OPTIONS = FileFormat()


def read_batches(
    sources: Sequence[Source],
    schema: Schema,
    file_format: FileFormat = NO_OPTIONS,
    label: str | None = None,
    events: Path | None = None,
    span: Span = ALWAYS,
) -> Iterator[Batch]:
    """Every data row, each file's oldest first, in batches of bounded size.

    `file_format` holds the options given now, which outrank what the model remembers. Rows get labels only
    from a `label` column or an `events` log that is named here. Entries of the log outside `span` are not used.
    """
    columns, units = schema.columns, dict(schema.units)
    wanted = [str(columns.tag), str(columns.value)] if columns.tag else list(schema.sensors)
    wanted += [name for name in (columns.stream, label, *schema.extras) if name]
    cause = columns.cause if label or events else None

    def matched(run: Run) -> MatchedTable:
        table = open_again(run[1], file_format, schema.file_format, wanted)
        return MatchedTable(table, schema, run[0], label, cause).settle(file_format, units)

    runs = in_time_order(list_runs(sources, events), schema, matched)

    def batches(keys_only: bool = False) -> Iterator[Batch]:
        for run in runs:
            yield from matched(run).batches(keys_only)

    marked = events and logged_events(events, schema, file_format, joined(batches(keys_only=True)), span)
    done = 0
    for batch in read_ahead(batches()):
        yield marked.onto(batch, done) if marked else batch
        done += len(batch)


def read_frame(frame: Source, schema: Schema) -> Batch:
    """The rows of a pandas or polars frame, in the order given."""
    table = open_frame(frame)
    return MatchedTable(table, schema, DEFAULT_STREAM).batch(table.cells)


def in_time_order(runs: list[Run], schema: Schema, matched: Callable[[Run], MatchedTable]) -> list[Run]:
    """As given, unless a stream goes on from one file to an earlier one, as from apr.csv to feb.csv."""
    if len(runs) == 1 or not (schema.columns.stream and schema.timed):
        return runs
    starts = [matched(run).first_times() for run in runs]
    latest: dict[str | None, int] = {}
    for start in starts:
        if any(time < latest.get(stream, time) for stream, time in start.items()):
            earliest = [min(times.values(), default=0) for times in starts]
            return [runs[i] for i in sorted(range(len(runs)), key=earliest.__getitem__)]
        latest |= start
    return runs
