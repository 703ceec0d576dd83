"""Turns what the engine found into messages: alerts, scores and dead letters."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from confluent_kafka import Message

from stream_detector.engine.alerts import Alert
from stream_detector.engine.results import ISO_8601, Results
from stream_detector.engine.status import STATUS_NAMES, Status
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages import Reject
from stream_detector.kafka.output.outbox import MAX_VALUE_BYTES, Outbox
from stream_detector.kafka.worker.diagnosis import Diagnosis, why_unusable
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.kafka import Running

_MAX_KEY_BYTES = 10_000
_UNUSABLE = np.isin(np.arange(len(Status)), (Status.NO_VALUES, Status.NO_TIME, Status.NO_STREAM))


class Publisher:
    def __init__(self, outbox: Outbox, running: Running, diagnosis: Diagnosis, metrics: Metrics) -> None:
        self._outbox = outbox
        self._running = running
        self._diagnosis = diagnosis
        self._metrics = metrics

    def alerts(self, alerts: Sequence[Alert]) -> None:
        if alerts:
            values = [alert.model_dump_json() for alert in alerts]
            self._outbox.send_all(self._running.alert_topic, values, [alert.stream for alert in alerts])
            self._outbox.wants_commit = (
                True  # so that a crash seldom finds an alert published and not committed
            )

    def scores(self, partition: Partition, results: Results) -> None:
        if self._running.score_topic and len(results.batch):
            frame = results.frame()
            values = _score_messages(partition, results, frame)
            self._outbox.send_all(self._running.score_topic, values, frame["stream"].to_list())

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
        if len(value) > MAX_VALUE_BYTES or len(key or b"") > _MAX_KEY_BYTES:
            headers["truncated"] = "true"
            key, value = key and key[:_MAX_KEY_BYTES], value[:MAX_VALUE_BYTES]
        as_text = {name: str(text).encode(errors="replace") for name, text in headers.items()}
        self._outbox.send(self._running.dead_letters, value, key, headers=as_text)
        self._metrics.dead_letters(reason, 1)
        self._diagnosis.dead_letter(partition, offset, reason, detail)


def _score_messages(partition: Partition, results: Results, frame: pl.DataFrame) -> list[str]:
    kept = results.model.schema.columns.keep
    if kept:
        frame = frame[:, : -len(kept)].with_columns(results.batch.extras[list(kept)].to_struct("keep"))
    if results.model.schema.time_kind == "date":
        frame = frame.with_columns(frame["time"].dt.to_string(ISO_8601))
    source = pl.DataFrame({**partition._asdict(), "offset": results.batch.position}).to_struct("source")
    return frame.with_columns(source).write_ndjson().split("\n")[:-1]
