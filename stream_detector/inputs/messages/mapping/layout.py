"""A decoder compiled for one set of fields, which is what makes reading fast.

A layout takes only documents whose every field it knows, and that have each field on which the
match depends. So it reads a document exactly as `Tree` would, or leaves it to that,
and a row never depends on which layouts earlier messages have caused.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec import NODEFAULT, UNSET
from msgspec.structs import astuple

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.messages.codecs import Table
from stream_detector.inputs.messages.decoded import MAX_DEPTH
from stream_detector.inputs.messages.documents import ENVELOPE, Cell, Document, Path
from stream_detector.inputs.messages.mapping.matching import Match
from stream_detector.inputs.messages.mapping.plan import TAG
from stream_detector.inputs.messages.tree import PLAUSIBLE_TIME, is_time

_LIST_DEPTH = 3

EMPTY: Any = msgspec.defstruct("Empty", [], forbid_unknown_fields=True, gc=False)
# Fields of no use are still parsed, since skipping would let through what `flatten` refuses.
SCALAR: Any = str | int | float | bool | None
_SHALLOW: Any = SCALAR | list[SCALAR] | dict[str, SCALAR]
_UNUSED: Any = SCALAR | EMPTY | list[SCALAR | list[_SHALLOW] | dict[str, _SHALLOW]]
_READING: Any = float | bool | str | None

Labels = list[tuple[Cell, ...]]
NumberReader = Callable[[list[Cell], Sequence[int], Labels], Float64]
"""Gives (rows, sensors) from those rows' cells, the index of each of these sensors, and the rows' labels."""


class Rows(NamedTuple):
    message: Int64  # (n,) the index of each row's message or document; ascending
    values: Float64  # (n, sensors)
    labels: Labels  # (n, labels)


class Layout:
    """Raises ValueError for paths that no one type can describe, such as both `a` and `a.b`."""

    def __init__(self, paths: Sequence[Path], match: Match, numbers: NumberReader) -> None:
        if max(map(len, paths), default=MAX_DEPTH) + _LIST_DEPTH > MAX_DEPTH:
            raise ValueError("too deep")
        if len(match.times) > 1 and match.times[0].rank == match.times[1].rank:
            raise ValueError("only the values can say which is the time")
        self.paths = paths
        self._match, self._numbers = match, numbers
        self._sensors = set(filter(None, match.sensors))
        self._needed = match.deciding | _outside_envelope(paths) | set(filter(None, [match.labels[TAG]]))
        kind, self._attributes = struct_of({path: self._field(path) for path in paths})
        self._decode = msgspec.json.Decoder(kind).decode
        self._marks = [(attrgetter(self._attributes[mark.path]), mark.is_bad) for mark in match.marks]
        self._labels = attrgetter(*(self._attributes[path] for path in match.labels))

        self._cells, members = self._cell_getter()
        self._is_sensor = [path in self._sensors for path in members]
        # Eight bytes a cell, so that rows can be viewed as floats. `?` takes any cell that is not a sensor's.
        self._row = struct.Struct("".join("d" if wanted else "?7x" for wanted in self._is_sensor))
        chosen = np.flatnonzero(self._is_sensor).tolist()
        self._sensor_cells = itemgetter(run) if (run := _as_slice(chosen)) else itemgetter(*chosen)
        self._sensor_order = [match.sensors.index(members[place]) for place in chosen]
        places = {path: place for place, path in enumerate(members)}
        self._places = [places[path] if path else 0 for path in match.sensors]
        self._run = _as_slice(self._places)
        self._lacking = np.flatnonzero([path is None for path in match.sensors])

    def read(self, documents: Sequence[Document]) -> Rows:
        """The rows of the documents that it takes."""
        decode, get_cells, get_labels, pack = self._decode, self._cells, self._labels, self._row.pack
        packed = bytearray()
        labels: Labels = []
        left: list[int] = []
        loose_rows: list[int] = []  # these have a null or text where a number should be
        loose_cells: list[Cell] = []
        blank = bytes(self._row.size)
        rows = map(self._trusted, map(decode, documents)) if self._marks else map(decode, documents)
        while len(labels) + len(left) < len(documents):  # the inner loop is as short as it can be
            try:
                for row in rows:
                    labels.append(get_labels(row))
                    packed += pack(*get_cells(row))
            except ValueError:
                left.append(len(labels) + len(left))
            except struct.error:
                loose_rows.append(len(labels) - 1)
                loose_cells += self._sensor_cells(get_cells(row))
                packed += blank
        taken = np.delete(np.arange(len(documents)), left) if left else np.arange(len(documents))
        if not packed:
            return Rows(taken, np.empty((len(labels), len(self._places))), labels)

        table = np.frombuffer(packed).reshape(len(labels), -1)
        if loose_rows:
            loose = self._numbers(loose_cells, self._sensor_order, [labels[row] for row in loose_rows])
            table[np.ix_(loose_rows, self._is_sensor)] = loose
        values = table[:, self._run].copy() if self._run else table.take(self._places, axis=1)
        if len(self._lacking):
            values[:, self._lacking] = np.nan
        bare = np.isnan(values[:, 0])
        if loose_rows:
            bare[loose_rows] = False
        if bare.any():
            bare[bare] = np.isnan(values[bare]).all(axis=1)
        if bare.any():  # JSON has no NaN, so these have no sensor's field at all
            return Rows(taken[~bare], values[~bare], list(compress(labels, ~bare)))
        return Rows(taken, values, labels)

    def read_table(self, table: Table) -> Rows:
        """As `read` would give from the records' JSON."""
        columns: dict[Path | None, Any] = {(column.name,): column for column in table.frame}
        sensors = {at: columns[path] for at, path in enumerate(self._match.sensors) if path in columns}
        has_text = any(column.dtype == pl.String for column in sensors.values())
        if has_text or not self._needed <= columns.keys() <= {*self.paths}:
            return Rows(np.arange(0), np.empty(0), [])
        values = np.full((len(self._places), len(table.frame)), np.nan)
        for at, column in sensors.items():
            values[at] = column.cast(pl.Float64).to_numpy()
        fits = ~np.isnan(values).all(axis=0) | (not self._places)
        cells: dict[Path | None, list[Cell]] = defaultdict(lambda: [UNSET] * len(fits))
        marks = [mark.path for mark in self._match.marks]
        for path in columns.keys() & {*self._match.labels, *self._needed, *marks}:
            cells[path] = (column := columns[path]).to_list()
            if column.has_nulls() and table.null is UNSET:
                cells[path] = [UNSET if cell is None else cell for cell in cells[path]]
                fits &= column.is_not_null().to_numpy() | (path not in self._needed)
            if column.dtype.is_float():
                fits &= column.is_finite().fill_null(True).to_numpy()
            if path and self._field(path)[0] is PLAUSIBLE_TIME:
                fits &= list(map(is_time, cells[path]))
        for mark in self._match.marks:
            fits &= ~np.array(list(map(mark.is_bad, cells[mark.path])))
        labels = zip(*(cells[path] for path in self._match.labels), strict=True)
        return Rows(np.flatnonzero(fits), values.T[fits], list(compress(labels, fits.tolist())))

    def _trusted(self, row: Any) -> Any:
        for get_mark, is_bad in self._marks:
            if is_bad(get_mark(row)):
                raise ValueError("a reading is marked as bad")
        return row

    def _field(self, path: Path) -> tuple[Any, Any]:
        is_sensor, times = path in self._sensors, self._match.times
        kind = SCALAR if path in self._match.labels else _READING if is_sensor else _UNUSED
        if times and path == times[0].path and (len(times) > 1 or times[0].doubt):
            kind = PLAUSIBLE_TIME
        return kind, NODEFAULT if path in self._needed else math.nan if is_sensor else UNSET

    def _cell_getter(self) -> tuple[Callable[[Any], tuple[Cell, ...]], list[Path]]:
        """A function that gives the sensors' cells, perhaps among others, and the path of each."""
        parents = {path[:-1] for path in self._sensors}
        if not parents:
            return lambda _: (), []
        if len(parents) > 1:
            paths = list(self._sensors)
            return attrgetter(*(self._attributes[path] for path in paths)), paths
        parent = parents.pop()
        members = list(dict.fromkeys(p[: len(parent) + 1] for p in self.paths if p[: len(parent)] == parent))
        if not parent:
            return astuple, members
        inner = attrgetter(self._attributes[parent])
        return lambda row: astuple(inner(row)), members


