"""Finds one stream's rows around an alert in the input topic, within a limited time."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import Batch, Partition
from stream_detector.inputs.messages.decoder import Decoder
from stream_detector.kafka.client.fetch import offset_of
from stream_detector.kafka.client.reader import Reader

_ROWS = 20_000
"""The most to find on either side of the alert. The more there are before it, the better the levels settle."""
_SECONDS = 0.7
"""After this long in one direction, the search ends with what it has."""
_BLOCK = 30_000  # messages read backwards at a time
_RUN = 10_000  # messages decoded at a time


class Found(NamedTuple):
    batches: list[Batch]
    skipped: bool  # there were too many messages since the alert, so some in the middle were left out


class StreamRows:
    def __init__(self, reader: Reader, decoder: Decoder, partition: Partition, stream: str) -> None:
        self._reader, self._decoder, self._partition, self._stream = reader, decoder, partition, stream
        self._key: bytes | None = None  # if the key names the stream, other messages need no decoding

    def around(self, offset: int, *, until_now: bool) -> Found:
        """`offset` is that of the alert's message."""
        low, high = self._reader.watermarks(self._partition)
        if not low <= offset < high:
            raise UserError(f"The topic {quoted(self._partition.topic)} no longer holds this alert's rows.")
        before = self._before(low, offset)
        after, reached = self._after(offset, high)
        latest = max(reached, high - _BLOCK)
        if until_now:
            after += [self._own(messages) for messages in self._read(latest, high)]
        return Found([batch for batch in (*before, *after) if len(batch)], until_now and latest > reached)

    def _before(self, low: int, end: int) -> list[Batch]:
        key = self._stream.encode()
        if self._decoder.plan.stream_source in ("any", "key"):
            self._key = key if [run[0].key() for run in self._read(end, end + 1)] == [key] else None
        batches, deadline = list[Batch](), time.monotonic() + _SECONDS
        while end > low and sum(map(len, batches)) < _ROWS and time.monotonic() < deadline:
            start = max(low, end - _BLOCK)
            batches[:0] = map(self._own, self._read(start, end))
            end = start
        return batches

    def _after(self, start: int, high: int) -> tuple[list[Batch], int]:
        """The rows, and the offset up to which they are complete."""
        batches, deadline = list[Batch](), time.monotonic() + _SECONDS
        for messages in self._read(start, high):
            batches.append(self._own(messages))
            if sum(map(len, batches)) >= _ROWS or time.monotonic() > deadline:
                return batches, offset_of(messages[-1]) + 1
        return batches, high

    def _own(self, messages: list[Message]) -> Batch:
        if self._key:
            messages = [message for message in messages if message.key() == self._key]
        batch = self._decoder.decode(self._partition, messages).batch
        own = np.array([*(name == self._stream for name in batch.names), False])
        return batch[np.flatnonzero(own[batch.stream])]

    def _read(self, start: int, end: int) -> Iterator[list[Message]]:
        """The messages from `start` up to `end`, in runs that are not empty."""
        with closing(self._reader.read(self._partition, start, end)) as messages:
            while run := list(islice(messages, _RUN)):
                yield run
