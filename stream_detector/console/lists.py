"""Which episodes a page lists, in what order; and the same as CSV."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from heapq import nlargest
from math import inf
from operator import attrgetter
from typing import NamedTuple, Self

import polars as pl

from stream_detector.alerts import wording
from stream_detector.alerts.episodes import Episode, Episodes
from stream_detector.alerts.received import epoch_seconds
from stream_detector.errors import UserError, quoted
from stream_detector.inputs.cells.spreadsheets import as_inert_text

ANSWERS = {"": "Any", "real": "Real", "false": "False alarm", "seen": "Seen", "none": "Not answered"}

_COLUMNS = (
    "episode", "stream", "kind", "severity", "time", "end_time", "reason", "score", "threshold", "sensors",
    "likely_cause", "answer", "cause", "note", "author", "answered", "log",
)  # fmt: skip
_CSV_ROWS = 2000


def worst_first(episodes: Episodes, listed: list[Episode]) -> list[Episode]:
    """By severity, then by how soon the event is due, then by score. False alarms and sensor faults go last."""

    def rank(episode: Episode) -> tuple[float, ...]:
        alert, answer = episode.alert, episodes.answer(episode)
        lead, dismissed = wording.lead(alert), bool(answer and answer.action == "false")
        since = episode.firings[-1].published if isinstance(alert.time, str) else 0  # a counter has no clock
        excess = alert.score / alert.threshold if alert.score and alert.threshold else 0
        due = inf if lead is None else since + lead
        return (
            dismissed,
            not episode.critical,
            episode.kind == "sensor_fault",
            due,
            -excess,
            -episode.published,
        )

    return sorted(listed, key=rank)


def newest_first(listed: list[Episode]) -> list[Episode]:
    return sorted(listed, key=attrgetter("started"), reverse=True)


def ended_last(episodes: Episodes, count: int) -> list[Episode]:
    ended = (episode for episode in episodes.all() if episode.end)
    return nlargest(count, ended, key=attrgetter("end.published"))


class Search(NamedTuple):
    """The history's form, as it was filled in."""

    machine: str = ""  # a part of its name, in any case
    since: str = ""  # days in UTC, both included
    until: str = ""
    answer: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(*(query.get(name, "").strip() for name in cls._fields))

    def among(self, episodes: Episodes) -> list[Episode]:
        """Those that were open at some time in the period."""
        first, last, part = _day(self.since, -inf), _day(self.until, inf) + 86_400, self.machine.casefold()
        found = [
            episode
            for episode in episodes.all()
            if episode.started < last
            and first <= (episode.end.happened if episode.end else episode.started if episode.record else inf)
            and part in (episode.stream or "").casefold()
        ]
        if self.answer:
            found = [
                each for each in found if getattr(episodes.answer(each), "action", "none") == self.answer
            ]
        return newest_first(found)


def _day(text: str, default: float) -> float:
    seconds = epoch_seconds(text) if text else default
    if seconds is None:
        raise UserError(f"{quoted(text)} is not a date such as 2026-03-01.")
    return seconds


def as_csv(episodes: Episodes, listed: list[Episode]) -> Iterator[str]:
    """In pieces. No cell is taken for a formula."""
    for start in range(0, len(listed) or 1, _CSV_ROWS):
        rows = [_row(episodes, episode) for episode in listed[start : start + _CSV_ROWS]]
        frame = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
        yield as_inert_text(frame).write_csv(include_header=not start, include_bom=not start)


def _row(episodes: Episodes, episode: Episode) -> list[str | None]:
    alert, end, answer = episode.alert, episode.end, episodes.answer(episode)
    log = (
        f"{wording.date(note.at)}, {note.author}: {wording.action(note)}. {note.note}".strip()
        for note in episodes.notes_on(episode)
    )
    cells = (
        episode.id, episode.stream, episode.kind, episode.severity, episode.first_alert.time,
        end and end.time, end and end.reason, alert.score, alert.threshold,
        "; ".join(map(wording.reading, alert.sensors)), alert.cause and alert.cause.name,
        answer and answer.action, answer and answer.cause, answer and answer.note, answer and answer.author,
        answer and f"{datetime.fromtimestamp(answer.at, UTC):%Y-%m-%dT%H:%M:%SZ}", "\n".join(log),
    )  # fmt: skip
    return [None if cell in (None, "") else str(cell) for cell in cells]
