"""What to look for in a message, given a model's columns and the user's settings."""

import re
import sys
from collections.abc import Callable

from stream_detector.errors import UserError, no_column
from stream_detector.inputs.cells.names import fold, names_time
from stream_detector.inputs.messages.decoded import MAX_NAME_LENGTH, Memo
from stream_detector.inputs.messages.documents import names_value
from stream_detector.inputs.messages.mapping.matching import DOUBTFUL_TIMES, Matcher, Wanted
from stream_detector.model.file.schema import Schema
from stream_detector.settings.messages import MessageFormat

# The places of a row's labels. The fields of the stream follow, and then the extras.
TIME, TAG = 0, 1

_NAME_PARTS = 8  # of a sensor's name within a longer tag
_NOTHING = Wanted("", (), None)
_ALSO_TIMES = re.compile(
    r"(created|measured|recorded|sampled|observed)at|sourcetime(stamp)?|time(inseconds|unixnano)"
)
_TAG_PARTS = re.compile(r"(?<=[./\\:])")
_NAMESPACE = re.compile(r"^.*[;#][si]=")  # of an OPC UA node, as in ns=2;s=Pump1.flow


class Plan:
    """The slices say where each kind of column lies among a row's labels."""

    def __init__(self, schema: Schema, settings: MessageFormat) -> None:
        columns, self._fields = schema.columns, _fields_by_column(schema, settings)
        self.one_tag = bool(columns.tag or settings.tag_from) and settings.tag_from != "none"
        """Whether a row is one reading, which the engine assembles with others."""
        self.rows_from = settings.rows_from
        self.mixed = bool(columns.by)
        """Whether a row need have only the columns of its own type of machine."""
        sensors = [self._column(name) for name in schema.sensors]
        self._tags = {fold(sensor.names[0]): index for index, sensor in enumerate(sensors)}
        self.split_tag: Callable[[str], tuple[int, str]] = Memo(self._split).__getitem__
        value = self._usual(settings.value_from, columns.value, "value")
        value = value if value.pinned else value._replace(guess=names_value)
        tag = self._usual(settings.tag_from, columns.tag, "tag") if self.one_tag else _NOTHING
        *date, time = self._time(schema, settings.time_from) or [_NOTHING]
        self.stream_source, stream = self._stream(columns.stream, settings.stream_from)
        labels = [time, tag, *date, *stream, *map(self._column, schema.extras)]
        self.date = slice(TAG + 1, TAG + 1 + len(date))
        """Empty, unless the time lies in two fields."""
        self.stream = slice(self.date.stop, self.date.stop + len(stream))
        self.extras = slice(self.stream.stop, len(labels))
        self.kafka_time = schema.time_kind == "date" and not any(part.pinned for part in (*date, time))
        """Whether a row without a time field takes its message's timestamp."""
        self.readings = Matcher([value], labels, settings.quality_from, alone=True)
        """Matches an object as a tag's reading."""
        self.matcher = self.readings if self.one_tag else Matcher(sensors, labels, settings.quality_from)

    def _split(self, tag: str) -> tuple[int, str]:
        """The index of the sensor that a tag ends with, or -1; and the machine, which is what comes before."""
        if len(tag) > MAX_NAME_LENGTH:
            return -1, ""
        parts = _TAG_PARTS.split(tag if fold(tag) in self._tags else _NAMESPACE.sub("", tag))
        for start in (0, *range(1, len(parts))[-_NAME_PARTS:]):
            if (sensor := self._tags.get(fold("".join(parts[start:])))) is not None:
                return sensor, sys.intern("".join(parts[:start]).strip("./\\: "))
        return -1, ""

    def _column(self, name: str, fix: str | None = None) -> Wanted:
        return Wanted(name, (self._fields.get(name, name),), fix or f"--field {name}=", name in self._fields)

    def _usual(self, field: str | None, column: str | None, usual: str) -> Wanted:
        fix = f"--{usual}-from "
        wanted = Wanted(field, (field,), fix, pinned=True) if field else self._column(column or usual, fix)
        return wanted if wanted.pinned else wanted._replace(names=(*wanted.names, usual))

    def _time(self, schema: Schema, given: tuple[str, ...]) -> list[Wanted]:
        fix = "--time-from "
        if given == ("kafka",) and schema.time_kind == "counter":
            raise UserError(
                "The model's time is a counter, not a date. Give --time-from the counter's field."
            )
        if given == ("kafka",) or schema.time_kind == "none":
            return []
        if given:
            return [Wanted(field, (field,), fix, pinned=True) for field in given]
        parts = [self._column(name, fix) for name in schema.columns.time] or [Wanted("time", ("time",), fix)]
        if schema.time_kind == "date" and not parts[-1].pinned:
            parts[-1] = parts[-1]._replace(guess=_may_be_time)
        return parts

    def _stream(self, column: str | None, given: tuple[str, ...]) -> tuple[str, list[Wanted]]:
        """The source is one of the option's words, "field", or by default "any"."""
        if given in (("key",), ("topic",), ("tag-prefix",)):
            return given[0], []
        if given or column in self._fields:
            fields = given or [self._fields[str(column)]]
            return "field", [Wanted(field, (field,), "--stream-from ", pinned=True) for field in fields]
        return "any", [Wanted("stream", (*filter(None, [column]), "tags.host"), None)]


def _may_be_time(name: str) -> bool:
    return names_time(name) or fold(name) in DOUBTFUL_TIMES or bool(_ALSO_TIMES.fullmatch(fold(name)))


def _fields_by_column(schema: Schema, settings: MessageFormat) -> dict[str, str]:
    """--field, with each column spelled as the model has it."""
    columns, fields = schema.columns, {}
    known = [*schema.sensors, *columns.time, *filter(None, [columns.stream, columns.tag, columns.value])]
    known += schema.extras
    by_fold = {fold(name): name for name in known}
    for name, field in settings.field.items():
        if fold(name) not in by_fold:
            raise no_column("--field: the model", name, known)
        fields[name if name in known else by_fold[fold(name)]] = field
    return fields
