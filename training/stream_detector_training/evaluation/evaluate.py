"""From a model, files and options to a summary."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.times import to_ticks
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.files.tables.sources import Source, list_runs, open_again
from stream_detector.model.file.schema import Schema
from stream_detector.model.model import Model
from stream_detector.settings.evaluation import Judging
from stream_detector.settings.files import FileFormat
from stream_detector.settings.training import horizon_ticks
from stream_detector_training.evaluation.backtest import Batches, backtest
from stream_detector_training.evaluation.summary import Summary, summarise


def evaluate(
    model: Model, data: Sequence[Source], judging: Judging, file_format: FileFormat, events: Path | None
) -> tuple[Summary, Batches]:
    """Also returns the way to read the data again, for the report."""
    schema, horizon = model.schema, _horizon(model, judging.horizon)
    since = _since(schema, judging.since, file_format) if judging.since else None
    label = judging.label or (None if events else _usual_label(schema, data, file_format))
    test = backtest(model, read_batches(data, schema, file_format, label, events), horizon, since)
    return summarise(test), partial(read_batches, data, schema, file_format)


def _horizon(model: Model, given: str | None) -> int | None:
    if given is None:
        return model.manifest.horizon
    if model.schema.columns.records:
        raise UserError("Records have no order, so there is nothing to warn ahead of. Leave out --horizon.")
    return horizon_ticks(given, model.manifest.timing.interval, model.schema.time_kind == "date")


def _since(schema: Schema, text: str, given: FileFormat) -> int:
    if schema.time_kind == "none" and schema.columns.records:
        raise UserError("These records have no time. Leave out --since, and give only the records to judge.")
    spelling = schema.file_format.ordered(given.order or schema.file_format.order)
    spelling = spelling.but(timezone=given.timezone or spelling.timezone)
    dated = schema.time_kind == "date"
    since = int(to_ticks(pl.Series([text]), "date" if dated else "counter", spelling)[0])
    if since == NO_TIME:
        wanted = (
            "a date such as 2026-03-01 or 2026-03-01T08:00"
            if dated
            else "a number, as this model has no dates"
        )
        raise UserError(f"--since: cannot read {quoted(text)}. Give {wanted}.")
    return since


def _usual_label(schema: Schema, data: Sequence[Source], given: FileFormat) -> str | None:
    """Later data often has no labels, and can still show how often the model alerts."""
    label, wanted = (
        schema.columns.label,
        [str(schema.columns.value)] if schema.columns.tag else schema.sensors,
    )
    tables = (open_again(source, given, schema.file_format, wanted) for _, source in list_runs(data))
    return label if label and any(table.get(label) for table in tables) else None
