"""Brings a state that could not be rebuilt exactly into line with the alerts that were published.

An orphan is an episode that is open on the alert topic, and that no state holds.
"""

import logging
from dataclasses import dataclass

from confluent_kafka import Message
from pydantic import ValidationError

from stream_detector.engine.alerting.alerts import Alert, TopicSource, stable_id
from stream_detector.errors import UserError, counted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.output.publisher import alert_headers
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Orphans:
    store: Store
    group: Group
    group_name: str
    alert_topic: str

    def resolve(self, state: PartitionState) -> list[Alert]:
        """The alerts that end the partition's orphans. Call it when all that was sent has been committed.

        An episode that the state holds and that is not open on the topic is abandoned, so that its fault
        fires anew. The exception is one from the snapshot, whose firing may be older than the topic's retention.
        """
        if state.engine.model.schema.columns.records:  # nothing resolves a record
            return []
        try:
            latest = self._latest_alerts(state)
        except UserError as error:
            log.warning(
                "%s Until then, episodes that were open before a cold start get no resolved alert.", error
            )
            return []
        held = set(silent := state.silence.open_episodes())
        for stream, _, episode, *_ in list(state.engine.open_episodes()):
            alert = latest.get(episode)
            if alert.state == "firing" if alert else episode in state.restored_episodes:
                held.add(episode)
                if alert:
                    state.engine.set_critical(stream, episode, alert.severity == "critical")
            else:
                state.engine.abandon(stream, episode)
        ended = (name for episode, name in silent.items() if episode in latest and latest[episode].reason)
        state.silence.forget(ended, "state_lost")
        orphans = [
            alert for alert in latest.values() if alert.state == "firing" and alert.episode not in held
        ]
        if orphans:
            log.warning(
                "%s[%d] lost %s, now resolved as state_lost.",
                *state.partition,
                counted(len(orphans), "episode"),
            )
        return list(map(_lost, orphans))

    def _latest_alerts(self, state: PartitionState) -> dict[str, Alert]:
        """The last alert of each of the partition's episodes."""
        latest = {}
        for number in range(self.store.reader.count_partitions(self.alert_topic)):
            partition = Partition(self.alert_topic, number)
            for message in self.store.reader.read(partition, *self.group.reader.watermarks(partition)):
                if alert := self._own_alert(state, message):
                    latest[alert.episode] = alert
        return latest

    def _own_alert(self, state: PartitionState, message: Message) -> Alert | None:
        try:
            headers, alert = message.headers(), Alert.model_validate_json(message.value() or b"")
        except ValidationError, UnicodeDecodeError, SystemError:  # another program's message
            return None
        own = alert_headers(self.group_name, state.partition)
        if moved := self.store.catalogue["moved"].get(alert.episode):
            return alert if moved.value == dict(own)["input"] and (not headers or own[0] in headers) else None
        if headers:
            return alert if headers == own else None
        source = alert.source  # release 0.1.0 wrote no headers
        if isinstance(source, TopicSource) and (source.topic, source.partition) != state.partition:
            return None
        known = source is not None or alert.state == "resolved"
        return alert if known and alert.model == state.engine.model.id else None


def _lost(firing: Alert) -> Alert:
    same = {
        name: getattr(firing, name)
        for name in ("episode", "kind", "stream", "time", "threshold", "model", "member")
    }
    return Alert(
        id=stable_id(firing.episode, "state_lost"),
        state="resolved",
        reason="state_lost",
        score=None,
        sensors=firing.sensors if firing.kind == "sensor_fault" else [],
        **same,
    )
