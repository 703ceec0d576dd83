"""Exactly once: messages and offsets are committed together, or not at all."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from stream_detector.kafka.client.clients import Properties
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.output.outbox import Outbox, Undelivered
from stream_detector.settings.kafka import Connection

_CALL_SECONDS = 10.0
_COORDINATOR = "the transaction coordinator"


class TransactionalOutbox(Outbox):
    """A transaction is always open. Any doubt about one is `Undelivered`, and `start_over` ends it."""

    transactional = True
    early_commit_seconds = 0.1  # readers see nothing until it is committed

    def __init__(
        self, connection: Connection, shutdown: Shutdown, properties: Properties, group: str
    ) -> None:
        timeout = connection.kafka.get("transaction.timeout.ms", 10_000)
        own = {
            "transaction.timeout.ms": timeout,
            "message.timeout.ms": timeout,
            "retry.backoff.ms": 10,  # a transaction's first request is often turned away while the last ends
            "metadata.recovery.strategy": "none",  # a new bootstrap can leave librdkafka with no coordinator
        }
        super().__init__(connection, shutdown, {**properties, **own})
        # The group's generation fences a worker that was dropped, so the id need only be unique.
        self._fixed["transactional.id"] = f"{group}-{secrets.token_hex(8)}"
        self.start_over()

    def send_all(self, topic: str, values: Sequence[Any], keys: Sequence[Any], **options: Any) -> None:
        self.wants_commit = True
        super().send_all(topic, values, keys, **options)

    def commit_offsets(self, consumer: Consumer, offsets: list[TopicPartition]) -> bool:
        membership = consumer.consumer_group_metadata()
        if not consumer.memberid():  # the broker would not fence a commit that names no member
            raise Undelivered("the group has dropped this worker")
        self._end_and_begin(
            partial(self._producer.send_offsets_to_transaction, offsets, membership),
            self._producer.commit_transaction,
        )
        return True

    def start_over(self) -> None:
        """A new producer under the same id fences the old one, and ends its transaction one way or the other."""
        while True:
            super().start_over()
            with suppress(Undelivered):
                return self._end_and_begin(self._producer.init_transactions)
            self._shutdown.keep_waiting(_COORDINATOR)
            time.sleep(1)

    def _end_and_begin(self, *calls: Callable[[float], None]) -> None:
        """The calls run in a thread, since librdkafka's can ignore their timeout and never return."""
        producer, outcome = self._producer, Future[None]()

        def make_calls() -> None:
            try:
                for call in calls:
                    call(_CALL_SECONDS)
                producer.begin_transaction()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=make_calls, daemon=True).start()
        deadline = time.monotonic() + len(calls) * _CALL_SECONDS
        while not wait([outcome], timeout=2).done:
            if time.monotonic() > deadline:
                raise Undelivered(f"{_COORDINATOR} did not answer")
            self._shutdown.keep_waiting(_COORDINATOR)
        with self._client_errors():
            outcome.result()
        self.wants_commit = False
