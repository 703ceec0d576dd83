"""Notices streams that stop sending. It goes by arrival, so it lives here and not in the engine."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from stream_detector.engine.alerts import Alert, Reason, TopicSource, stable_id
from stream_detector.engine.engine import Engine
from stream_detector.engine.episodes import shown_threshold
from stream_detector.engine.results import Results
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.cells.times import shown_time
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS, ticks

_INTERVALS = 10
_SHORTEST_SECONDS = 60


def silent_seconds(model: Model, setting: str | None) -> float:
    """How long a stream may send nothing. Only a history with dates says how often rows come."""
    if model.schema.columns.records or setting == "never":
        return np.inf
    if setting:
        return ticks(setting) / TICKS
    if model.schema.time_kind != "date":
        return np.inf
    timing = model.manifest.timing
    return max(_INTERVALS * timing.interval, timing.gap, _SHORTEST_SECONDS * TICKS) / TICKS


class Quiet(msgspec.Struct, array_like=True):
    """A stream that has been found silent, known by its last row."""

    offset: int
    time: int
    firing: bool  # not after a reset, which ends the episode but does not make the stream speak


class Silence:
    """One partition's silent streams. Times are those of a monotonic clock, in seconds.

    A stream is silent when the partition has been read up to an end that was looked up long enough
    after its last row arrived. So no alert fires because the worker is behind.
    """

    def __init__(self, partition: Partition, engine: Engine, quiet: dict[str, Quiet], now: float) -> None:
        self.quiet = quiet
        self.changed = False  # since `quiet` was last saved
        self.outage = False  # the broker did not answer, so its producers may have been held up too
        self._partition = partition
        self._engine = engine
        self._arrived = np.full(len(engine.streams.names), now)  # by slot; infinite once found silent
        self._looked_up: tuple[float, int] | None = None  # when, and the partition's end then

    @property
    def firing(self) -> list[str]:
        return [name for name, quiet in self.quiet.items() if quiet.firing]

    def save(self) -> bytes | None:
        self.changed = False
        return msgspec.json.encode(self.quiet) if self.quiet else None

    def begin(self, now: float) -> None:
        """After a replay: forget episodes that the replayed rows have ended, and start every clock."""
        streams = self._engine.streams
        for name, quiet in list(self.quiet.items()):
            if name not in streams.slots or streams["position"][streams.slots[name]] != quiet.offset:
                del self.quiet[name]
                self.changed = True
        self._arrived = np.full(len(streams.names), np.inf)
        self._arrived[list(streams.slots.values())] = now
        self._arrived[[streams.slots[name] for name in self.quiet]] = np.inf

    def hear(self, results: Results, now: float) -> list[Alert]:
        """Note the arrival of a batch, and resolve the streams that speak again."""
        if (new := len(self._engine.streams.names) - len(self._arrived)) > 0:
            self._arrived = np.append(self._arrived, np.full(new + len(self._arrived), np.inf))
        alerts, batch = [], results.batch
        if self.quiet:
            for row in np.flatnonzero((self._arrived[results.slot] == np.inf) & (results.slot > 0)).tolist():
                if (name := batch.names[batch.stream[row]]) in self.quiet:
                    source = TopicSource(**self._partition._asdict(), offset=int(batch.position[row]))
                    alerts += self._resolve(name, "recovered", int(results.time[row]), source=source)
            alerts += self.forget(results.evicted, "evicted")
        self._arrived[results.slot] = now
        return alerts

    def needs_end(self, now: float, patience: float) -> bool:
        """Whether some stream looks silent, and the partition's end must be looked up to be sure."""
        return self._looked_up is None and bool((self._arrived[1:] < now - patience).any())

    def set_end(self, now: float, end: int) -> None:
        if self.outage:
            self._arrived, self.outage = np.maximum(self._arrived, now), False
        self._looked_up = (now, end)

    def fire(self, position: int, patience: float) -> list[Alert]:
        """The alerts that are certain once every offset before `position` has been read."""
        if self._looked_up is None or position < self._looked_up[1]:
            return []
        slots = np.flatnonzero(self._arrived < self._looked_up[0] - patience)
        self._arrived[slots], self._looked_up = np.inf, None
        names = [name for slot in slots.tolist() if (name := self._engine.streams.names[slot]) is not None]
        for name in names:
            self._mark_quiet(name, firing=True)
        return [self._alert(name, self.quiet[name], "firing", self.quiet[name].time) for name in names]

    def reset(self, name: str) -> list[Alert]:
        """End a stream's episode, and expect nothing of it until it speaks."""
        alerts = self.forget([name], "reset")
        self._mark_quiet(name, firing=False)
        self._arrived[self._engine.streams.slots[name]] = np.inf
        return alerts

    def forget(self, names: Iterable[str], reason: Reason) -> list[Alert]:
        known = [name for name in dict.fromkeys(names) if name in self.quiet]
        return [alert for name in known for alert in self._resolve(name, reason, self.quiet[name].time)]

    def _mark_quiet(self, name: str, *, firing: bool) -> None:
        streams = self._engine.streams
        slot = streams.slots[name]
        self.quiet[name] = Quiet(int(streams["position"][slot]), int(streams["clock"]["time"][slot]), firing)
        self.changed = True

    def _resolve(self, name: str, reason: Reason, time: int, **details: Any) -> list[Alert]:
        quiet, self.changed = self.quiet.pop(name), True
        return [self._alert(name, quiet, "resolved", time, reason=reason, **details)] if quiet.firing else []

    def _alert(self, name: str, quiet: Quiet, state: Any, time: int, **details: Any) -> Alert:
        model = self._engine.model
        episode = stable_id("silent", name, *self._partition, quiet.offset, quiet.time)
        return Alert(
            id=stable_id(episode, state),
            episode=episode,
            kind="silent",
            state=state,
            stream=name,
            time=shown_time(time, model.schema.time_kind),
            score=None,
            threshold=shown_threshold(model),
            model=model.id,
            **details,
        )
