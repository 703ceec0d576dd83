"""Sends the plant's readings to Kafka at the pace of its clock."""

import signal
import time
from collections.abc import Iterable, Iterator

import polars as pl

from stream_detector.demo.pump import SENSORS
from stream_detector.engine.results import ISO_8601
from stream_detector.errors import UserError
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.settings.kafka import Connection

_STEP_SECONDS = 0.1


def until_ctrl_c() -> Shutdown:
    """Ctrl-C requests this shutdown and raises nothing, since polars can swallow a KeyboardInterrupt."""
    shutdown = Shutdown()
    signal.signal(signal.SIGINT, lambda *_: shutdown.request())
    return shutdown


def feed(
    connection: Connection, topic: str, days: Iterable[pl.DataFrame], speed: float, shutdown: Shutdown
) -> Iterator[pl.DataFrame]:
    """Yields each lot of rows once it is delivered, until the shutdown. The messages say nothing of failures."""
    outbox, due = Outbox(connection, shutdown, {}), time.monotonic()
    minutes = max(1, round(min(speed * _STEP_SECONDS / 60, 60)))
    message = pl.struct(pl.col("time").dt.to_string(ISO_8601), *SENSORS).struct.json_encode()
    for day in days:
        for _, rows in day.group_by((pl.col("time").rank("dense") - 1) // minutes, maintain_order=True):
            while not shutdown.requested and (wait := due - time.monotonic()) > 0:
                time.sleep(min(wait, _STEP_SECONDS))
            if shutdown.requested:
                return
            try:
                outbox.send_all(topic, rows.select(message).to_series().to_list(), rows["pump"].to_list())
                outbox.flush()
            except Undelivered as error:
                raise UserError(
                    f"Kafka did not take the plant's readings ({error}). Check the broker."
                ) from None
            due = max(due + 60 * minutes / speed, time.monotonic())  # an outage is not made up for
            yield rows
