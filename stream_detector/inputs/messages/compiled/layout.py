"""A reader for one set of fields, which is what makes decoding fast.

A layout takes only documents whose every field it knows, and that have each field on which the
match depends. So it reads a document exactly as `Tree` would, or leaves it to that,
and a row never depends on which layouts earlier messages have caused.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Int64
from stream_detector.inputs.messages.columns import Cells, Numbers, Rows, as_cells
from stream_detector.inputs.messages.compiled import scanner
from stream_detector.inputs.messages.compiled.scanner import ABSENT, FIRST_CELL, NULL, NUMBER
from stream_detector.inputs.messages.compiled.texts import PADDING, Texts
from stream_detector.inputs.messages.decoded import MAX_DEPTH, Refused
from stream_detector.inputs.messages.documents import ENVELOPE, Around, Path
from stream_detector.inputs.messages.mapping.matching import Match, Matcher
from stream_detector.inputs.messages.mapping.plan import TAG, TIME, Plan
from stream_detector.inputs.messages.tree import is_time

# What a field of no use may hold. Anything deeper is left to `flatten`, which knows the limits.
_SPARE_DEPTH = 3
_SCALAR: Any = str | int | float | bool | None
_SHALLOW: Any = _SCALAR | list[_SCALAR] | dict[str, _SCALAR]
_EMPTY: Any = msgspec.defstruct("Empty", [], forbid_unknown_fields=True)
_DECODE = msgspec.json.Decoder(list[_SCALAR | _EMPTY | list[_SCALAR | list[_SHALLOW] | dict[str, _SHALLOW]]])
_QUOTED = re.compile(rb'"(?:[^"\\]|\\.)*"')
_OPENS = np.isin(np.arange(256), list(b"[{"))


class Shape(NamedTuple):
    """Where a document's rows are."""

    route: tuple[Path, ...]  # the lists that lead to them, the outermost first
    tag: Path | None  # the field that names the sensor, if each is one reading
    around: Around


