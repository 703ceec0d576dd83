"""Reads the rows of many messages: by a compiled layout where one fits, and otherwise field by field."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.messages.codecs import Table
from stream_detector.inputs.messages.columns import Numbers
from stream_detector.inputs.messages.decoded import MAX_FIELDS, MAX_ROWS, Reason, Refused
from stream_detector.inputs.messages.documents import Cell, Document, Path, parse, unwrap
from stream_detector.inputs.messages.mapping.layout import Labels, Layout, Rows
from stream_detector.inputs.messages.mapping.list_layout import ListLayout
from stream_detector.inputs.messages.mapping.matching import Match
from stream_detector.inputs.messages.mapping.plan import TAG, Plan
from stream_detector.inputs.messages.tree import Row, Tree, put_together, too_many_rows

_LAYOUTS = 4  # kept for one topic
_SAMPLE = 64  # rows read slowly before a layout is compiled, so that odd messages cannot cause many
_FIRST_SAMPLE = 16
_LIST_STEP = 128  # messages whose readings still fit the processor's cache
_LAYOUT_FIELDS = MAX_FIELDS // 2
_SAMPLE_BYTES = 500_000

Observer = Callable[[Row], None]
"""Is shown each row that is read field by field. The first row to have a field always is."""


class _Sample(NamedTuple):
    document: bytes
    paths: tuple[Path, ...]
    used: set[Path]


class RowReader:
    """Learns the layouts of one topic. They change how fast a message is read, and never what it gives."""

    def __init__(self, plan: Plan, numbers: Numbers, observer: Observer) -> None:
        self._plan, self._tree, self._numbers, self._observer = plan, Tree(plan), numbers, observer
        self._layouts: list[Layout] = []
        self._samples: list[_Sample] = []
        self._list_layouts: list[ListLayout] = []
        self._in_lists = 0  # messages with rows in lists that were read slowly

    def read(self, messages: Sequence[bytes], refusals: dict[int, Refused]) -> Rows:
        """Adds to `refusals` the messages that cannot be read, or that hold a row that cannot."""
        parts: list[Rows] = []
        left = np.arange(len(messages))
        if self._layouts and not self._plan.rows_from:
            left = _read_compiled(self._layouts, messages, left, parts)
            if len(left) and (mended := _without_nan([messages[i] for i in left.tolist()])):
                left = _read_compiled(self._layouts, mended, left, parts)
        step = _SAMPLE if self._layouts or self._list_layouts else _FIRST_SAMPLE
        while len(left) or not parts:  # in growing steps, between which a layout may be learnt
            parts.append(self._read_unwrapped(messages, left[:step].tolist(), refusals))
            left, step = left[step:], min(4 * step, _LIST_STEP if self._list_layouts else len(left))
            if len(self._samples) >= (_SAMPLE if self._layouts else 1):
                self._learn()
        return merged(parts)

    def read_table(self, parts: list[Rows], table: Table, indexes: list[int]) -> list[int]:
        """Appends to `parts` what a layout reads of these messages' table, and returns the other rows."""
        for layout in () if self._plan.rows_from else self._layouts:
            if (rows := layout.read_table(table)).labels:
                parts.append(rows._replace(message=np.array(indexes)[rows.message]))
                return np.delete(np.arange(len(indexes)), rows.message).tolist()
        return list(range(len(indexes)))

    def _read_unwrapped(
        self, messages: Sequence[bytes], indexes: list[int], refusals: dict[int, Refused]
    ) -> Rows:
        contents: dict[int, tuple[list[Document], bool]] = {}
        for index in indexes:
            try:
                inside, listed = unwrap(messages[index], self._plan.rows_from)
                if not inside:
                    raise Refused(Reason.WRONG_SHAPE, "It is an empty list of rows.")
                if len(inside) > MAX_ROWS:
                    raise too_many_rows()
                contents[index] = inside, listed
            except Refused as refusal:
                refusals[index] = refusal
        from_lists, rest = list[Rows](), np.array(list(contents), np.int64)
        if self._list_layouts:
            wholes = [_whole(*content) for content in contents.values()]
            rest = _read_compiled(self._list_layouts, wholes, rest, from_lists)
        documents = [document for index in rest.tolist() for document in contents[index][0]]
        owners = [index for index in rest.tolist() for _ in contents[index][0]]

        parts, found, failed = list[Rows](), list[tuple[int, Row]](), list[tuple[int, Refused]]()
        left = _read_compiled(self._layouts, documents, np.arange(len(documents)), parts)
        for owner, own in groupby(left.tolist(), owners.__getitem__):
            rows = list[tuple[int, Row]]()
            for at in own:
                try:
                    rows += [(at, row) for row in self._read_slowly(documents[at], contents[owner][1])]
                except Refused as refusal:
                    failed.append((owner, refusal))
                if len(rows) > MAX_ROWS:
                    refusals[owner], rows = too_many_rows(), rows[:MAX_ROWS]
                    break
            if nested := [row for _, row in rows if not row.flat]:
                self._learn_lists(nested, *contents[owner])
            found += put_together(rows)
        whole = merged([*parts, self._as_rows(found)])
        whole = whole._replace(message=np.array(owners, np.int64)[whole.message])
        with_rows = set(whole.message.tolist()) if failed else set()
        for owner, why in failed:  # a batch may hold other measurements too
            if why.reason is not Reason.NO_SENSORS or owner not in with_rows:
                refusals.setdefault(owner, why)
        return merged([*from_lists, whole])

    def _read_slowly(self, document: Document, in_list: bool) -> list[Row]:
        rows = self._tree.rows(parse(document), in_list)
        if rows[0].flat and len(self._samples) < _SAMPLE and len(document) < _SAMPLE_BYTES:
            match = rows[0].levels[0].match
            used = set(filter(None, match.sensors + match.labels))
            self._samples.append(_Sample(bytes(document), tuple(rows[0].scopes[0]), used))
        return rows

    def _as_rows(self, found: list[tuple[int, Row]]) -> Rows:
        width = len(self._plan.matcher.sensors)
        cells: list[Cell] = [math.nan] * (len(found) * width)
        for number, (_, row) in enumerate(found):
            self._observer(row)
            for sensor, (_, cell) in row.sensors.items():
                cells[number * width + sensor] = cell
        labels = [tuple([cell for _, cell in row.labels]) for _, row in found]
        documents = np.array([at for at, _ in found], np.int64)
        return Rows(documents, self._values(cells, range(width), labels), labels)

    def _values(self, cells: list[Cell], sensors: Sequence[int], labels: Labels) -> Float64:
        def sensor_of(at: int) -> int:
            if self._plan.one_tag:
                return self._plan.split_tag(str(labels[at][TAG]))[0]
            return sensors[at % len(sensors)]

        return (self._numbers(cells, sensor_of) if cells else np.empty(0)).reshape(len(labels), len(sensors))

    def _learn(self) -> None:
        """Try the widest set of fields first, so that rows with some of the sensors each share a layout."""
        samples, self._samples = self._samples, []
        counts = Counter(chain.from_iterable(s.paths for s in sorted(samples, key=lambda s: -len(s.paths))))
        used = set().union(*(sample.used for sample in samples))
        recent = [path for path, count in counts.items() if count > 1 or path in used]
        documents = [sample.document for sample in samples]
        documents += _without_nan(documents)
        known = self._layouts[0].paths if self._layouts else ()
        commonest = Counter(sample.paths for sample in samples).most_common(1)[0][0]
        for paths in dict.fromkeys([tuple(dict.fromkeys([*recent, *known])), tuple(recent), commonest]):
            if len(paths) <= _LAYOUT_FIELDS and isinstance(match := self._plan.matcher.match(paths), Match):
                with suppress(ValueError):
                    layout = Layout(paths, match, self._values)
                    if len(layout.read(documents).labels) > len(samples) // 8:
                        self._layouts = [layout, *self._layouts[: _LAYOUTS - 1]]
                        return

    def _learn_lists(self, rows: list[Row], documents: list[Document], listed: bool) -> None:
        self._in_lists += 1
        if self._in_lists % _SAMPLE == 1 and rows[0].sensors:
            with suppress(ValueError):
                widest = max(rows, key=lambda row: len(row.levels[0].fields))
                layout = ListLayout(widest, listed, self._plan, self._numbers)
                sample = [_whole(documents, listed)]
                layout.read(sample)  # it leaves the first row with each sensor to `Tree`
                if layout.read(sample).labels:
                    self._list_layouts = [layout, *self._list_layouts[: _LAYOUTS - 1]]


