"""The text of a notification. Its title alone says enough on a locked phone."""

import re
from typing import NamedTuple
from urllib.parse import quote

from stream_detector.alerts import wording
from stream_detector.alerts.notify.schedule import News, Stage

_SENSORS = 3
_NAMED = 10
_LATE_SECONDS = 60
_MENTION = re.compile(r"(?<![^\W_])@")


class Notification(NamedTuple):
    title: str
    body: str
    tone: str  # one of Apprise's types: info, success, warning or failure


def trial(console_url: str) -> Notification:
    return Notification(
        "Trial message from stream-detector", f"Alerts will arrive like this.\n{console_url}", "info"
    )


def notification(message: list[News], console_url: str, now: float) -> Notification:
    """Of one piece of news, or a summary of several of one sort."""
    news, episode = message[0], message[0].episode
    over = news.stage == Stage.OVER and not episode.record
    recovered = all(each.episode.end and each.episode.end.reason == "recovered" for each in message)
    state = episode.severity.capitalize()
    if over and not news.told:
        state = f"{state}, already over"
    elif over:  # a machine that has tripped ends its episode too
        state = "Resolved" if recovered else "Ended, recovery not seen"
    elif all(each.told for each in message):
        state = "Now critical"
    if message[1:]:
        subject, lines = _summary(message)
        link = f"{console_url}/history" if over else f"{console_url}/"
    else:
        subject, lines = wording.machine(episode.stream), _details(news, over, now)
        link = f"{console_url}/episodes/{quote(episode.id, safe='')}"
    title = f"{state}: {subject}, {wording.spaced(episode.kind)}"
    tone = ("success" if recovered else "info") if over else "failure" if episode.critical else "warning"
    return Notification(_unmentioned(title), "\n".join([*map(_unmentioned, lines), link]), tone)


def _details(news: News, over: bool, now: float) -> list[str]:
    episode, alert, lines = news.episode, news.episode.alert, []
    if over and episode.end:
        lines.append(f"Ended at {wording.moment(episode.end.time)}: {wording.ending(episode.end.reason)}.")
        if news.told:
            return lines
    waited = now - episode.firings[-1].published
    if not over and (left := wording.time_left(alert, waited if waited > _LATE_SECONDS else 0)):
        lines.append(f"Time left: {left}")
    if alert.cause:
        lines.append(f"Likely cause: {wording.cause(alert)}")
    if alert.kind == "silent":
        lines.append("It has stopped sending readings, so it is not being watched.")
    if alert.detail:
        lines.append(wording.plain(alert.detail, wording.LONGEST_DETAIL))
    lines += map(wording.reading, alert.sensors[:_SENSORS])
    return [*lines, f"Since {wording.date(episode.started)}"]


def _summary(message: list[News]) -> tuple[str, list[str]]:
    """The machines that have the least time come first."""
    episodes = sorted((news.episode for news in message), key=lambda e: wording.lead(e.alert) or float("inf"))
    names = list(dict.fromkeys(wording.machine(episode.stream) for episode in episodes))
    more = [f"and {len(names) - _NAMED:,} more"] if names[_NAMED:] else []
    noun = "records" if episodes[0].record else "machines" if len(names) == len(episodes) else "episodes"
    return f"{len(episodes):,} {noun}", [*names[:_NAMED], *more]


def _unmentioned(text: str) -> str:
    """A chat would take a name such as @everyone as a call to all. The wide form of the sign calls nobody."""
    return _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", text)
