"""Alerts and notes in a person's words, for messages, pages and the terminal. All of it is plain text."""

from datetime import UTC, datetime
from typing import Final

from stream_detector.alerts.notes import Note
from stream_detector.alerts.received import ReceivedAlert, Sensor, Time, epoch_seconds
from stream_detector.errors import quoted

NOT_WATCHED: Final = ("silent", "unwatched")
"""The kinds which say that a machine cannot be judged."""
LONGEST_DETAIL: Final = 1000

_ENDINGS = {
    "recovered": "recovered",
    "skipped": "the machine stopped, or left the states that are watched",
    "model_changed": "the model was replaced; it fires again if the fault is still there",
    "reset": "the machine was reset, and its present levels become normal",
    "evicted": "the worker had too many machines, and forgot this one",
    "retired": "the machine was retired",
    "state_lost": "the worker lost its state; the fault may still be there",
}
_ACTIONS = {
    "seen": "Seen",
    "real": "Real",
    "false": "False alarm",
    "repaired": "Repaired",
    "retired": "Retired",
}
_UNITS = ((2 * 86_400, 86_400, "days"), (7200, 3600, "h"), (60, 60, "min"))
_YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_799


def plain(value: object, limit: int = 120) -> str:
    """Users' text on one line of limited length, with nothing that could steer a terminal."""
    text = "-" if value is None else str(value)
    return text if text.isprintable() and len(text) <= limit else quoted(text, limit)


def spaced(name: str) -> str:
    """A kind or a reason, known or not: early_warning becomes "early warning"."""
    return plain(name).replace("_", " ")


def machine(stream: str | None) -> str:
    return "A record" if stream is None else plain(stream)


def ending(reason: str) -> str:
    return _ENDINGS.get(reason, spaced(reason))


def date(seconds: float) -> str:
    moment = datetime.fromtimestamp(min(max(seconds, _YEARS_1_TO_9999[0]), _YEARS_1_TO_9999[1]), UTC)
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def moment(time: Time) -> str:
    """An alert's own time: a date, or a counter's value."""
    seconds = epoch_seconds(time)
    return (
        date(seconds) if seconds is not None else "an unknown time" if time is None else f"step {plain(time)}"
    )


def span(seconds: float) -> str:
    size, unit = next(((size, unit) for least, size, unit in _UNITS if seconds >= least), (1, "s"))
    return f"{max(seconds, 0) / size:,.0f} {unit}"


def reading(sensor: Sensor) -> str:
    name = plain(sensor.name)
    if sensor.value is None:
        return f"{name} missing"
    if sensor.expected is None:
        return f"{name} stuck at {sensor.value:.5g}"
    return f"{name} {'rose by ' * bool(sensor.per)}{sensor.value:.5g} (expected {sensor.expected:.5g})"


def cause(alert: ReceivedAlert) -> str:
    if not alert.cause:
        return ""
    probability = alert.cause.probability
    return plain(alert.cause.name) + ("" if probability is None else f" ({probability:.0%})")


def lead(alert: ReceivedAlert) -> float | None:
    """From the alert to the likely event, or else to the end of the horizon; in seconds or steps."""
    if alert.event_in:
        return alert.event_in.typical
    start, end = (epoch_seconds(t) if isinstance(t, str) else t for t in (alert.time, alert.expected_by))
    return None if start is None or end is None else end - start


def time_left(alert: ReceivedAlert, waited: float = 0) -> str:
    """`waited` is the seconds since the alert. It says nothing of how far a counter has gone."""
    if (ahead := lead(alert)) is None:
        return ""
    dated = isinstance(alert.time, str)
    if dated and waited >= ahead:
        return "overdue"

    def left(amount: float) -> str:
        return span(amount - waited) if dated else f"{amount:,.6g} steps"

    if alert.event_in:
        return f"about {left(ahead)} ({left(alert.event_in.low)} to {left(alert.event_in.high)})"
    return f"up to {left(ahead)}"


def action(note: Note) -> str:
    """What was done, without who or when."""
    if note.action == "snooze":
        return f"Snoozed until {date(note.until)}" if note.until else "Snooze ended"
    return _ACTIONS.get(note.action, spaced(note.action)) + (f": {plain(note.cause)}" if note.cause else "")
