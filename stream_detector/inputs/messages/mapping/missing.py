"""Names in the log what a topic's messages lack, so that a renamed field is not missed in silence."""

import difflib
import logging
from collections.abc import Sequence

from stream_detector.errors import listed, quoted
from stream_detector.inputs.messages.documents import Fields, dotted
from stream_detector.inputs.messages.mapping.matching import Match, Wanted, loosely
from stream_detector.inputs.messages.mapping.plan import Plan

log = logging.getLogger(__name__)

_LINES = 10  # for one topic, whose messages may each hold a different few sensors
_COMPARED = 500


class MissingFields:
    """An observer of rows that names each missing column once."""

    def __init__(self, topic: str, plan: Plan) -> None:
        self._topic, self._plan = topic, plan
        self._named: set[str] = set()
        self._lines = 0
        self._last: Match | None = None
        self._time_named = False

    def __call__(self, fields: Fields, match: Match) -> None:
        if match is self._last or self._lines >= _LINES:
            return
        self._last, plan = match, self._plan
        new = [wanted for wanted in lacking(plan, match) if wanted.column not in self._named]
        if new:
            self._named.update(wanted.column for wanted in new)
            self._lines += 1
            log.warning(
                "A message on %s has no field for %s. %s",
                self._topic,
                listed([wanted.column for wanted in new]),
                advice(new, unused(fields, match)),
            )
        if (
            plan.kafka_time
            and match.labels[plan.time]
            and not any(match.labels[plan.time])
            and not self._time_named
        ):
            self._time_named = True
            log.warning(
                "A message on %s has no time field, so its Kafka timestamp is used. "
                "Give --time-from FIELD, or --time-from kafka if that is right.",
                self._topic,
            )


def lacking(plan: Plan, match: Match) -> list[Wanted]:
    """The columns that a row should have and does not."""
    pairs = list(zip(plan.matcher.sensors, match.sensors, strict=True))
    kinds = [plan.extras]
    if plan.stream_source == "field":
        kinds.append(plan.stream)
    if not plan.kafka_time and not any(match.labels[plan.time]):
        kinds.append(plan.time)
    for kind in kinds:
        pairs += zip(plan.labels(kind), match.labels[kind], strict=True)
    return [wanted for wanted, path in pairs if path is None]


def unused(fields: Fields, match: Match) -> list[str]:
    used = match.used
    return [dotted(path) for path in fields if path not in used]


def advice(missing: Sequence[Wanted], spare: Sequence[str]) -> str:
    """How to name the field of a missing column, with the likeliest of the spare fields."""
    by_ending = {loosely(name.rpartition(".")[2]): name for name in spare[:_COMPARED]}
    for wanted in missing[:10]:
        if close := difflib.get_close_matches(loosely(wanted.names[0]), by_ending, n=1):
            return f"If it is there as {quoted(by_ending[close[0]])}, name that with {wanted.fix}FIELD."
    return f"If it has another name there, give {missing[0].fix}FIELD."
