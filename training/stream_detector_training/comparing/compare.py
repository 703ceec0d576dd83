"""Scores the same rows with two models."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from stream_detector.arrays import Bool
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.cells.times import DAY
from stream_detector.inputs.files.period import Span
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.files.tables.sources import Source
from stream_detector.model.model import Bundle
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector.settings.sources import flag
from stream_detector_training.comparing.comparison import Comparison, Side
from stream_detector_training.comparing.planted import caught, choose_faults
from stream_detector_training.evaluation.backtest import Backtest, backtest
from stream_detector_training.evaluation.evaluate import judging_horizon, usual_label
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.measures.verdict import reach_verdict

Reader = Callable[[Bundle], Iterable[Batch]]
"""Reads the data from its beginning, as this model takes it."""


def compare_on_files(
    old: Bundle,
    new: Bundle,
    data: Sequence[Source],
    judging: Judging,
    file_format: FileFormat,
    events: Path | None,
) -> Comparison:
    for name in ("time", "stream", "records", "tag", "resample"):
        if getattr(old.schema.columns, name) != getattr(new.schema.columns, name):
            raise UserError(
                f"The models differ in {flag(name)}, so their rows cannot be paired; run `evaluate` on each instead."
            )
    span = Span.of(judging, old.schema, file_format)
    usual = (usual_label(model.schema, data, file_format) for model in (old, new))
    label = judging.label or (None if events else next(filter(None, usual), None))

    def read(model: Bundle) -> Iterable[Batch]:
        batches = read_batches(data, model.schema, file_format, label, events, span)
        return Span(until=span.until).select(batches, model.schema.time_kind != "none")

    horizon = judging_horizon(old, judging.horizon) or new.horizon
    return compare(old, new, read, horizon, None if span.since == NO_TIME else span.since)


def compare(
    old: Bundle,
    new: Bundle,
    read: Reader,
    horizon: int | None,
    since: int | None = None,
    only: Bool | None = None,
) -> Comparison:
    """On the rows that neither was trained on. `since` (ticks) narrows them, as does `only` (rows read,)."""
    tests = [_backtest(name, model, read, horizon, since) for name, model in (("old", old), ("new", new))]
    rows = _paired_rows(tests[0].rows, tests[1].rows, only)
    schema, dated = old.schema, old.schema.time_kind == "date"
    timeline = timeline_of(rows[0], horizon, schema.columns.records, "stream")
    timeline = timeline.without(rows[1]["status"] == Status.SKIPPED)
    quiet = timeline.normal & ~np.isnan(rows[0]["score"]) & ~np.isnan(rows[1]["score"])
    contexts = {*schema.columns.context, *new.schema.columns.context}
    sensors = [name for name in schema.sensors if name in new.schema.sensors and name not in contexts]
    faults = choose_faults(rows[0], tests[0].names, quiet, timeline.firsts, schema, sensors, read(old))

    def side(model: Bundle, test: Backtest, own: Table) -> Side:
        verdict = reach_verdict(
            timeline, own["alerting"], own["score"], test.model.manifest.policy.threshold,
            labelled=test.labelled, days=timeline.duration(old.gap) / DAY if dated else 0, calendar=None,
        )  # fmt: skip
        heard = caught(model, read(model), faults, own)
        return Side(model.id, own, test.firing, verdict, heard, test.left_out.get("no_member", 0))

    sides = side(old, tests[0], rows[0]), side(new, tests[1], rows[1])
    return Comparison(schema, horizon, tests[0].names, timeline, faults, *sides)


def _backtest(name: str, model: Bundle, read: Reader, horizon: int | None, since: int | None) -> Backtest:
    try:
        return backtest(model, read(model), horizon, since)
    except UserError as error:
        raise UserError(f"With the {name} model: {error}") from None


def _paired_rows(old: Table, new: Table, only: Bool | None) -> tuple[Table, Table]:
    """The rows that both have, in the old one's order."""
    old = old[np.isin(old["number"], new["number"]) & (True if only is None else only[old["number"]])]
    if np.isnan(old["score"]).all():
        raise UserError("Each row that one model has not seen, the other was trained on. Give later rows.")
    order = np.argsort(new["number"])
    return old, new[order[new["number"].searchsorted(old["number"], sorter=order)]]