class Layout:
    """Raises ValueError for fields that it cannot read as `Tree` does, such as both `a` and `a.b`.

    `sample` is a document that shows how the names are spelled.
    """

    def __init__(
        self, shape: Shape, paths: Sequence[Path], sample: bytes, plan: Plan, numbers: Numbers
    ) -> None:
        self.shape, self.paths, self._plan, self._numbers = shape, paths, plan, numbers
        if max(map(len, paths), default=MAX_DEPTH) + len(shape.route) + _SPARE_DEPTH > MAX_DEPTH:
            raise ValueError("too deep")
        *around, match = matches = self._matches()
        labels = [
            next((m.labels[i] for m in matches[::-1] if m.labels[i]), None) for i in range(len(match.labels))
        ]
        if labels[TAG] not in (None, shape.tag):
            raise ValueError("two fields for the tag")
        self._tag_is_named, labels[TAG] = bool(labels[TAG]), shape.tag
        self._guessed = bool(shape.tag and not match.labels[TAG])
        if self._guessed and not (shape.route or shape.around.listed):
            raise ValueError("a tag is only guessed in a list")
        self._needed |= {path for path in (labels if around else [shape.tag]) if path}
        self._needed |= {path for each in matches for path in each.deciding} | _outside_wrapper(shape, paths)
        times = next((each.times for each in matches[::-1] if each.times), [])
        if len(times) > 1 and times[0].rank == times[1].rank:
            raise ValueError("only the values can say which is the time")
        self._doubts_time = bool(times) and (
            sum(len(each.times) for each in matches) > 1 or times[0].doubtful
        )

        # The table's columns: the sensors, in the model's order; the other fields; and one that stays absent.
        sensors = list(filter(None, match.sensors))
        order = [*match.sensors, *set(paths).difference(sensors), None]
        self._columns = {path: column for column, path in enumerate(order)}
        if len(set(sensors)) < len(sensors):
            raise ValueError("one field for two sensors")
        self._sensors, self._width = len(match.sensors), len(order)
        self._labels = [self._columns[path] for path in labels]
        self._marks = match.marks
        self._exact = {*labels, *(mark.path for mark in match.marks)}
        used = self._exact | self._needed | {*match.sensors, *(paths if around else ())}
        self._scalars = [self._columns[path] for path in used.difference(shape.route)]
        self._fields, self._names = self._field_table(sample)

    @property
    def whole_documents(self) -> bool:
        """Whether each document is one row, which is then the same in any wrapper."""
        return not (self.shape.route or self._guessed)

    def _matches(self) -> list[Match]:
        """Of the document, and of the objects of each list on the route. Only the last may have sensors."""
        plan, (route, tag, wrapper), matches = self._plan, self.shape, []
        self._needed = set(route)
        for level in range(len(route) + 1):
            paths = tuple(path for path in self.paths if self._level(path) == level)
            match, innermost = _matched(plan.matcher, paths), level == len(route)
            if (level or wrapper.listed) and (tag or not innermost):
                if any(match.sensors) and not plan.one_tag:
                    raise ValueError("rows among readings")
                self._needed |= match.deciding
                match = _matched(plan.readings, paths)
            if (any(match.sensors) != innermost) if plan.matcher.sensors else route:
                raise ValueError("rows at another level")
            matches.append(match)
        return matches

    def _level(self, path: Path) -> int:
        return sum(path[: len(place)] == place for place in self.shape.route)

    def _field_table(self, sample: bytes) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Outer levels come first, and an object's fields are in the messages' order."""
        paths = sorted(self.paths, key=self._level)
        nodes = list(dict.fromkeys(path[:length] for path in paths for length in range(len(path) + 1)))
        nodes.sort(key=self._level)
        numbers, members = {path: n for n, path in enumerate(nodes)}, dict[Path, list[int]]()
        for path in nodes[1:]:
            members.setdefault(path[:-1], []).append(numbers[path])
        if members.keys() & set(paths):
            raise ValueError("both an object and a value")
        needed = {path[:length] for path in self._needed for length in range(1, len(path) + 1)}
        spelled = {msgspec.json.decode(text): text for text in _QUOTED.findall(sample) if b"\\" in text}
        fields, names = np.zeros(len(nodes), scanner.FIELD), bytearray()
        for path, field in zip(nodes, fields, strict=True):
            name = (spelled.get(path[-1]) or msgspec.json.encode(path[-1])) if path else b""
            field["name"], field["length"], field["needed"] = len(names), len(name), path in needed
            field["level"], field["parent"] = self._level(path), numbers[path[:-1]]
            names += name
            if own := members.get(path):
                field["kind"] = scanner.LIST if path in ((), *self.shape.route) else scanner.OBJECT
                field["first"], field["needs"] = own[0], sum(nodes[member] in needed for member in own)
                fields["next"][own] = np.roll(own, -1)
            else:
                plain = scanner.OTHER if self.shape.tag else scanner.READING  # any text may be a tag
                field["kind"] = scanner.LABEL if path in self._exact else plain
                field["column"] = self._columns[path]
        return fields, np.frombuffer(bytes(names) + PADDING, np.uint8)

    def read(self, texts: Texts, wanted: Bool, unwrapped: bool = False) -> Rows:
        """The rows of the `wanted` messages that it takes; or of documents, already `unwrapped`."""
        around = Around() if unwrapped else self.shape.around
        table = _Table(
            scanner.scan(texts, wanted, self._fields, self._names, self._width, around), self._scalars
        )
        present = table.codes[:, : self._sensors]
        if self._sensors:
            fewest = 2 if self.shape.route and not self.shape.tag and self._sensors > 1 else 1
            if present[:, :fewest].min(initial=NUMBER) == ABSENT:  # `put_together` joins rows of one sensor
                table.leave(np.count_nonzero(present, axis=1) < fewest)
        if self._doubts_time:
            time = self._labels[TIME]
            table.leave(~table.test(time, is_time) & (table.codes[:, time] != ABSENT))
        for mark in self._marks:
            if (bad := table.test(self._columns[mark.path], mark.is_bad)).any():
                columns = np.array([self._columns[path] for path in mark.readings], np.int64)
                readings = np.flatnonzero(bad)[:, None], columns
                table.leave(readings[0][(table.codes[readings] == ABSENT).any(axis=1) | (not self._sensors)])
                table.codes[readings], table.numbers[readings] = NULL, np.nan
        labels = [table.column(column) for column in self._labels]
        values = np.ascontiguousarray(table.numbers[:, : self._sensors])
        if present.max(initial=ABSENT) >= FIRST_CELL:
            row, sensor = np.nonzero(present >= FIRST_CELL)
            cells = table.cells[present[row, sensor]].tolist()
            values[row, sensor] = self._numbers(cells, row, sensor, labels[TAG] if self.shape.tag else None)
        rows = Rows(table.message, values, labels)
        if self._guessed:
            return self._of_sensors(rows, table)
        return rows.where(table.taken()) if table.left else rows

    def _of_sensors(self, readings: Rows, table: "_Table") -> Rows:
        """Passes over other tags, and makes one row of the readings that have the same labels."""
        plan, tags = self._plan, table.codes[:, self._labels[TAG]]
        sensors, machines = self._numbers.tags.split(table.cells.tolist())
        others = np.delete(table.codes, self._labels[TAG], axis=1)
        table.leave(np.nonzero(sensors[others] >= 0)[0])  # another text might be the tag
        kept = table.taken() & ((sensors[tags] >= 0) | self._tag_is_named)
        if plan.one_tag:
            return readings.where(kept)
        readings.labels[TAG] = machines[tags]
        (message, values, labels), sensor = readings.where(kept), sensors[tags[kept]]
        starts = np.ones(len(message), np.bool_)  # of a run of readings with the same labels
        starts[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in (message, *labels)])
        numbers: dict[tuple[Any, ...], int] = {}
        keys = zip(*(column[starts].tolist() for column in (message, *labels)), strict=True)
        row = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        first, row = np.flatnonzero(starts)[np.unique(row, return_index=True)[1]], row[starts.cumsum() - 1]
        wide, filler = (np.full((len(first), len(plan.matcher.sensors)), fill) for fill in (np.nan, 0))
        wide[row, sensor], filler[row, sensor] = values[:, 0], np.arange(len(row))
        twice = message[filler[row, sensor] != np.arange(len(row))]
        rows = Rows(message[first], wide, [column[first] for column in labels])
        return rows.where(~np.isin(rows.message, twice)) if len(twice) else rows


class _Table:
    """What was scanned, with the collected values decoded. `scalars` are the columns that may hold no list."""

    def __init__(self, scanned: scanner.Scanned, scalars: list[int]) -> None:
        self.message, self.codes, self.numbers, collected, bounds = scanned
        self.left: list[Int64] = []
        text, starts = collected.tobytes(), bounds[FIRST_CELL:]
        cells = _decoded(text[:-1])
        if cells is None:
            each = [_decoded(text[start : end - 1]) for start, end in pairwise(starts.tolist())]
            cells = [cell[0] if cell else None for cell in each]
            self._leave_codes(np.array([not cell for cell in each]), slice(None))
        if (nested := _OPENS[collected[starts[:-1]]]).any():
            self._leave_codes(nested, scalars)
            cells = [None if skip else cell for cell, skip in zip(cells, nested.tolist(), strict=True)]
        self.cells = as_cells([UNSET, None, None, *cells])

    def _leave_codes(self, unfit: Bool, columns: list[int] | slice) -> None:
        self.leave(np.nonzero(np.append([False] * FIRST_CELL, unfit)[self.codes[:, columns]])[0])

    def leave(self, rows: Bool | Int64) -> None:
        """The messages of these rows are not taken."""
        if len(messages := self.message[rows].ravel()):
            self.left.append(messages)

    def taken(self) -> Bool:
        return ~np.isin(self.message, np.concatenate(self.left)) if self.left else self.message >= 0

    def column(self, column: int) -> Cells:
        codes = self.codes[:, column]
        if not (fraction := codes == NUMBER).any():
            return self.cells.take(codes)
        numbers = self.numbers[:, column]
        return numbers if fraction.all() else np.where(fraction, numbers, self.cells.take(codes))

    def test(self, column: int, holds: Any) -> Bool:
        """For each row, whether its cell passes. Each collected value is asked once."""
        codes, passes = self.codes[:, column], np.zeros(len(self.cells), np.bool_)
        used = np.flatnonzero(np.bincount(codes))
        passes[used] = list(map(holds, self.cells[used].tolist()))
        found, fraction = passes[codes], codes == NUMBER
        found[fraction] = list(map(holds, self.numbers[fraction, column].tolist()))
        return found


def _decoded(values: bytes) -> list[Any] | None:
    with suppress(ValueError, RecursionError):
        cells: list[Any] = _DECODE.decode(b"[%b]" % values)
        return cells
    return None


def _matched(matcher: Matcher, paths: tuple[Path, ...]) -> Match:
    if isinstance(match := matcher.match(paths), Refused):
        raise ValueError(match.detail)
    return match


def _outside_wrapper(shape: Shape, paths: Sequence[Path]) -> set[Path]:
    """A field to insist on, if without it the layout could take Connect's envelope or a bare batch for a document."""
    if not ({path[0] for path in paths} >= ENVELOPE or ("metrics",) in shape.route):
        return set()
    return {min(path for path in paths if path[0] not in {*ENVELOPE, "metrics"})}
