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
from stream_detector.errors import UserError, listed
from stream_detector.inputs.cells.numbers import is_text
from stream_detector.inputs.cells.spreadsheets import as_inert_text
from stream_detector.inputs.files.choices import Options, Unsettled, as_flags, quiet_log
from stream_detector.inputs.infer.history import read_history
from stream_detector.inputs.messages import Reason
from stream_detector.inputs.messages.documents import loosely
from stream_detector.inputs.messages.survey import STREAM, TIMESTAMP, Survey
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.tools.captured_columns import reading_roles, with_short_tags
from stream_detector.settings.base import TICKS, ticks
from stream_detector.settings.columns import Columns
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.tools import Capturing

log = logging.getLogger(__name__)

_LOT_MESSAGES = 20_000
_LOT_BYTES = 32 << 20
_LOT_SECONDS = 1.0
_PROGRESS_SECONDS = 10.0
_LISTS = "Lists of plain values, and lists beside a row's own readings, are not read."
_MOST_TIMES = (
    0.9  # if the time's field is in fewer rows, it lies in several, and the file gets a column of its own
)
_TRIED_ROWS = 20_000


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
                spool.add(with_short_tags(frame.head(most - spool.rows), survey, message_format))
                refused.update(reject.reason for reject in rejects)
                details = {reject.reason: reject.detail for reject in rejects} | details
            if spool.rows >= most:
                break
        unread = [f"Left out {count:,} as {reason}. {details[reason]}" for reason, count in refused.items()]
        if not spool.rows:
            fix = " ".join(unread) or "Give --duration, such as 10m, to wait for messages."
            raise UserError(f"There was no row to capture on {listed(capturing.topic)}. {fix}")
        filled = [name for name in survey.columns if spool.filled[name]]
        empty = [name for name in survey.columns if not spool.filled[name]]
        if empty and not {name for name in spool.numeric if name not in survey.time_columns}:
            raise UserError(f"No field holds a reading, and {listed(empty)} would be empty. {_LISTS}")
        times = [
            name for name in survey.time_columns if spool.filled[name] > spool.filled[TIMESTAMP] * _MOST_TIMES
        ]
        added = {} if times else {TIMESTAMP: _free_name("time", survey)}
        if spool.filled[STREAM]:
            added[STREAM] = _free_name("stream", survey)
        headings = added | {name: name for name in filled}
        spool.write_csv(file, headings)
        top = pl.concat(spool.frames(headings, _TRIED_ROWS), how="vertical_relaxed")
    lines = [f"Wrote {spool.rows:,} rows to {capturing.out}. Fields: {listed(filled)}.", *unread]
    lines += [f"Left out, as they held no value: {listed(empty)}. {_LISTS}"] * bool(empty)
    roles: Options = {"time": tuple(times) or (added[TIMESTAMP],)}
    roles |= {"stream": added[STREAM]} if STREAM in added else {}
    roles |= reading_roles(top.drop(times), survey, message_format)
    return "\n".join(
        lines + _next_steps(connection, capturing, message_format, roles, top, not survey.time_columns)
    )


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
        self.filled: Counter[str] = Counter()  # each column's cells that are not empty
        self.numeric: set[str] = set()

    def add(self, frame: pl.DataFrame) -> None:
        if len(frame):
            self._sizes.append(self._disk.write(frame.write_ipc(None, compression="lz4").getbuffer()))
            self.rows += len(frame)
            self.filled.update({column.name: column.count() for column in frame})
            new = (
                column
                for column in frame.drop(STREAM, TIMESTAMP, *self.numeric, strict=False)
                if column.count()
            )
            self.numeric |= {column.name for column in new if not is_text(column.drop_nulls().head(50))}

    def frames(self, names: dict[str, str], rows: float = math.inf) -> Iterator[pl.DataFrame]:
        """Until they have so many rows. `names` has the heading of each column. Those that a frame lacks are empty."""
        self._disk.seek(0)
        for size in self._sizes:
            if rows > 0:
                columns = pl.read_ipc(io.BytesIO(self._disk.read(size))).to_dict()
                empty = columns[STREAM].clear(len(columns[STREAM]))
                rows -= len(empty)
                yield pl.DataFrame({heading: columns.get(name, empty) for name, heading in names.items()})

    def write_csv(self, file: BinaryIO, names: dict[str, str]) -> None:
        for number, frame in enumerate(self.frames(names)):
            as_inert_text(frame).write_csv(file, include_header=number == 0, datetime_format=ISO_8601)


def _free_name(name: str, survey: Survey) -> str:
    while name.replace("_", "") in map(loosely, survey.columns):
        name = f"kafka_{name}"
    return name


def _next_steps(
    connection: Connection, capturing: Capturing, settings: MessageFormat, roles: Options, top: pl.DataFrame,
    kafka_time: bool,
) -> list[str]:  # fmt: skip
    """The options for `train` are tried on `top`, the first rows of the file."""
    try:
        with quiet_log():
            read_history([top], Columns(**roles))
    except UserError as error:
        if not (isinstance(error, Unsettled) and len(error.choices) == 1):
            return [f"`train` cannot read it yet. {str(error).replace('frame', 'The file', 1)}"]
        roles = roles | error.choices[0]
    names = ("stream_from", "time_from", "rows_from", "quality_from", "schema_registry", "field")
    run = {name: given for name in names if (given := getattr(settings, name))}
    run |= {"time_from": ("kafka",)} if kafka_time and not settings.time_from else {}
    run |= {} if "stream" in roles else {"stream_from": ("topic",)}
    where = [{"brokers": connection.brokers}, *({"topic": topic} for topic in capturing.topic)]
    lines = [
        "Next:",
        f"  stream-detector train {shlex.quote(str(capturing.out))} --out plant.model {as_flags(roles)}",
        f"  stream-detector run plant.model {' '.join(map(as_flags, [*where, run]))}".rstrip(),
    ]
    secret = {
        "--kafka": connection.kafka,
        "--registry": settings.registry,
    }
    if again := [name for name, given in secret.items() if given]:
        lines.append(f"Give run {' and '.join(again)} as you did here.")
    if "stream" not in roles:
        lines.append(
            "The messages have no key, so these commands take them all for one machine. "
            "If a field names the machine, capture again with --stream-from FIELD; if the front of a tag does, "
            "with --stream-from tag-prefix."
        )
    return lines
