"""From a model, files and options to a summary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.files.period import Span
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.files.tables.sources import Source, list_runs, open_again
from stream_detector.model.file.schema import Schema
from stream_detector.model.model import Bundle
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector.settings.models.training import horizon_ticks
from stream_detector_training.evaluation.backtest import Batches, backtest
from stream_detector_training.evaluation.summary import Summary, summarise


def evaluate(
    model: Bundle, data: Sequence[Source], judging: Judging, file_format: FileFormat, events: Path | None
) -> tuple[Summary, Batches]:
    """Also returns the way to read the data again, for the report."""
    schema, horizon = model.schema, judging_horizon(model, judging.horizon)
    span, timed, read = Span.of(judging, schema, file_format), schema.time_kind != "none", 0
    label = judging.label or (None if events else usual_label(schema, data, file_format))
    before_until = Span(until=span.until)  # rows before --since still warm the state

    def counted(batches: Iterable[Batch]) -> Iterator[Batch]:
        nonlocal read
        for batch in batches:
            read += len(batch)
            yield batch

    batches = before_until.select(
        counted(read_batches(data, schema, file_format, label, events, span)), timed
    )
    test = backtest(model, batches, horizon, None if span.since == NO_TIME else span.since)
    if read > test.rows_read:
        test = replace(test, rows_read=read, left_out=test.left_out | {"from_until": read - test.rows_read})
    return summarise(test), lambda: before_until.select(
        read_batches(data, schema, file_format, label, events, span), timed
    )


def judging_horizon(model: Bundle, given: str | None) -> int | None:
    if given is None:
        return model.horizon
    if model.schema.columns.records:
        raise UserError("Records have no order, so there is nothing to warn ahead of. Leave out --horizon.")
    interval = max(member.manifest.timing.interval for member in model.members)
    return horizon_ticks(given, interval, model.schema.time_kind == "date")


def usual_label(schema: Schema, data: Sequence[Source], given: FileFormat) -> str | None:
    """Later data often has no labels, and can still show how often the model alerts."""
    label, wanted = (
        schema.columns.label,
        [str(schema.columns.value)] if schema.columns.tag else schema.sensors,
    )
    tables = (open_again(source, given, schema.file_format, wanted) for _, source in list_runs(data))
    return label if label and any(table.get(label) for table in tables) else None
