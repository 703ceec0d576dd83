"""Sends history to a topic, so that a worker decodes the very rows that `score` reads."""

import logging
import time
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from stream_detector.arrays import Int64
from stream_detector.engine.results import ISO_8601, time_column
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.inputs.files.batches import joined
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import TopicSpec, ensure_topics
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.model.file.schema import Schema
from stream_detector.parallel import map_ahead
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

LONGEST_PAUSE = 30.0
"""Seconds. A weekend's stop, or one row dated 2099, does not hold up a paced replay for longer."""

_STEP_SECONDS = 0.01  # rows that are due within this are sent together
_CHUNK_VALUES = 500_000
_PRODUCER = {"linger.ms": 20, "queue.buffering.max.kbytes": 65_536, "message.timeout.ms": 60_000}

Messages = tuple[list[bytes], list[bytes | None]]
"""The values and keys of some messages."""


class _SilentWaits(Shutdown):
    def keep_waiting(self, what: str, cause: str = "") -> None:
        """A replay outruns the broker as a rule, and an outage ends it when its messages time out."""


def replay(
    connection: Connection,
    topic: str,
    schema: Schema,
    batches: Iterable[Batch],
    speed: float | None,
    gap: int,
) -> int:
    """Returns the number of messages, once all are delivered. `gap` is the model's, in ticks."""
    if speed:
        rows, seconds = schedule(joined(batches), speed, gap)
        chunks = _paced(rows, seconds, schema)
    else:
        chunks = map_ahead(lambda rows: as_messages(rows, schema), _chunks(batches), threads=1)
    outbox, sent = None, 0
    try:
        for values, keys in chunks:
            if outbox is None:  # only now, so that a file that cannot be read leaves no topic behind
                ensure_topics(connection, {topic: TopicSpec()})
                outbox = Outbox(connection, _SilentWaits(), _PRODUCER)
            outbox.send_all(topic, values, keys)
            if speed:
                outbox.flush()
            sent += len(values)
        if outbox:
            outbox.flush()
    except Undelivered as error:
        raise UserError(
            f"Kafka did not take every row for {quoted(topic)} ({error}). Check the broker, and replay again."
        ) from None
    return sent


def as_messages(rows: Batch, schema: Schema) -> Messages:
    """Flat JSON under the history's column names. A missing value or time is null."""
    columns, streams = schema.columns, rows.stream_column()
    fields: dict[str, pl.Series] = {}
    if schema.time_kind != "none":
        times = time_column(rows.time, schema.time_kind)
        name = columns.time[-1] if columns.time else "time"
        fields[name] = times.dt.to_string(ISO_8601) if schema.time_kind == "date" else times
    if columns.stream:
        fields[columns.stream] = streams
    fields |= rows.extras.to_dict()
    names = schema.sensors
    if rows.tag is not None:  # a tag that the model lacks is -1, and so null
        fields[columns.tag or "tag"] = pl.Series([*names, None]).gather(rows.tag)
        names = (columns.value or "value",)
    for name, values in zip(names, rows.values.T, strict=True):
        fields[name] = pl.Series(values, nan_to_null=True)
    text = pl.DataFrame(fields).to_struct().struct.json_encode()
    return text.cast(pl.Binary).to_list(), streams.cast(pl.Binary).to_list()


def schedule(rows: Batch, speed: float, gap: int) -> tuple[Batch, np.ndarray]:
    """The rows in the order to send them, and the second at which each is due.

    Streams run side by side, and each keeps its order. Rows without a time are a second apart.
    """
    time_ = pl.col("time")
    if (rows.time == NO_TIME).all():
        clock = pl.int_range(pl.len()).over("stream") * TICKS
    else:
        clock = time_.cum_max().over("stream").clip(time_.filter(time_ != NO_TIME).min())
    ticks: Int64 = (
        pl.DataFrame({"stream": rows.stream, "time": rows.time}).select(clock).to_series().to_numpy()
    )
    order = np.argsort(ticks, kind="stable")
    pauses = np.diff(ticks[order], prepend=ticks[order[:1]]) / TICKS / speed
    longest = max(LONGEST_PAUSE, gap / TICKS / speed)
    if cut := int((pauses > longest).sum()):
        log.info("Long pauses in the history are cut to %g s. There are %d.", longest, cut)
    return rows[order], np.minimum(pauses, longest).cumsum()


def _paced(rows: Batch, seconds: np.ndarray, schema: Schema) -> Iterator[Messages]:
    start, done = 0.0, 0
    for chunk in _chunks([rows]):
        (values, keys), due = as_messages(chunk, schema), seconds[done : done + len(chunk)]
        at = 0
        while at < len(chunk):
            elapsed = time.monotonic() - start if start else 0.0
            time.sleep(max(0.0, due[at] - elapsed))
            end = int(np.searchsorted(due, max(due[at], elapsed) + _STEP_SECONDS))
            yield values[at:end], keys[at:end]
            start, at = start or time.monotonic(), end  # the clock starts once the broker is reached
        done += len(chunk)


def _chunks(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        size = min(_CHUNK_VALUES // batch.values.shape[1], 50_000)
        for start in range(0, len(batch), size):
            yield batch[start : start + size]
