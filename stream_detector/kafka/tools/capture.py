"""Saves a stretch of a topic as a file to train on."""

import io
import logging
import math
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from threading import Event
from typing import IO, BinaryIO

import polars as pl
from confluent_kafka import Message

from stream_detector.engine.results import ISO_8601
from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.cells.spreadsheets import as_inert_text
from stream_detector.inputs.messages import Reason
from stream_detector.inputs.messages.mapping.matching import loosely
from stream_detector.inputs.messages.survey import STREAM, TIMESTAMP, Survey
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.kafka.client.tail import Tail
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.sources import flag
from stream_detector.settings.tools import Capturing

log = logging.getLogger(__name__)

_LOT_MESSAGES = 20_000
_LOT_BYTES = 32 << 20
_LOT_SECONDS = 1.0
_PROGRESS_SECONDS = 10.0


def capture(
    connection: Connection, capturing: Capturing, message_format: MessageFormat, file: BinaryIO, stop: Event
) -> str:
    """Writes the CSV, and returns an account of it with the commands that come next.

    A field may first appear in the last message, so rows wait on disk until the header is known.
    """
    survey = Survey(message_format)
    refused: Counter[Reason] = Counter()
    details: dict[Reason, str] = {}
    most = capturing.max_rows or 2**62
    with tempfile.TemporaryFile(dir=capturing.out.parent) as disk:
        spool = _Spool(disk)
        for messages in _lots(connection, capturing, stop):
            for partition, group in by_partition(messages).items():
                frame, rejects = survey.read(partition, group)
                spool.add(frame.head(most - spool.rows))
                refused.update(reject.reason for reject in rejects)
                details = {reject.reason: reject.detail for reject in rejects} | details
            if spool.rows >= most:
                break
        unread = [f"Left out {count:,} as {reason}. {details[reason]}" for reason, count in refused.items()]
        if not spool.rows:
            fix = " ".join(unread) or "Give --duration, such as 10m, to wait for messages."
            raise UserError(f"There was no row to capture on {listed(capturing.topic)}. {fix}")
        added = {} if survey.time_columns else {TIMESTAMP: _free_name("time", survey)}
        if spool.with_stream:
            added[STREAM] = _free_name("stream", survey)
        spool.write_csv(file, added | {name: name for name in survey.columns})
    account = f"Wrote {spool.rows:,} rows to {capturing.out}. Fields: {listed(list(survey.columns))}."
    return "\n".join([account, *unread, *_next_steps(connection, capturing, message_format, survey, added)])


def _lots(connection: Connection, capturing: Capturing, stop: Event) -> Iterator[list[Message]]:
    since = time.time() - ticks(capturing.past) / TICKS if capturing.past else None
    listen = math.inf if capturing.start == "latest" else 0.0
    end = time.monotonic() + (ticks(capturing.duration) / TICKS if capturing.duration else listen)
    with Tail(connection, capturing.topic, 0 if capturing.start == "latest" else None, since) as tail:
        log.info("Reading %s. Ctrl-C stops and saves.", ", ".join(capturing.topic))
        count, told, done = 0, -math.inf, False
        while not done:
            lot: list[Message] = []
            size, due = 0, time.monotonic() + _LOT_SECONDS
            while not done and len(lot) < _LOT_MESSAGES and size < _LOT_BYTES and time.monotonic() < due:
                messages = tail.read()
                lot += messages
                size += sum(map(len, messages))
                done = stop.is_set() or (tail.caught_up and time.monotonic() >= end)
            yield lot
            count += len(lot)
            if lot and not done and time.monotonic() > told + _PROGRESS_SECONDS:
                told = time.monotonic()
                log.info("Read %s messages.", f"{count:,}")


class _Spool:
    """Frames on disk."""

    def __init__(self, disk: IO[bytes]) -> None:
        self._disk = disk
        self._sizes: list[int] = []
        self.rows = 0
        self.with_stream = 0

    def add(self, frame: pl.DataFrame) -> None:
        if len(frame):
            self._sizes.append(self._disk.write(frame.write_ipc(None, compression="lz4").getbuffer()))
            self.rows += len(frame)
            self.with_stream += frame[STREAM].count()

    def write_csv(self, file: BinaryIO, names: dict[str, str]) -> None:
        """`names` has the heading of each column. Those that a frame lacks are empty."""
        self._disk.seek(0)
        for number, size in enumerate(self._sizes):
            columns = pl.read_ipc(io.BytesIO(self._disk.read(size))).to_dict()
            empty = columns[STREAM].clear(len(columns[STREAM]))
            frame = pl.DataFrame({heading: columns.get(name, empty) for name, heading in names.items()})
            as_inert_text(frame).write_csv(file, include_header=number == 0, datetime_format=ISO_8601)


def _free_name(name: str, survey: Survey) -> str:
    while name.replace("_", "") in map(loosely, survey.columns):
        name = f"kafka_{name}"
    return name


def _next_steps(
    connection: Connection,
    capturing: Capturing,
    settings: MessageFormat,
    survey: Survey,
    added: dict[str, str],
) -> list[str]:
    train = ["--time", ",".join(survey.time_columns) or added[TIMESTAMP]]
    if STREAM in added:
        train += ["--stream", added[STREAM]]
    tag, value = (
        survey.column_of(name) for name in (settings.tag_from or "tag", settings.value_from or "value")
    )
    if tag and value:
        train += ["--tag", tag, "--value", value]
    run = [word for topic in capturing.topic for word in ("--topic", topic)]
    for name in ("stream_from", "time_from", "rows_from", "schema_registry"):
        if given := getattr(settings, name):
            run += [flag(name), given if isinstance(given, str) else ",".join(given)]
    run += [word for column, field in settings.field.items() for word in ("--field", f"{column}={field}")]
    if not (survey.time_columns or settings.time_from):
        run += ["--time-from", "kafka"]
    if STREAM not in added:
        run += ["--stream-from", "topic"]
    lines = [
        "Next:",
        _command("train", str(capturing.out), "--out", "plant.model", *train),
        _command("run", "plant.model", "--brokers", connection.brokers, *run),
    ]
    secret = {
        "--kafka": connection.kafka,
        "--registry": settings.registry,
    }
    if again := [name for name, given in secret.items() if given]:
        lines.append(f"Give run {' and '.join(again)} as you did here.")
    if STREAM not in added:
        lines.append(
            "The messages have no key, so these commands take them all for one machine. "
            "If a field names the machine, capture again with --stream-from FIELD."
        )
    return lines


def _command(*words: str) -> str:
    return "  stream-detector " + " ".join(shlex.quote(w) if w.isprintable() else quoted(w) for w in words)