def _read_compiled(
    layouts: list[Any], documents: Sequence[Document], indexes: Int64, parts: list[Rows]
) -> Int64:
    """Appends what each layout reads to `parts`, and returns the indexes that none took."""
    taken = {}
    for layout in layouts:
        if documents and (rows := layout.read(documents)).labels:
            taken[layout] = len(rows.labels)
            parts.append(rows._replace(message=indexes[rows.message]))
            left = (np.bincount(rows.message, minlength=len(documents)) == 0).nonzero()[0]
            documents, indexes = [documents[i] for i in left.tolist()], indexes[left]
    layouts.sort(key=lambda layout: -taken.get(layout, 0))
    return indexes


def _whole(documents: list[Document], listed: bool) -> Document:
    return b"[%b]" % b",".join(documents) if listed else documents[0]


def _without_nan(messages: list[bytes]) -> list[bytes]:
    """The messages with null for Python's bare NaN; an empty list if none has it.

    JSON allows no line break within quotes, so a text that held "NaN" is spoilt, not changed, and is
    then read from the original.
    """
    mended = [message.replace(b"NaN", b"\nnull") for message in messages]
    return mended if mended != messages else []


def merged(parts: list[Rows]) -> Rows:
    filled = [part for part in parts if part.labels] or parts
    if len(filled) == 1 or not filled[0].labels:
        return filled[0]
    message = np.concatenate([part.message for part in filled])
    order = np.argsort(message, kind="stable")
    labels = list(chain.from_iterable(part.labels for part in filled))
    values = np.concatenate([part.values for part in filled])
    return Rows(message[order], values[order], [labels[row] for row in order.tolist()])
