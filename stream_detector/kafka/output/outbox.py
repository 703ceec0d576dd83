"""Sends messages, and commits input offsets only when everything sent has been delivered."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from textwrap import shorten
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_detector.errors import UserError, quoted
from stream_detector.kafka.client.clients import Properties, new_producer, redacted
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.settings.kafka import Connection

log = logging.getLogger(__name__)

_ONLY_ERRORS = "delivery.report.only.error"
_DEFAULTS = {
    "linger.ms": 0,
    "queue.buffering.max.kbytes": 16_384,
    _ONLY_ERRORS: True,
    "message.timeout.ms": 0,  # an outage of any length is waited out
}
_FIXES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Allow this user to write to the topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Allow this user to read the group",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "Allow this user idempotent writes",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Allow the transactional ids GROUP-*",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise the topic's max.message.bytes to 1 MB, or start again to adapt to it",
    KafkaError.OFFSET_METADATA_TOO_LARGE: "Raise the broker's offset.metadata.max.bytes to 4096",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower transaction.timeout.ms with --kafka",
    KafkaError.INVALID_RECORD: "Check the topic's cleanup.policy and validation",
    KafkaError.UNKNOWN_TOPIC_OR_PART: "Start again, which creates the topic",
    KafkaError._UNKNOWN_TOPIC: "Start again, which creates the topic",
    KafkaError._UNKNOWN_PARTITION: "Start again, which creates the topic",
}
"""Errors that no retry mends."""


class Undelivered(Exception):
    """What was sent since the last commit may be lost, so the work must be done again from there."""


class Outbox:
    """At least once: a crash between a delivery and its commit repeats the message."""

    transactional = False
    early_commit_seconds = 1.0  # the least time between two commits that `wants_commit` asks for

    def __init__(self, connection: Connection, shutdown: Shutdown, properties: Properties) -> None:
        self.wants_commit = False  # whether what has been sent should be committed before the next round
        self._connection = connection
        self._shutdown = shutdown
        self._warnings = ThrottledLog(log)
        self._failures: list[tuple[KafkaError, str]] = []
        # A bound method would put the producer in a reference cycle, and so keep its threads alive.
        self._on_delivery = partial(_note_failure, self._failures)
        self._properties = {**_DEFAULTS, **properties, "on_delivery": self._on_delivery}
        self._fixed = {"acks": "all", "transactional.id": None, _ONLY_ERRORS: self._properties[_ONLY_ERRORS]}
        self._producer = new_producer(connection, self._properties, self._fixed)

    def send(self, topic: str, value: bytes | str | None, key: bytes | str | None, **options: Any) -> None:
        self.send_all(topic, [value], [key], **options)

    def send_all(self, topic: str, values: Sequence[Any], keys: Sequence[Any], **options: Any) -> None:
        """Runs no Python for each message, and waits while the queue is full."""
        produce = partial(self._producer.produce, topic, **options)
        queued: list[None] = []
        while len(queued) < len(values):
            try:
                with self._client_errors(topic):
                    queued.extend(map(produce, values[len(queued) :], keys[len(queued) :], strict=True))
            except BufferError:
                self.flush()

    def send_now(self, topic: str, value: bytes, key: bytes, partition: int) -> int:
        """Returns the message's offset. It needs `delivery.report.only.error` off."""
        reports: list[Message] = []

        def report(error: KafkaError | None, message: Message) -> None:
            self._on_delivery(error, message)
            reports.append(message)

        self.send(topic, value, key, partition=partition, on_delivery=report)
        self.flush()
        return reports[0].offset() or 0

    def flush(self) -> None:
        """Returns when every message has been delivered."""
        with self._client_errors():
            while self._producer.flush(1) and not self._failures:
                self._shutdown.keep_waiting("the broker to take messages")
        if self._failures:
            raise self._failure(*self._failures[0])

    def commit_offsets(self, consumer: Consumer, offsets: list[TopicPartition]) -> bool:
        """Call `flush` first. False if the group did not confirm it, as during a rebalance."""
        self.wants_commit = False
        try:
            errors = [each.error for each in consumer.commit(offsets=offsets, asynchronous=False)]
        except KafkaException as failure:
            errors = [failure.args[0]]
        for error in filter(None, errors):
            if isinstance(problem := self._failure(error), UserError):
                raise problem
            if error.code() != KafkaError.REBALANCE_IN_PROGRESS:
                self._warnings.warn("commit", f"A commit failed and will be tried again: {problem}.")
            return False
        return True

    def start_over(self) -> None:
        """Drop what is unsent, and with it the producer, which some errors leave unusable."""
        self.close()
        self._failures.clear()
        self._producer = new_producer(self._connection, self._properties, self._fixed)

    def close(self) -> None:
        """Drop what is unsent, and end the producer's threads, which must not outlive the interpreter."""
        with suppress(KafkaException):
            self._producer.purge()
        del self._producer

    @contextmanager
    def _client_errors(self, topic: str = "") -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._failure(error.args[0], topic) from None
        except SystemError as error:  # the client goes on reporting deliveries after raising a fatal error
            raise Undelivered("the producer was fenced or failed") from error

    def _failure(self, error: KafkaError, topic: str = "") -> Exception:
        said = redacted(self._connection, error)
        if error.code() in (KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID):
            return Undelivered("the group's members changed")
        if error.code() not in _FIXES:
            return Undelivered(shorten(said, 200))
        what = f"a message for {quoted(topic)}" if topic else "the worker"
        return UserError(f"Kafka refused {what} ({said}). {_FIXES[error.code()]}.")


def _note_failure(failures: list[tuple[KafkaError, str]], error: KafkaError | None, message: Message) -> None:
    if error:
        failures.append((error, message.topic() or ""))
