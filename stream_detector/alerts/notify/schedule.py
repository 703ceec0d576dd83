"""Decides what one receiver is told, and when. It has no clock and does no I/O."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Final, NamedTuple

from stream_detector.alerts.episodes import Episode, Episodes
from stream_detector.settings.alerts import Notifying

LONG_AGO: Final = 3600.0
"""An episode that had ended this many seconds before it could be told is history."""
BACKLOG_HOLD: Final = 10.0
"""Seconds for which an alert on an old row waits, since a worker that reads a backlog soon resolves it."""
GATHER, LONGEST_GATHER = 1.5, 10.0
"""News waits until none like it has come for GATHER seconds, so that a storm is seen whole."""
STORM_SIZE, STORM_SECONDS = 5, 60.0
"""More news of one sort than this, in this time, is a storm. It gets one message in that time."""


class Stage(IntEnum):
    """How far an episode has come, or how much of that a receiver knows."""

    NOTHING = 0
    WARNING = 1
    CRITICAL = 2
    OVER = 3


class News(NamedTuple):
    episode: Episode
    told: Stage
    stage: Stage

    @property
    def sort(self) -> tuple[bool, bool, bool, str]:
        """Only news of one sort shares a summary, so that a storm buries nothing. The most urgent is least."""
        resolution = self.stage == Stage.OVER and not self.episode.record
        return resolution, resolution and bool(self.told), not self.episode.critical, self.episode.kind


@dataclass
class _Pace:
    """Of one sort of news."""

    sent: list[float] = field(default_factory=list)  # when the latest were told, at most STORM_SIZE
    quiet_until: float = 0

    def has_room(self, count: int, now: float) -> bool:
        return count + sum(now < at + STORM_SECONDS for at in self.sent) <= STORM_SIZE


class Schedule:
    """Times are seconds since the epoch. `told` is what the receiver knows, by episode."""

    def __init__(
        self, options: Notifying, episodes: Episodes, told: dict[str, Stage], started: float
    ) -> None:
        self.told = told
        self.pending: dict[str, tuple[Episode, float]] = {}  # with the time at which each changed
        self._options, self._episodes, self._started = options, episodes, started
        self._paces = defaultdict[object, _Pace](_Pace)
        self._failures = Counter[str]()

    def add(self, episode: Episode, now: float) -> None:
        self.pending[episode.id] = episode, now

    def plan(self, now: float) -> tuple[list[News], list[News]]:
        """The news for the next message, if one is due; and news that is to count as told without one."""
        ready, muted = defaultdict[object, list[News]](list), []
        for episode, changed in list(self.pending.values()):
            news = News(episode, self.told.get(episode.id, Stage.NOTHING), _stage(episode))
            over, snoozed = news.stage == Stage.OVER, self._episodes.snooze(episode.stream, now)
            if not self._is_wanted(news):
                del self.pending[episode.id]
            elif over and (snoozed or (news.told and not self._options.resolved)):
                muted.append(news)
            elif not snoozed and (over or not _is_on_old_row(episode) or now >= changed + BACKLOG_HOLD):
                ready[news.sort].append(news)
        messages = [message for alike in ready.values() for message in self._messages(alike, now)]
        # One that has failed goes last, in case the receiver refuses that message alone.
        first = min(messages, key=lambda m: (self._failures[m[0].episode.id], m[0].sort), default=[])
        return first, muted

    def _messages(self, alike: list[News], now: float) -> list[list[News]]:
        pace, changes = self._paces[alike[0].sort], [self.pending[news.episode.id][1] for news in alike]
        if now < max(pace.quiet_until, min(max(changes) + GATHER, min(changes) + LONGEST_GATHER)):
            return []
        return [[news] for news in alike] if pace.has_room(len(alike), now) else [alike]

    def _is_wanted(self, news: News) -> bool:
        episode = news.episode
        if news.told:
            return news.stage > news.told
        severe = episode.critical or self._options.min_severity == "warning"
        return severe and bool(episode.firings) and not self.is_history(episode)

    def is_history(self, episode: Episode) -> bool:
        """Whether it ended long before this service started, or long before the worker came to its rows."""
        end = episode.end
        if not end:
            return episode.record and episode.published < self._started - LONG_AGO
        # A live machine whose clock is wrong has old dates too, but its episodes take their real time.
        took, lasted = end.published - episode.published, end.happened - episode.started
        replayed = end.happened < end.published - LONG_AGO and took < max(BACKLOG_HOLD, lasted / 2)
        return replayed or end.published < self._started - LONG_AGO

    def sent(self, message: list[News], now: float) -> None:
        pace = self._paces[message[0].sort]
        if not pace.has_room(len(message), now):
            pace.quiet_until = now + STORM_SECONDS
        pace.sent = (pace.sent + [now] * len(message))[-STORM_SIZE:]

    def failed(self, message: list[News]) -> None:
        self._failures[message[0].episode.id] += 1

    def mark_told(self, done: list[News]) -> None:
        for episode, _, stage in done:
            self.told[episode.id] = stage
            del self.pending[episode.id], self._failures[episode.id]


def _stage(episode: Episode) -> Stage:
    return (
        Stage.OVER if episode.end or episode.record else Stage.CRITICAL if episode.critical else Stage.WARNING
    )


def _is_on_old_row(episode: Episode) -> bool:
    return episode.started < episode.published - LONG_AGO
