"""Puts alerts together into episodes, each with its notes. Reading a message again changes nothing.

One thread adds, and others may read. So a value is replaced whole, and collections are copied before a loop.
"""

import sys
import zlib
from collections import deque
from typing import Final

import msgspec

from stream_detector.alerts.notes import VERDICTS, Note
from stream_detector.alerts.received import ReceivedAlert, Time, decode_alert, happened_at

MAX_ENDED: Final = 200_000
"""Past this many ended episodes, the oldest are forgotten."""
RECORD_OPEN_SECONDS: Final = 86_400
"""Nothing resolves a record, so it counts as open until someone answers it, or for this long."""


class Firing(msgspec.Struct, frozen=True, gc=False):
    id: str
    published: float  # seconds since the epoch
    compressed: bytes  # a fraction of the memory that the decoded alert takes

    @property
    def json(self) -> bytes:
        return zlib.decompress(self.compressed)

    @property
    def alert(self) -> ReceivedAlert:
        return decode_alert(self.json)


class End(msgspec.Struct, frozen=True, gc=False):
    reason: str
    time: Time
    happened: float  # seconds since the epoch, as `happened_at` gives
    published: float


class Episode(msgspec.Struct, gc=False, eq=False):
    id: str
    stream: str | None
    kind: str
    started: float  # seconds since the epoch, as `happened_at` gives
    published: float
    group: str | None  # of the worker; release 0.1.0 did not say
    record: bool
    critical: bool = False
    firings: tuple[Firing, ...] = ()  # one more for an escalation; none if they have expired from the topic
    end: End | None = None

    @property
    def alert(self) -> ReceivedAlert:
        """The latest firing alert, or else one that says only what is known."""
        if self.firings:
            return self.firings[-1].alert
        return ReceivedAlert("", self.id, self.kind, "firing", self.stream)

    @property
    def first_alert(self) -> ReceivedAlert:
        return self.firings[0].alert if self.firings else self.alert

    @property
    def severity(self) -> str:
        return "critical" if self.critical else "warning"

    def note(
        self, action: str, author: str, cause: str = "", note: str = "", until: float | None = None
    ) -> Note:
        return Note(
            action=action, author=author, stream=self.stream, episode=self.id, kind=self.kind,
            time=self.first_alert.time, end_time=self.end.time if self.end else None,
            cause=cause.strip(), note=note.strip(), until=until,
        )  # fmt: skip


class Episodes:
    def __init__(self) -> None:
        self.by_id: dict[str, Episode] = {}
        self.notes: dict[str, Note] = {}  # by id
        self._unresolved: dict[str, Episode] = {}
        self._ended = deque[str]()
        self._notes_of_episode: dict[str, tuple[Note, ...]] = {}
        self._notes_of_stream: dict[str | None, tuple[Note, ...]] = {}  # those that name no episode
        self._snoozes: dict[str | None, Note] = {}

    def add_alert(
        self, alert: ReceivedAlert, json: bytes, published: float, group: str | None = None
    ) -> Episode | None:
        """Returns the episode, unless the alert told nothing new."""
        if alert.state not in ("firing", "resolved"):
            return None
        known, happened = self.by_id.get(alert.episode), happened_at(alert, published)
        episode = known or Episode(
            alert.episode, alert.stream and sys.intern(alert.stream), sys.intern(alert.kind), happened, published,
            group and sys.intern(group), record=alert.record or alert.stream is None,
        )  # fmt: skip
        if alert.state == "resolved":
            if episode.end:
                return None
            episode.end = End(sys.intern(alert.reason or "resolved"), alert.time, happened, published)
        elif any(firing.id == alert.id for firing in episode.firings):
            return None
        else:
            if not episode.firings:  # its end may have been read first, from another partition
                episode.started, episode.published = happened, published
            episode.firings += (Firing(alert.id, published, zlib.compress(json, 1)),)
            episode.critical |= alert.severity == "critical"
        self.by_id[episode.id] = episode
        if episode.end:
            self._unresolved.pop(episode.id, None)
        else:
            self._unresolved[episode.id] = episode
        if not known if episode.record else alert.state == "resolved":
            self._remember_ended(episode)
        return episode

    def _remember_ended(self, episode: Episode) -> None:
        self._ended.append(episode.id)
        if len(self._ended) > MAX_ENDED:
            oldest = self._ended.popleft()
            del self.by_id[oldest]
            self._unresolved.pop(oldest, None)

    def add_note(self, note: Note) -> None:
        if note.id in self.notes:
            return
        if note.episode:
            self._notes_of_episode[note.episode] = (*self._notes_of_episode.get(note.episode, ()), note)
        else:
            self._notes_of_stream[note.stream] = (*self._notes_of_stream.get(note.stream, ()), note)
        if note.action == "snooze":
            self._snoozes[note.stream] = note
        self.notes[note.id] = note

    def is_open(self, episode: Episode, now: float) -> bool:
        if episode.record and (now > episode.published + RECORD_OPEN_SECONDS or self.answer(episode)):
            return False
        return episode.end is None

    def open(self, now: float) -> list[Episode]:
        return [episode for episode in list(self._unresolved.values()) if self.is_open(episode, now)]

    def all(self) -> list[Episode]:
        return list(self.by_id.values())

    def notes_on(self, episode: Episode) -> list[Note]:
        """Its own, and those on its machine while it was open, oldest first."""
        end = episode.end.published if episode.end else float("inf")
        during = (
            n for n in self._notes_of_stream.get(episode.stream, ()) if episode.published <= n.at <= end
        )
        return sorted((*self._notes_of_episode.get(episode.id, ()), *during), key=lambda note: note.at)

    def answer(self, episode: Episode) -> Note | None:
        """The last verdict, or else the last "seen" since the episode fired or escalated."""
        notes = self._notes_of_episode.get(episode.id, ())
        escalated = episode.firings[-1].published if episode.firings[1:] else 0
        verdicts = [note for note in notes if note.action in VERDICTS]
        answers = verdicts or [note for note in notes if note.action == "seen" and note.at >= escalated]
        return answers[-1] if answers else None

    def snooze(self, stream: str | None, now: float) -> Note | None:
        """The one that is in force."""
        note = self._snoozes.get(stream)
        return note if note and now < (note.until or 0) else None

    def snoozes(self, now: float) -> list[Note]:
        return [note for stream in list(self._snoozes) if (note := self.snooze(stream, now))]
