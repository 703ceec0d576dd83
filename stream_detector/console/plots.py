"""Makes an episode's charts on request: finds its rows and the model, scores them, and draws."""

import threading
import time
from contextlib import closing
from functools import lru_cache
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.feed import Feed
from stream_detector.console.charts import charts
from stream_detector.console.rows import StreamRows
from stream_detector.console.trace import ticks_of, trace
from stream_detector.console.workers import Workers
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME, Batch, Partition
from stream_detector.inputs.messages import RegistryUnavailable
from stream_detector.inputs.messages.decoder import Decoder
from stream_detector.kafka.client.clients import BrokerTimeout
from stream_detector.kafka.client.reader import Reader
from stream_detector.model.model import Bundle
from stream_detector.settings.messages import MessageFormat
from stream_detector_training.report.canvas import Chart

_FRESH_SECONDS = 10  # for which charts are reused, however many people look
_SMALL_QUEUE = {"queued.min.messages": "10000"}  # the default fetches far past the rows that are wanted
_FORGETTING = ("reset", "retired", "evicted")


class Plotted(NamedTuple):
    charts: list[Chart]
    remarks: list[str]


class Plots:
    """One at a time, which bounds the memory and the load on the brokers."""

    def __init__(self, feed: Feed, workers: Workers, messages: MessageFormat) -> None:
        self._feed, self._workers, self._messages = feed, workers, messages
        self._connection = feed.connection.model_copy(update={"kafka": _SMALL_QUEUE | feed.connection.kafka})
        self._turn = threading.Lock()
        self._recent = lru_cache(16)(self._plot)
        self._models: dict[tuple[str | None, str], Bundle] = {}  # by group and id

    def of(self, episode: Episode) -> Plotted:
        if episode.record or not episode.first_alert.source:
            return Plotted([], ["There is no chart, since this alert does not come from a run of rows."])
        if self._feed.problem:
            return Plotted([], ["There is no chart while Kafka cannot be read."])
        with self._turn:
            try:
                return self._recent(episode, episode.end is None, int(time.monotonic() / _FRESH_SECONDS))
            except (UserError, RegistryUnavailable) as error:
                return Plotted([], [f"There is no chart. {error}"])
            except BrokerTimeout:
                return Plotted([], ["There is no chart, since Kafka did not answer in time."])

    def warm_up(self, stop: threading.Event) -> None:
        """Draw the latest episode unasked, so that nobody waits while the scoring code is loaded or compiled."""
        while not stop.wait(0.5):
            episodes = self._feed.episodes.all() if self._feed.current else []
            newest = nlargest(100, episodes, key=attrgetter("published"))
            if drawable := [each for each in newest if each.first_alert.source and not each.record]:
                self.of(drawable[0])
                return

    def _plot(self, episode: Episode, is_open: bool, _period: int) -> Plotted:
        alert, membership, remarks = episode.first_alert, self._workers.membership(episode), []
        assert alert.source
        partition = Partition(alert.source.topic, alert.source.partition)
        if not (model := self._models.get((episode.group, alert.model))):
            model = self._workers.model(membership, partition)
            self._models = {**dict(list(self._models.items())[-3:]), (episode.group, model.id): model}
        with closing(Reader(self._connection, membership.group)) as reader:
            rows = StreamRows(reader, Decoder(model.schema, self._messages), partition, str(episode.stream))
            batches, skipped = rows.around(alert.source.offset, until_now=is_open)
        blamed = dict.fromkeys(sensor.name for sensor in (*episode.alert.sensors, *alert.sensors))
        sensors = [name for name in blamed if name in model.schema.sensors][:5]
        traced = trace(model, episode, self._since_reset(episode, batches), sensors)
        if model.id != alert.model:
            remarks.append("The model has been replaced since this alert. The charts use the present one.")
        elif not traced.exact:
            remarks.append(
                "The expected values and the score are approximate: they come from the rows just before the "
                "alert, and the worker knew this machine for longer. The figures above are the worker's own."
            )
        if skipped:
            remarks.append(
                "Too many messages have come since the alert, so a stretch in the middle is left out."
            )
        return Plotted(charts(model.members[traced.member], episode, traced, sensors), remarks)

    def _since_reset(self, episode: Episode, batches: list[Batch]) -> list[Batch]:
        """Without the rows that the worker had been made to forget before the episode."""
        ends = [each.end for each in self._feed.episodes.all() if each.stream == episode.stream and each.end]
        times = [
            ticks_of(end.time) for end in ends if end.reason in _FORGETTING and end.happened < episode.started
        ]
        if not (last := max(filter(None, times), default=None)):
            return batches
        return [batch[np.flatnonzero((batch.time > last) | (batch.time == NO_TIME))] for batch in batches]
