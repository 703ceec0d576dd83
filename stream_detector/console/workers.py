"""The console's dealings with the workers: whether any runs, their model, and resets. All go through Kafka."""

import threading
from contextlib import closing, suppress
from operator import attrgetter

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.feed import Feed
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import REACH_SECONDS, BrokerTimeout, new_admin, reach
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import DEFAULT_MESSAGE_BYTES, Topic, takes_admin_calls
from stream_detector.kafka.state.checkpoint import copied_commit
from stream_detector.kafka.state.resets import request_resets
from stream_detector.kafka.state.store import Store
from stream_detector.model.model import Bundle
from stream_detector.settings.kafka import Membership
from stream_detector.settings.sources import validated

_ASK_SECONDS = 5
_PAUSE_SECONDS = 2


class Workers:
    def __init__(self, feed: Feed, group: str) -> None:
        self.absent_from: str | None = None  # the group, when Kafka says that it has no member
        self._feed, self._connection, self._group = feed, feed.connection, group

    def membership(self, episode: Episode) -> Membership:
        return validated(Membership, {"group": episode.group or self._group})

    def reset(self, episode: Episode, *, retire: bool) -> bool:
        """Whether a worker has confirmed it. If none has, the request stands."""
        streams = [str(episode.stream)]
        return not request_resets(self._connection, self.membership(episode), streams, retire=retire)

    def model(self, membership: Membership, partition: Partition) -> Bundle:
        """The one that scores this partition now, from the state topic."""
        missing = UserError(
            f"No worker of the group {quoted(membership.group)} has stored its model. Check --group."
        )
        if not (state := reach(self._connection).topics.get(membership.state_topic)):
            raise missing
        topic = Topic(len(state.partitions), DEFAULT_MESSAGE_BYTES, needs_keys=True)
        with closing(Store(self._connection, membership, topic, Shutdown())) as store:
            if not store.catalogue.load(REACH_SECONDS):
                raise BrokerTimeout
            if not (commit := copied_commit(store, partition)):
                raise missing
            return Bundle.from_bytes(store.load(commit.checkpoint.model), "The worker's stored model")

    def watch(self, stop: threading.Event) -> None:
        """Keep `absent_from` up to date. A stopped worker sends no alert, which would pass for a healthy plant."""
        admin = new_admin(self._connection)
        while not stop.wait(_PAUSE_SECONDS):
            newest = max(self._feed.episodes.all(), key=attrgetter("published"), default=None)
            group = (newest.group if newest else None) or self._group
            self.absent_from = group if self._feed.current and self._is_empty(admin, group) else None

    def _is_empty(self, admin: AdminClient, group: str) -> bool:
        """False where the broker cannot or will not say."""
        with suppress(KafkaException):
            cluster = admin.list_topics(self._feed.alert_topic, timeout=_ASK_SECONDS)
            if takes_admin_calls(cluster):
                asked = admin.describe_consumer_groups([group], request_timeout=_ASK_SECONDS)
                return not asked[group].result().members
        return False
