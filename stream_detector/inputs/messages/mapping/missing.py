"""Names in the log what a topic's messages lack, so that a renamed field is not missed in silence."""

import logging

from stream_detector.errors import closest, listed
from stream_detector.inputs.messages.mapping.plan import TIME, Plan
from stream_detector.inputs.messages.tree import Row

log = logging.getLogger(__name__)

_LINES = 10  # for one topic, whose messages may each hold a different few sensors
_COMPARED = 500


class MissingFields:
    """An observer of rows that names each missing column once."""

    def __init__(self, topic: str, plan: Plan) -> None:
        self._topic, self._plan, self._lines = topic, plan, 0
        labels = list(enumerate(plan.matcher.labels))
        due = [labels[TIME]] if plan.mixed else [labels[TIME], *labels[plan.extras]]
        due += labels[plan.stream] if plan.stream_source == "field" else []
        self._sensors = {} if plan.mixed else dict(enumerate(plan.matcher.sensors))
        self._labels = {index: wanted for index, wanted in due if wanted.names}

    def __call__(self, row: Row) -> None:
        if self._lines >= _LINES:
            return
        if TIME in self._labels and self._plan.kafka_time and not row.labels[TIME][0]:
            del self._labels[TIME]
            fix = "Give --time-from FIELD, or --time-from kafka if that is right."
            log.warning(
                "A message on %s has no time field, so its Kafka timestamp is used. %s", self._topic, fix
            )
        new = [self._sensors.pop(index) for index in sorted(self._sensors.keys() - row.sensors.keys())]
        new += [self._labels.pop(index) for index in list(self._labels) if not row.labels[index][0]]
        if new:
            self._lines += 1
            hint = closest(new[0].names[0], row.unread()[:_COMPARED])
            names, fix = listed([wanted.column for wanted in new]), f"{new[0].fix}FIELD"
            log.warning(
                "A message on %s has no field for %s.%s Name it with %s.", self._topic, names, hint, fix
            )
