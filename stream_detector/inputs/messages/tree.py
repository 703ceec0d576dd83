"""Finds the rows of a message, field by field.

A message is a tree. An object that has sensors is a row; otherwise the objects in its lists are looked at. An object
in a list may also be one reading, with a value and a tag. What a row lacks, it takes from the objects around it.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import UNSET, Meta

from stream_detector.errors import listed, quoted
from stream_detector.inputs.cells.times import FIRST_EPOCH
from stream_detector.inputs.messages.decoded import MAX_ROWS, Reason, Refused
from stream_detector.inputs.messages.documents import Cell, Fields, Lists, Path, dotted, flatten
from stream_detector.inputs.messages.mapping.matching import Match, Matcher, ambiguous
from stream_detector.inputs.messages.mapping.plan import TAG, TIME, Plan

EPOCH_NUMBER: Any = Annotated[int, Meta(ge=FIRST_EPOCH)] | Annotated[float, Meta(ge=FIRST_EPOCH)]
_TIME_TEXT = r"(^| )\d{1,4}[-/. ]+\w{1,9}[-/., ]+\d{2,4}([T ,_]|$)|\d:\d\d\b|^\d{8}T\d|^\d{9,}(\.\d+)?$"
PLAUSIBLE_TIME: Any = EPOCH_NUMBER | Annotated[str, Meta(pattern=_TIME_TEXT)]
"""An epoch number, or text with a date, a time of day or such a number."""

_Source = tuple[Path | None, Any]  # a field and its cell
_ABSENT: _Source = None, UNSET


class Level(NamedTuple):
    """One of the objects on the way from the top of a document to a row."""

    place: Path  # of the list that it lies in
    fields: Fields
    lists: Lists
    match: Match


class Row(NamedTuple):
    sensors: dict[int, _Source]  # by index; with one tag a row, the value is sensor 0
    labels: list[_Source]  # in a row that was put together from readings, the tag is their machine
    levels: tuple[Level, ...]  # its own object, then those around it
    flat: bool = False  # it lies at the top of its document, and names alone say which field is which

    @property
    def scopes(self) -> list[Fields]:
        own, *around = self.levels
        return [own.fields | dict.fromkeys(own.lists), *(level.fields for level in around)]

    def unread(self) -> list[str]:
        used = {path for path, _ in (*self.sensors.values(), *self.labels)}
        return [dotted(path) for fields in self.scopes for path in fields if path not in used]


class Tree:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._around = Row({}, [_ABSENT] * len(plan.matcher.labels), ())
        self._room = 0

    def rows(self, content: dict[str, Any], in_list: bool) -> list[Row]:
        """Raises `Refused` if there is none."""
        self._room, homes = MAX_ROWS, dict[int, Path]()
        rows = list(self._walk(content, (), self._around, in_list))
        for row in rows if len(rows) > 1 else ():  # two lists may well be two machines
            for sensor, (path, _) in row.sensors.items():
                if path and not row.labels[TAG][0] and homes.setdefault(sensor, path) != path:
                    raise ambiguous(self._plan.matcher.sensors[sensor], homes[sensor], path)
        if not rows:
            raise self._refusal(content)
        return rows

    def _walk(self, content: dict[str, Any], path: Path, around: Row, in_list: bool) -> Iterator[Row]:
        plan, fields, lists = self._plan, Fields(), Lists()
        flatten(content, path, fields, lists)
        match, inner = _matched(plan.matcher, fields), sum(map(len, lists.values()))
        if not plan.matcher.sensors:  # `capture` takes an object with fractions for a row
            whole = not inner or any(type(cell) is float and cell < FIRST_EPOCH for cell in fields.values())
        elif not (whole := not plan.one_tag and any(match.sensors)) and in_list:
            match = _matched(plan.readings, fields)
        row = self._row(Level(path, fields, lists, match), around)
        if whole:
            row.labels[TAG] = _ABSENT
        elif not (match.labels[TAG] or plan.matcher.labels[TAG].pinned) and (in_list or inner):
            row.labels[TAG] = self._tag(match, fields) or row.labels[TAG]
        if whole or (row.sensors and row.labels[TAG][0]):
            if isinstance(refusal := row.labels[TIME][1], Refused):
                raise refusal
            if not path and (whole or match.labels[TAG]):
                row = row._replace(flat=True)
            yield row if whole or plan.one_tag else self._as_part(row)
            return
        self._room -= inner
        if self._room < 0:
            raise too_many_rows()
        for place, elements in lists.items():
            for element in elements:
                yield from self._walk(element, place, row, in_list=True)

    def _row(self, level: Level, around: Row) -> Row:
        _, fields, _, match = level
        for mark in [mark for mark in match.marks if mark.is_bad(fields[mark.path])]:
            for path in mark.readings:  # `capture` knows no sensors, so it spares what may be a label
                cell = fields[path]
                if match.sensors or not (type(cell) is str or is_time(cell) or path == mark.path):
                    fields[path] = None
        labels = [(path, fields[path]) if path else around.labels[at] for at, path in enumerate(match.labels)]
        if match.times:
            labels[TIME] = self._time(match, fields, around.labels[TIME])
        sensors: dict[int, _Source] = {at: (p, fields[p]) for at, p in enumerate(match.sensors) if p}
        return Row(sensors, labels, (level, *around.levels))

    def _tag(self, match: Match, fields: Fields) -> _Source | None:
        """The first text, other than the value, that ends in a sensor's name."""
        texts = (field for field in fields.items() if type(field[1]) is str and field[0] not in match.sensors)
        return next((field for field in texts if self._plan.split_tag(str(field[1]))[0] >= 0), None)

    def _time(self, match: Match, fields: Fields, around: _Source) -> _Source:
        """The best field that holds a plausible time, here or around; failing that, the best field."""
        choices = [time for time in match.times if is_time(fields[time.path])]
        if not choices and not is_time(around[1]):
            choices = [time for time in match.times if not time.doubt]
        best = [time.path for time in choices if time.rank == choices[0].rank]
        if len(best) > 1 and len({fields[path] for path in best}) > 1:
            homes = {path[:-1] for path in best} & {path[:-1] for path in match.sensors or fields if path}
            # Unless each reading has a time of its own, in which case the row has the latest.
            if len(homes) < len(best):
                return best[0], ambiguous(self._plan.matcher.labels[TIME], *best[:2])
        return max(((path, fields[path]) for path in best), key=lambda time: str(time[1]), default=around)

    def _as_part(self, reading: Row) -> Row:
        """A tag's reading as a row with one sensor."""
        path, tag = reading.labels[TAG]
        sensor, machine = self._plan.split_tag(tag)
        reading.labels[TAG] = path, machine
        return reading._replace(sensors={sensor: reading.sensors[0]})

    def _refusal(self, content: dict[str, Any]) -> Refused:
        plan, fields = self._plan, Fields()
        flatten(content, (), fields, {})
        if plan.one_tag:
            match = _matched(plan.matcher, fields)
            wanted = plan.matcher.labels[TAG] if match.sensors[0] else plan.matcher.sensors[0]
            fix = f"Name one with {wanted.fix}FIELD, or give --tag-from none if a message holds a whole row."
            return Refused(Reason.WRONG_SHAPE, f"It has no field {quoted(wanted.names[0])}. {fix}")
        has = listed([dotted(path)[:40] for path in fields])
        detail = f"None of its fields ({has}) is a sensor of the model. `run --check` looks for options that read it."
        return Refused(Reason.NO_SENSORS, detail)


def put_together(rows: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Readings of one message that have the same labels make one row, until a sensor comes again.

    Each row comes after the number of its document.
    """
    joined, latest = [], dict[tuple[Cell, ...], dict[int, _Source]]()
    for number, row in rows:
        if not row.flat and len(row.sensors) == 1:
            key = tuple([cell for _, cell in row.labels])
            if key in latest and latest[key].keys().isdisjoint(row.sensors):
                latest[key] |= row.sensors
                continue
            latest[key] = row.sensors
        joined.append((number, row))
    return joined


def too_many_rows() -> Refused:
    return Refused(Reason.TOO_LARGE, f"It holds more than {MAX_ROWS:,} rows. Send smaller batches.")


def _matched(matcher: Matcher, fields: Fields) -> Match:
    if isinstance(match := matcher.match(tuple(fields)), Refused):
        raise Refused(match.reason, match.detail)
    return match


@lru_cache(16)  # the readings of a message mostly share their time
def is_time(cell: Any) -> bool:
    try:
        return cell is not UNSET and bool(msgspec.convert(cell, PLAUSIBLE_TIME))
    except msgspec.ValidationError:
        return False