def struct_of(fields: dict[Path, tuple[Any, Any]], depth: int = 0) -> tuple[Any, dict[Path | None, str]]:
    """The type of an object, from each field's type and default; and the dotted attribute of each path.

    The fields are in the messages' order, in which they are found fastest.
    """
    members: dict[Path, dict[Path, tuple[Any, Any]]] = {}
    for path, field in fields.items():
        members.setdefault(path[: depth + 1], {})[path] = field
    declared, attributes = list[Any](), dict[Path | None, str]({None: "absent"})
    for number, (member, inside) in enumerate(members.items()):
        attributes[member] = name = f"f{number}"
        if member not in inside:
            kind, inner = struct_of(inside, depth + 1)
            attributes |= {path: f"{name}.{attribute}" for path, attribute in inner.items() if path}
            needed = any(default is NODEFAULT for _, default in inside.values())
            default = {} if needed else {"default_factory": kind}
        elif len(inside) > 1:
            raise ValueError("both an object and a value")
        else:
            kind, default = inside[member][0], {"default": inside[member][1]}
        declared.append((name, kind, msgspec.field(name=member[-1], **default)))
    return msgspec.defstruct(
        "Row", declared, namespace={"absent": UNSET}, kw_only=True, forbid_unknown_fields=True, gc=False
    ), attributes


def _as_slice(places: list[int]) -> slice | None:
    """Neighbours in order are much quicker to take at once."""
    first = places[0] if places else 0
    return slice(first, first + len(places)) if places == list(range(first, first + len(places))) else None


def _outside_envelope(paths: Sequence[Path]) -> set[Path]:
    """A field to insist on, if without it the layout could take Connect's envelope for a row."""
    if not {path[0] for path in paths} >= ENVELOPE:
        return set()
    return {min(path for path in paths if path[0] not in ENVELOPE)}
