"""The alert topic's episodes and the notes on them, as retraining takes them."""

from collections.abc import Callable
from typing import Any, Final

from stream_detector.alerts.episodes import Episode, Episodes
from stream_detector.alerts.feed import read_episodes
from stream_detector.alerts.notes import VERDICTS, Note
from stream_detector.alerts.received import Time, epoch_seconds
from stream_detector.errors import quoted
from stream_detector.kafka.client.clients import reach
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS
from stream_detector.settings.models.retraining import Feedback
from stream_detector_training.retraining.marks import Mark, Repair

_OF_THE_SCORE: Final = ("early_warning", "anomaly")
_OF_THE_READINGS: Final = ("sensor_fault", "unfamiliar")
_CUT_SHORT: Final = ("model_changed", "evicted", "state_lost")  # the fault did not end there


def read_verdicts(
    feedback: Feedback, schema: Schema, say: Callable[[str], None]
) -> tuple[list[Mark], list[Repair]]:
    """Without them every episode is in doubt, which is safe, so their absence is no error."""
    if not feedback.brokers:
        return [], []
    if feedback.alert_topic not in reach(feedback).topics:
        say(
            f"Kafka has no topic {quoted(feedback.alert_topic)}, so no episode has a verdict. Check --alert-topic."
        )
        return [], []
    if schema.time_kind == "none":
        say("The model has no time column, so verdicts cannot be matched to its rows.")
        return [], []
    episodes = read_episodes(feedback, feedback.alert_topic)
    return marks_of(episodes), repairs_of(episodes, schema.time_kind == "date")


def marks_of(episodes: Episodes) -> list[Mark]:
    """Notes outlive alerts, so a verdict counts even when its episode has expired from the topic."""
    verdicts = {note.episode: note for note in episodes.notes.values() if note.action in VERDICTS}
    marks = [
        mark for episode in episodes.all() for mark in _of_episode(episode, verdicts.pop(episode.id, None))
    ]
    for note in verdicts.values():
        marks += _marks(note.kind, note.stream, note.time, note.end_time, note, is_open=False)
    return marks


def repairs_of(episodes: Episodes, dated: bool) -> list[Repair]:
    """A note has only the time at which it was written, which says nothing about a counter."""
    found = [
        (one.stream, _ticks(one.end.time)) for one in episodes.all() if one.end and one.end.reason == "reset"
    ]
    noted = (note for note in episodes.notes.values() if note.action == "repaired" and dated)
    found += [(note.stream, round(note.at * TICKS)) for note in noted]
    return [Repair(stream, time) for stream, time in found if stream is not None and time is not None]


def _of_episode(episode: Episode, note: Note | None) -> list[Mark]:
    kind, stream, ended = episode.kind, episode.stream, episode.end
    start = episode.first_alert.time if episode.firings or not note else note.time
    end, is_open = ended.time if ended else None, not ended and not episode.record
    if note and note.action == "real" and ended and ended.reason in _CUT_SHORT:
        lasting = _marks(kind, stream, start, None, note, is_open=False)
        return lasting + _marks(kind, stream, start, end, None, is_open=False)
    if note and note.action == "false" and episode.firings[1:] and episode.firings[-1].published > note.at:
        worsened = episode.alert.time  # nobody has judged what came after
        before = _marks(kind, stream, start, worsened, note, is_open=False)
        return before + _marks(kind, stream, worsened, end, None, is_open=is_open)
    return _marks(kind, stream, start, end, note, is_open=is_open)


def _marks(
    kind: str | None, stream: str | None, start: Time, end: Time, note: Note | None, *, is_open: bool
) -> list[Mark]:
    """One, or none. A faulty sensor is no event, but its rows are not normal either."""
    verdict: Any = note and note.action
    if (first := _ticks(start)) is None:
        return []
    if kind in _OF_THE_SCORE:
        return [Mark(stream, first, _ticks(end), verdict, note.cause if note else "", is_open)]
    return [Mark(stream, first, _ticks(end), open=is_open)] * (
        kind in _OF_THE_READINGS and verdict != "false"
    )


def _ticks(moment: Time) -> int | None:
    seconds = moment if isinstance(moment, int | float) else epoch_seconds(moment)
    return round(seconds * TICKS) if seconds is not None and abs(seconds) < 2**62 / TICKS else None
