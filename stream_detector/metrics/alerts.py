"""Alerts as metrics: how many there were, and which streams have one now."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product
from typing import Final, get_args

from prometheus_client.core import Metric

from stream_detector.engine.alerting.alerts import Alert, Kind, State
from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.metrics.families import counter, gauge

HOLD: Final = 120.0
"""Seconds for which a stream stays listed after it fires, so that a scrape meets even the shortest episode."""

_REMEMBERED = 10_001  # streams that fired lately; above any cap, so that an overflow always shows
_SENSORS = 3  # listed for each alert

Stream = tuple[Partition, str]
Blame = dict[str, float]
"""Sensors at fault, and their shares."""


class _AlertsOfKind:
    """Both tables have the newest last."""

    def __init__(self) -> None:
        self.open: dict[Stream, dict[str, Blame]] = {}  # by episode; a stream may have several sensor faults
        self.fired: OrderedDict[Stream, tuple[float, Blame, bool]] = OrderedDict()  # when, and if critical
        self.episodes = 0
        self.critical: set[tuple[Stream, str]] = set()  # of the open episodes

    def start(self, stream: Stream, episode: str, blame: Blame, critical: bool = False) -> None:
        """Also for an escalation."""
        if critical:
            self.critical.add((stream, episode))
        episodes = self.open[stream] = self.open.pop(stream, {})
        self.episodes += episode not in episodes
        episodes[episode] = blame

    def end(self, stream: Stream, episode: str) -> None:
        self.critical.discard((stream, episode))
        episodes = self.open.get(stream, {})
        self.episodes -= episodes.pop(episode, None) is not None
        if not episodes:
            self.open.pop(stream, None)

    def remove(self, partition: Partition) -> dict[str, Blame]:
        """Returns the partition's open episodes."""
        removed = [self.open.pop(stream) for stream in list(self.open) if stream[0] == partition]
        self.critical = {key for key in self.critical if key[0][0] != partition}
        self.episodes -= sum(map(len, removed))
        return {episode: blame for episodes in removed for episode, blame in episodes.items()}

    def hold(self, stream: Stream, blame: Blame, critical: bool, now: float) -> None:
        self.fired[stream] = now, blame, critical
        self.fired.move_to_end(stream)
        if len(self.fired) > _REMEMBERED:
            self.fired.popitem(last=False)

    def is_critical(self, stream: Stream) -> bool:
        """Whether a listed stream's open episode is, or else the one that fired lately."""
        if episodes := self.open.get(stream):
            return any((stream, episode) in self.critical for episode in episodes)
        return self.fired[stream][2]

    def listed(self, cap: int, now: float) -> tuple[dict[Stream, tuple[int, Blame]], int]:
        """The newest streams, with their open episodes and sensors; and how many streams are left out."""
        while self.fired and next(iter(self.fired.values()))[0] < now - HOLD:
            self.fired.popitem(last=False)
        earlier = (stream for stream in reversed(self.open) if stream not in self.fired)
        listed = {}
        for stream in islice(chain(reversed(self.fired), earlier), cap):
            episodes = self.open.get(stream, {})
            blames = episodes.values() or [self.fired[stream][1]]
            listed[stream] = len(episodes), dict(islice(chain(*map(dict.items, blames)), _SENSORS))
        ended = len(self.fired) - sum(map(self.open.__contains__, self.fired))
        return listed, len(self.open) + ended - len(listed)


class AlertMetrics:
    """Each kind has a cap of its own, so that a plant gone silent cannot crowd out an early warning."""

    def __init__(self) -> None:
        self._kinds = {kind: _AlertsOfKind() for kind in get_args(Kind)}
        self._counts = Counter[tuple[str, ...]](dict.fromkeys(product(self._kinds, get_args(State)), 0))
        self._critical = Counter[str](dict.fromkeys(("early_warning", "anomaly"), 0))
        self._lock = threading.Lock()

    def add(self, partition: Partition, alerts: Sequence[Alert], records: bool, now: float) -> None:
        with self._lock:
            for alert in alerts:
                self._counts[alert.kind, alert.state] += not alert.escalated
                if critical := alert.severity == "critical":
                    self._critical[alert.kind] += 1
                name = "" if records else str(alert.stream)  # a record's key may be unique, or private
                kind, stream = self._kinds[alert.kind], (partition, name)
                episode = "" if alert.kind == "silent" else alert.episode
                if alert.state == "resolved":
                    kind.end(stream, episode)
                    continue
                blame = {sensor.name: sensor.share for sensor in alert.sensors[:_SENSORS]}
                kind.hold(stream, blame, critical, now)
                if not records:  # nothing resolves a record
                    kind.start(stream, episode, blame, critical)

    def adopt(self, partition: Partition, engine: Engine, silent: Iterable[str]) -> None:
        """List the partition's open episodes anew. The state does not say what a score was blamed on."""
        with self._lock:
            before = {name: kind.remove(partition) for name, kind in self._kinds.items()}
            for name, kind, episode, sensor, critical in engine.open_episodes():
                blame = before[kind].get(episode, {sensor: 1.0} if sensor else {})
                self._kinds[kind].start((partition, name), episode, blame, critical)
            for name in silent:
                self._kinds["silent"].start((partition, name), "", {})

    def forget(self, partition: Partition) -> None:
        with self._lock:
            for kind in self._kinds.values():
                kind.remove(partition)

    def families(self, cap: int, now: float) -> Iterator[Metric]:
        with self._lock:
            found = {name: kind.listed(cap, now) for name, kind in self._kinds.items()}
            urgent: dict[tuple[str, ...], float] = {
                (kind, partition.topic, name): 1
                for kind, (listed, _) in found.items()
                for partition, name in filter(self._kinds[kind].is_critical, listed)
            }
        streams, shares = Counter[tuple[str, ...]](), dict[tuple[str, ...], float]()
        for kind, (listed, _) in found.items():
            for (partition, name), (episodes, blame) in listed.items():
                streams[kind, partition.topic, name] += episodes
                shares |= {(kind, partition.topic, name, sensor): share for sensor, share in blame.items()}
        labels = "kind", "topic", "stream"
        yield counter("alerts", "Alerts sent, but for escalations.", self._counts, "kind", "state")
        yield counter(
            "critical_alerts", "Critical alerts sent, escalations among them.", self._critical, "kind"
        )
        yield gauge(
            "stream_critical", "1 for a stream in stream_alert whose alert is critical.", urgent, *labels
        )
        episodes_open = {name: kind.episodes for name, kind in self._kinds.items()}
        yield gauge("open_episodes", "Episodes that have fired and not resolved.", episodes_open, "kind")
        yield gauge(
            "stream_alert", "A stream's open episodes; 0 if one fired lately and ended.", streams, *labels
        )
        yield gauge(
            "stream_alert_share", "A sensor's share of the blame when it fired.", shares, *labels, "sensor"
        )
        unlisted = {kind: count for kind, (_, count) in found.items()}
        yield gauge("unlisted_alerts", "Streams that stream_alert has no room for.", unlisted, "kind")
