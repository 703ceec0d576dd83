"""The rows to retrain on, from files and from a topic, with their labels."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stream_detector.errors import UserError, counted, listed
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.events import logged_events, read_events
from stream_detector.inputs.files.period import Span
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.messages import Decoder
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.kafka.client.tail import Tail
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.files import FileFormat, Period
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.models.retraining import Feedback
from stream_detector_training.evaluation.evaluate import usual_label
from stream_detector_training.retraining.marks import Mark
from stream_detector_training.retraining.thinning import thin


@dataclass(frozen=True)
class Sources:
    files: Sequence[Path]
    file_format: FileFormat
    events: Path | None
    period: Period
    feedback: Feedback
    messages: MessageFormat


def read_rows(model: Bundle, sources: Sources, marks: Sequence[Mark], say: Callable[[str], None]) -> Batch:
    """The files' rows, and then those of the topic that are later."""
    schema, parts = model.schema, list[Batch]()
    span, timed = Span.of(sources.period, schema, sources.file_format), schema.time_kind != "none"
    if sources.files:
        label = usual_label(schema, sources.files, sources.file_format)
        batches = read_batches(sources.files, schema, sources.file_format, label, events=None)
        parts.append(joined(span.select(batches, timed)))
    if sources.feedback.topic:
        moments = [
            (mark.stream, at) for mark in marks if mark.verdict for at in (mark.start, mark.end or mark.start)
        ]
        if sources.events:
            log = read_events(sources.events, schema, sources.file_format, ())
            moments += zip(log.streams, log.start.tolist(), strict=True)
        counts = Counter[str]()
        batches = span.select(_topic_batches(model, sources, counts), timed)
        kept, total = thin(_after(batches, parts[0] if parts and timed else None), model, moments)
        say(_account(sources.feedback.topic, total, len(kept or ()), counts["unread"]))
        if kept:
            parts.append(_like(kept, parts[0]) if parts else kept)
    if not parts:
        raise UserError(
            f"{listed(sources.feedback.topic)} has no row that the model can read. Give a longer --past, or see "
            "what `stream-detector run --check` says of its messages."
        )
    rows = joined(parts)
    if not sources.events:
        return rows
    times = rows.time[rows.time != NO_TIME]  # the log may cover far more than these rows do
    covered = Span(int(times.min()), min(int(times.max()) + model.gap, span.until)) if len(times) else span
    return logged_events(sources.events, schema, sources.file_format, rows, covered).onto(rows)


def _topic_batches(model: Bundle, sources: Sources, counts: Counter[str]) -> Iterator[Batch]:
    feedback, decoder = sources.feedback, Decoder(model.schema, sources.messages)
    since = time.time() - ticks(feedback.past) / TICKS if feedback.past else None
    with Tail(feedback, feedback.topic, since=since) as tail:
        while not tail.caught_up:
            for partition, messages in by_partition(tail.read()).items():
                batch, rejects, _ = decoder.decode(partition, messages)
                counts["unread"] += len(rejects)
                yield batch


def _after(batches: Iterator[Batch], files: Batch | None) -> Iterator[Batch]:
    """Where the files have a stream's rows too, theirs count, as they may have labels."""
    if files is None:
        yield from batches
        return
    last = np.full(len(files.names) + 1, NO_TIME)
    np.maximum.at(last, files.stream, files.time)
    until = dict(zip([*files.names, None], last.tolist(), strict=True))
    for batch in batches:
        own = np.array([until.get(name, NO_TIME) for name in (*batch.names, None)])
        yield batch[np.flatnonzero(batch.time > own[batch.stream])]


def _like(rows: Batch, files: Batch) -> Batch:
    """With the files' fields, so that the two can be joined."""
    if (rows.tag is None) != (files.tag is None):
        raise UserError("Of the files and the topic, only one has one tag a row; retrain on either alone.")
    return replace(
        rows,
        label=None if files.label is None else np.zeros(len(rows), np.bool_),
        cause=None if files.cause is None else np.full(len(rows), None, object),
    )


def _account(topics: Sequence[str], total: int, kept: int, unread: int) -> str:
    drawn = f" Kept {kept:,}, drawn from all over them." * (kept < total)
    return f"Read {counted(total, 'row')} from {listed(topics)}.{drawn}" + (
        f" {counted(unread, 'message')} could not be read." * bool(unread)
    )
