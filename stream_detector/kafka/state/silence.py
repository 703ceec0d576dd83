"""Notices streams that stop sending. It goes by arrival, so it lives here and not in the engine."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_detector.arrays import Float64, Int64
from stream_detector.engine.alerting.alerts import Alert, Reason, TopicSource, stable_id
from stream_detector.engine.alerting.episodes import shown_threshold
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.engine.retirement import default_retire_after
from stream_detector.engine.routing import NO_MEMBER
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.cells.times import shown_time
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS, ticks

_INTERVALS = 10
_SHORTEST_SECONDS = 60
_UNDATED_RETIRE_AFTER = ticks("30d")
_GRACE_SECONDS = 3600
"""After a takeover or an outage a stream has its full time again to speak, but no more than this."""


class Timeouts(NamedTuple):
    """For how many seconds a stream may send nothing. Infinite for never."""

    silent: Float64  # for each member, and last for a stream without one
    retire: float


def timeouts(model: Bundle, silent_after: str | None, retire_after: str | None) -> Timeouts:
    """Only a history with dates says how often rows come."""
    silent = np.full(len(model.members) + 1, np.inf)
    if model.schema.columns.records:
        return Timeouts(silent, np.inf)
    for at, member in enumerate(model.members):
        timing, usual = member.manifest.timing, np.inf
        if model.schema.time_kind == "date":
            usual = max(_INTERVALS * timing.interval, timing.gap, _SHORTEST_SECONDS * TICKS) / TICKS
        silent[at] = _seconds(silent_after, usual)
    longest = float(silent.max(initial=0, where=silent < np.inf))
    retire = max((default_retire_after(model) or _UNDATED_RETIRE_AFTER) / TICKS, 2 * longest)
    return Timeouts(silent, _seconds(retire_after, retire))


def _seconds(setting: str | None, default: float) -> float:
    return default if setting is None else np.inf if setting == "never" else ticks(setting) / TICKS


class Quiet(msgspec.Struct, array_like=True):
    """A stream that has been found silent, known by its last row."""

    offset: int
    time: int
    firing: bool  # not after a reset, which ends the episode but does not make the stream speak


class Silence:
    """When each of a partition's streams was last heard. Times are those of a monotonic clock, in seconds."""

    def __init__(
        self, partition: Partition, engine: Engine, quiet: dict[str, Quiet] | None = None, times: bytes = b""
    ) -> None:
        self.quiet = quiet or {}
        self.changed = False  # since `quiet` was last saved
        self._partition = partition
        self._engine = engine
        self._heard = np.frombuffer(times, "<f8") - _wall_clock_offset()  # by slot; infinite for a free one
        self._is_quiet = np.zeros(len(self._heard), np.bool_)
        self._judged = np.full(len(self._heard), np.inf)  # `_heard` when the stream was last found silent
        self._listening_since = np.inf

    def save(self) -> bytes | None:
        self.changed = False
        return msgspec.json.encode(self.quiet) if self.quiet else None

    def save_times(self) -> bytes:
        """By the wall clock, so that a restart does not put off a stream's retirement."""
        times: bytes = (self._heard[: self._engine.slot_count] + _wall_clock_offset()).astype("<f8").tobytes()
        return times

    def listen(self, now: float) -> None:
        """Start to judge streams: after a replay, or after an outage that may have held up their producers."""
        self._listening_since = now

    def follow_engine(self, now: float) -> None:
        """After a replay or a change: forget the streams that have spoken or gone, and time those that came."""
        engine, names = self._engine, list(self.quiet)
        slots = engine.slots_of(names)
        for name, slot, offset in zip(names, slots, engine.last_rows(slots)[0], strict=True):
            if not slot or offset != self.quiet[name].offset:
                del self.quiet[name]
                self.changed = True
        self._reserve()
        held, before = engine.slots_of(engine.stream_names), self._heard
        self._heard = np.full(len(before), np.inf)
        self._heard[held] = np.minimum(before[held], now)
        self._is_quiet[:] = False
        self._is_quiet[engine.slots_of(self.quiet)] = True

    def note_arrival(self, results: Results, now: float) -> None:
        self._reserve()
        self._heard[results.slot] = now

    def resumed(self, results: Results) -> list[Alert]:
        """Resolve the streams that speak again in a batch, or that it evicted. Call `note_arrival` first."""
        if not self.quiet:
            return []
        alerts, batch = [], results.batch
        for row in np.flatnonzero(self._is_quiet[results.slot]).tolist():
            if (name := batch.names[batch.stream[row]]) in self.quiet:
                source = TopicSource(**self._partition._asdict(), offset=int(batch.position[row]))
                alerts += self._resolve(name, "recovered", int(results.time[row]), source=source)
        self._is_quiet[results.slot] = False
        return alerts + self.forget(results.evicted, "evicted")

    def any_newly_silent(self, now: float, timeout: float | Float64) -> bool:
        return bool(len(self._newly_silent(now, timeout)))

    def fire(self, now: float, timeout: float | Float64) -> tuple[list[Alert], list[str]]:
        """Call it once all that was sent before `now` has been scored, so that no alert is due to a backlog.

        Also returns the streams that stopped after one or two messages. They get no alert.
        """
        slots = self._newly_silent(now, timeout)
        self._judged[slots] = self._heard[slots]
        alerts, short_lived = [], []
        for name, established in zip(
            self._engine.names_of(slots), self._engine.established(slots), strict=True
        ):
            if name is None or name in self.quiet:
                continue
            if established:
                quiet = self._mark_quiet(name, firing=True)
                alerts.append(self._alert(name, quiet, "firing", quiet.time))
            else:
                short_lived.append(name)
        return alerts, short_lived

    def unheard_for(self, now: float, timeout: float) -> list[str]:
        return list(filter(None, self._engine.names_of(self._unheard(now, timeout))))

    def reset(self, name: str) -> list[Alert]:
        """End a stream's episode, and expect nothing of it until it speaks."""
        alerts = self.forget([name], "reset")
        self._mark_quiet(name, firing=False)
        return alerts

    def forget(self, names: Iterable[str], reason: Reason) -> list[Alert]:
        known = [name for name in dict.fromkeys(names) if name in self.quiet]
        return [alert for name in known for alert in self._resolve(name, reason, self.quiet[name].time)]

    def open_episodes(self) -> dict[str, str]:
        """The stream of each, by the episode's id."""
        return {self._episode(name, quiet): name for name, quiet in self.quiet.items() if quiet.firing}

    def _unheard(self, now: float, timeout: float | Float64) -> Int64:
        """The slots of the streams that have sent nothing for `timeout`, which may be one for each slot."""
        unheard = (self._heard < now - timeout) & (
            now - self._listening_since > np.minimum(timeout, _GRACE_SECONDS)
        )
        return np.flatnonzero(unheard[1:]) + 1  # slot 0 is for rows without a stream

    def _newly_silent(self, now: float, of_members: float | Float64) -> Int64:
        """The timeout is one for all, or as in `Timeouts.silent`."""
        timeout, members = np.full(len(self._heard), np.inf), self._engine.members_of(slice(len(self._heard)))
        timeout[: len(members)] = np.take(of_members, members, mode="wrap")
        slots = self._unheard(now, timeout)
        return slots.compress(self._heard[slots] != self._judged[slots])

    def _reserve(self) -> None:
        if (new := self._engine.slot_count - len(self._heard)) > 0:
            more = (0, new + len(self._heard))
            self._heard = np.pad(self._heard, more, constant_values=np.inf)
            self._judged = np.pad(self._judged, more, constant_values=np.inf)
            self._is_quiet = np.pad(self._is_quiet, more)

    def _mark_quiet(self, name: str, *, firing: bool) -> Quiet:
        slots = self._engine.slots_of([name])
        offsets, times = self._engine.last_rows(slots)
        self.quiet[name] = Quiet(int(offsets[0]), int(times[0]), firing)
        self._is_quiet[slots] = self.changed = True
        return self.quiet[name]

    def _resolve(self, name: str, reason: Reason, at: int, **details: Any) -> list[Alert]:
        quiet, self.changed = self.quiet.pop(name), True
        return [self._alert(name, quiet, "resolved", at, reason=reason, **details)] if quiet.firing else []

    def _member(self, name: str) -> int:
        return int(self._engine.members_of(self._engine.slots_of([name]))[0])

    def _episode(self, name: str, quiet: Quiet) -> str:
        return stable_id("silent", name, *self._partition, quiet.offset, quiet.time)

    def _alert(self, name: str, quiet: Quiet, state: Any, at: int, **details: Any) -> Alert:
        model, episode = self._engine.model, self._episode(name, quiet)
        member = model.members[own] if (own := self._member(name)) != NO_MEMBER else None
        return Alert(
            id=stable_id(episode, state),
            episode=episode,
            kind="silent",
            state=state,
            severity="warning" if state == "firing" else None,
            stream=name,
            time=shown_time(at, model.schema.time_kind),
            score=None,
            threshold=shown_threshold(member or model.members[0]),
            model=model.id,
            member=(member and member.manifest.name) or None,
            **details,
        )


def _wall_clock_offset() -> float:
    return time.time() - time.monotonic()
