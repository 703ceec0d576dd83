"""Turns what the engine found into messages: alerts, scores and dead letters."""

from collections.abc import Mapping, Sequence
from typing import cast

import msgspec
import numpy as np
import polars as pl
from confluent_kafka import Message

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.results import ISO_8601, Results
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages import Reject
from stream_detector.kafka.client.topics import Topic
from stream_detector.kafka.diagnosis import Diagnosis, why_unusable
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.kafka import Running

_MAX_KEY_BYTES = 10_000
_UNUSABLE = np.isin(np.arange(len(Status)), (Status.NO_VALUES, Status.NO_TIME, Status.NO_STREAM))


class Publisher:
    """Every message is made to fit its topic, so that no input can cause one that Kafka refuses."""

    def __init__(
        self,
        outbox: Outbox,
        running: Running,
        topics: Mapping[str, Topic],
        diagnosis: Diagnosis,
        metrics: Metrics,
    ) -> None:
        self._outbox = outbox
        self._running = running
        self._topics = topics
        self._diagnosis = diagnosis
        self._metrics = metrics

    def alerts(self, partition: Partition, alerts: Sequence[Alert]) -> None:
        if alerts:
            topic, headers = self._running.alert_topic, alert_headers(self._running.group, partition)
            values = self._fitted(topic, [alert.model_dump_json().encode() for alert in alerts])
            self._outbox.send_all(topic, values, [alert.stream for alert in alerts], headers=headers)
            self._outbox.wants_commit = True  # so that a crash seldom repeats an alert

    def scores(self, results: Results) -> None:
        if (topic := self._running.score_topic) and len(results.batch):
            frame, partition = results.frame(), cast(Partition, results.batch.origin)
            keys = frame["stream"]
            if self._topics[topic].needs_keys and keys.has_nulls():
                offsets = pl.Series(results.batch.position).cast(pl.String)
                keys = keys.fill_null(f"{partition.key}/" + offsets)
            values = self._fitted(topic, _score_messages(partition, results, frame))
            self._outbox.send_all(topic, values, keys.to_list())

    def dead_letters(
        self, partition: Partition, messages: Sequence[Message], rejects: Sequence[Reject], results: Results
    ) -> None:
        """One for each message that could not be read, or has a row that could not be used."""
        causes = {reject.message: (str(reject.reason), reject.detail) for reject in rejects}
        if len(rows := np.flatnonzero(_UNUSABLE[results.status])):
            index_of = {offset: index for index, offset in enumerate(map(Message.offset, messages))}
            statuses = results.status[rows].tolist()
            texts = {status: why_unusable(Status(status), results.model.schema) for status in set(statuses)}
            for offset, status in zip(results.batch.position[rows].tolist(), statuses, strict=True):
                causes.setdefault(index_of[offset], (STATUS_NAMES[status], texts[status]))
        for index, (reason, detail) in sorted(causes.items()):
            self._dead_letter(partition, messages[index], reason, detail)

    def _dead_letter(self, partition: Partition, message: Message, reason: str, detail: str) -> None:
        """The message as it came, with its source and the reason in headers."""
        key, value, offset = message.key(), message.value() or b"", message.offset()
        headers = {**partition._asdict(), "offset": offset, "reason": reason, "detail": detail[:1000]}
        room = self._topics[self._running.dead_letters].value_bytes
        if len(value) > room or len(key or b"") > _MAX_KEY_BYTES:
            headers["truncated"] = "true"
            key, value = key and key[:_MAX_KEY_BYTES], value[:room]
        as_text = {name: str(text).encode(errors="replace") for name, text in headers.items()}
        self._outbox.send(self._running.dead_letters, value, key, headers=as_text)
        self._metrics.dead_letters(reason, 1)
        self._diagnosis.dead_letter(partition, offset, reason, detail)

    def _fitted(self, topic: str, values: list[bytes]) -> list[bytes]:
        room = self._topics[topic].value_bytes
        if max(map(len, values)) <= room:
            return values
        self._diagnosis.kept_text_cut(topic)
        return [value if len(value) <= room else _with_kept_text_cut(value, room) for value in values]


def alert_headers(group: str, partition: Partition) -> list[tuple[str, bytes]]:
    """They tell a worker that has lost its state which episodes are its own."""
    return [("group", group.encode()), ("input", partition.key.encode())]


def _with_kept_text_cut(value: bytes, room: int) -> bytes:
    """The --keep columns are the only part of an alert or a score that input can make large."""
    content = msgspec.json.decode(value)
    kept, longest = content.get("keep") or {}, room
    while len(value) > room and longest:
        longest //= 2
        cut = {name: text[:longest] + "..." for name, text in kept.items() if text and len(text) > longest}
        value = msgspec.json.encode(content | {"keep": kept | cut})
    return value


def _score_messages(partition: Partition, results: Results, frame: pl.DataFrame) -> list[bytes]:
    kept = results.model.schema.columns.keep
    if kept:
        frame = frame[:, : -len(kept)].with_columns(results.batch.extras[list(kept)].to_struct("keep"))
    if results.model.schema.time_kind == "date":
        frame = frame.with_columns(frame["time"].dt.to_string(ISO_8601))
    source = pl.DataFrame({**partition._asdict(), "offset": results.batch.position}).to_struct("source")
    return frame.with_columns(source).write_ndjson().encode().split(b"\n")[:-1]
