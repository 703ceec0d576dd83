"""What to look for in a message, given a model's columns and the user's settings."""

from dataclasses import dataclass
from typing import Literal

from stream_detector.errors import UserError, no_column
from stream_detector.inputs.cells.names import fold, names_time
from stream_detector.inputs.messages.mapping.matching import Matcher, Wanted
from stream_detector.model.file.schema import Schema
from stream_detector.settings.messages import MessageFormat

StreamSource = Literal["key", "topic", "field", "key or field"]

_TELEGRAF_HOST = ".tags.host"
_ALSO_TIMES = frozenset({"createdat", "measuredat", "recordedat", "sourcetimestamp"})


@dataclass(frozen=True)
class Plan:
    """The slices say where each kind of column lies among a row's labels."""

    matcher: Matcher
    time: slice  # none, one, or a date and a time of day
    stream: slice  # several are joined
    tag: slice  # one with one tag a message, when the only sensor is the reading
    extras: slice
    stream_source: StreamSource
    kafka_time: bool  # a row without a time field takes its message's timestamp
    tags: list[str]  # with one tag a message, each sensor's name there

    def labels(self, kind: slice) -> list[Wanted]:
        return list(self.matcher.labels[kind])


def make_plan(schema: Schema, settings: MessageFormat) -> Plan:
    columns = schema.columns
    mapping = _Mapping(schema, settings)
    tag = []
    if (columns.tag or settings.tag_from) and settings.tag_from != "none":
        tag = [mapping.needed(settings.tag_from, columns.tag, "tag")]
        sensors = [mapping.needed(settings.value_from, columns.value, "value")]
    else:
        sensors = [mapping.column(name) for name in schema.sensors]
    source, stream = _stream(schema, settings, mapping)
    time = _time(schema, settings, mapping)
    groups = [time, stream, tag, [mapping.column(name) for name in schema.extras]]
    labels: list[Wanted] = []
    places = []
    for group in groups:
        places.append(slice(len(labels), len(labels) + len(group)))
        labels += group
    labels += [Wanted("", (), None)] * (2 - len(labels))  # of fewer, `attrgetter` makes no tuple
    chosen = settings.time_from or any(wanted.pinned for wanted in time)
    kafka_time = schema.time_kind == "date" and (not chosen or settings.time_from == ("kafka",))
    tags = [mapping.column(name).names[0] for name in schema.sensors]
    return Plan(
        Matcher(sensors, labels), places[0], places[1], places[2], places[3], source, kafka_time, tags
    )


class _Mapping:
    """Applies --field to the model's columns."""

    def __init__(self, schema: Schema, settings: MessageFormat) -> None:
        columns = schema.columns
        named = filter(None, [columns.stream, columns.tag, columns.value])
        known = [*schema.sensors, *columns.time, *named, *schema.extras]
        by_fold = {fold(name): name for name in known}
        self._fields = {}
        for name, field in settings.field.items():
            if fold(name) not in by_fold:
                raise no_column("--field: the model", name, known)
            self._fields[name if name in known else by_fold[fold(name)]] = field

    def column(self, name: str, fix: str | None = None) -> Wanted:
        fix = fix or f"--field {name}="
        return Wanted(name, (self._fields.get(name, name),), fix, pinned=name in self._fields)

    def needed(self, field: str | None, column: str | None, usual: str) -> Wanted:
        fix = f"--{usual}-from "
        wanted = _given(field, fix) if field else self.column(column or usual, fix)
        return wanted._replace(names=wanted.names if wanted.pinned else (*wanted.names, usual), needed=True)


def _given(field: str, fix: str) -> Wanted:
    return Wanted(field, (field,), fix, pinned=True)


def _time(schema: Schema, settings: MessageFormat, mapping: _Mapping) -> list[Wanted]:
    fix = "--time-from "
    if schema.time_kind == "none":
        return []
    if settings.time_from == ("kafka",):
        if schema.time_kind == "counter":
            raise UserError(
                "The model's time is a counter, not a date. Give --time-from the counter's field."
            )
        return []
    if settings.time_from:
        return [_given(field, fix) for field in settings.time_from]
    parts = [mapping.column(name, fix) for name in schema.columns.time or ("time",)]
    if schema.time_kind == "date" and not parts[-1].pinned:
        parts[-1] = parts[-1]._replace(guess=lambda name: names_time(name) or fold(name) in _ALSO_TIMES)
    return parts


def _stream(schema: Schema, settings: MessageFormat, mapping: _Mapping) -> tuple[StreamSource, list[Wanted]]:
    fix = "--stream-from "
    match settings.stream_from:
        case ("key",):
            return "key", []
        case ("topic",):
            return "topic", []
        case ():
            own = mapping.column(schema.columns.stream, fix) if schema.columns.stream else None
            if own and own.pinned:
                return "field", [own]
            return "key or field", [Wanted("stream", (*(own.names if own else ()), _TELEGRAF_HOST), None)]
        case fields:
            return "field", [_given(field, fix) for field in fields]
