"""What `score` does: reading, scoring and writing run side by side."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import BinaryIO

import numpy as np
import polars as pl

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.engine.results import ISO_8601, Results
from stream_detector.engine.status import ADVICE, STATUS_NAMES, Status
from stream_detector.errors import listed
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.cells.spreadsheets import as_inert_text
from stream_detector.model.model import Bundle
from stream_detector.parallel import cores, read_ahead


class Tally:
    """Accounts for every row."""

    def __init__(self, model: Bundle) -> None:
        self._sensors = model.schema.sensors
        self._rows = np.zeros(len(Status), np.int64)
        self._missing = np.zeros(len(self._sensors), np.int64)
        self._alerts: Counter[str] = Counter()
        self._unfit: dict[str, None] = {}  # the streams with rows that no member fits

    def add(self, results: Results) -> None:
        self._rows += np.bincount(results.status, minlength=len(Status))
        self._missing += results.missing
        if len(unfit := np.flatnonzero(results.status == Status.NO_MEMBER)):
            self._unfit |= dict.fromkeys(
                results.batch.stream_column()[unfit].drop_nulls().unique(maintain_order=True)
            )
        self._alerts.update(
            alert.kind for alert in results.alerts if alert.state == "firing" and not alert.escalated
        )

    def __str__(self) -> str:
        rows = ", ".join(f"{n:,} {name}" for name, n in zip(STATUS_NAMES, self._rows, strict=True) if n)
        alerts = ", ".join(f"{n:,} {kind}" for kind, n in self._alerts.items())
        lines = [f"Rows: {rows or 'none'}.", f"Alerts fired: {alerts or 'none'}."]
        if lacking := [
            self._sensors[s] for s in np.argsort(-self._missing, kind="stable") if self._missing[s]
        ]:
            lines.append(f"Missing values: {self._missing.sum():,}, in {listed(lacking)}.")
        lines += [f"Without a member: rows of {listed(list(self._unfit))}."] * bool(self._unfit)
        least = {Status.LATE: self._rows.sum() / 100, Status.NO_MEMBER: 0}
        lines += [advice for status, advice in ADVICE.items() if self._rows[status] > least[status]]
        return "\n".join(lines)


def write_scores(
    model: Bundle,
    batches: Iterable[Batch],
    retire_after: int | None,
    scores: BinaryIO,
    alerts: BinaryIO | None,
) -> Tally:
    """`retire_after` is in ticks."""
    tally, engine = Tally(model), Engine(model)

    def write(raised: list[Alert]) -> None:
        if alerts:
            alerts.writelines(alert.model_dump_json().encode() + b"\n" for alert in raised)

    def scored() -> Iterator[Results]:
        for results in read_ahead(process_history(engine, batches, threads=cores())):
            tally.add(results)
            write(results.alerts)
            yield results
        if retire_after:
            write(engine.retire(engine.overdue(retire_after)))

    for number, frame in enumerate(_in_input_order(scored())):
        if frame["time"].dtype == pl.Float64:
            frame = frame.with_columns(pl.col("time").cast(pl.String).str.strip_suffix(".0"))
        text = io.BytesIO()
        as_inert_text(frame).write_csv(text, include_header=number == 0, datetime_format=ISO_8601)
        try:
            scores.write(text.getbuffer())
        except BrokenPipeError:  # as after `| head`; the alerts are still wanted
            if not alerts:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), scores.fileno())
    return tally


def _in_input_order(scored: Iterable[Results]) -> Iterator[pl.DataFrame]:
    """A file that was read in another order, such as one that is newest first, is held until its end."""
    for _, of_file in groupby(scored, lambda results: results.batch.origin):
        written, held, positions = 0, list[pl.DataFrame](), []
        for results in of_file:
            position = results.batch.position
            if not held and (position == np.arange(written + 1, written + 1 + len(position))).all():
                written += len(position)
                yield results.frame()
            else:
                held.append(results.frame())
                positions.append(position)
        if held:
            yield pl.concat(held)[np.argsort(np.concatenate(positions), kind="stable")]
