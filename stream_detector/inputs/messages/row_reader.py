"""Reads the rows of many messages: by a compiled layout where one fits, and otherwise field by field."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.messages.columns import Numbers
from stream_detector.inputs.messages.decoded import MAX_FIELDS, Reason, Refused
from stream_detector.inputs.messages.documents import Cell, Document, Fields, Path, flatten, unwrap
from stream_detector.inputs.messages.mapping.layout import Layout
from stream_detector.inputs.messages.mapping.matching import Match, Matcher

_LAYOUTS = 4  # kept for one topic
_SAMPLE = 64  # rows read slowly before a layout is compiled, so that odd messages cannot cause many
_FIRST_SAMPLE = 16
_LAYOUT_FIELDS = MAX_FIELDS // 2
_SAMPLE_BYTES = 500_000

Observer = Callable[[Fields, Match], None]
"""Is shown each row that is read field by field. The first row to have a field always is."""


class Rows(NamedTuple):
    message: Int64  # (n,) the index of each row's message; ascending
    values: Float64  # (n, sensors)
    labels: list[tuple[Cell, ...]]  # (n, labels)


class _Sample(NamedTuple):
    document: bytes
    paths: tuple[Path, ...]
    used: set[Path]


class RowReader:
    """Learns the layouts of one topic. They change how fast a message is read, and never what it gives."""

    def __init__(self, matcher: Matcher, numbers: Numbers, rows_from: str | None, observer: Observer) -> None:
        self._matcher, self._rows_from, self._observer = matcher, rows_from, observer
        self._numbers = numbers
        self._layouts: list[Layout] = []
        self._samples: list[_Sample] = []

    def read(self, messages: Sequence[bytes], refusals: dict[int, Refused]) -> Rows:
        """Adds to `refusals` the messages that cannot be read, or that hold a row that cannot."""
        parts: list[Rows] = []
        left = np.arange(len(messages))
        if not self._rows_from:
            left = self._read_compiled(messages, left, parts)
            if len(left) and (mended := _without_nan([messages[i] for i in left.tolist()])):
                left = self._read_compiled(mended, left, parts)
        if len(left) or not parts:
            parts.append(self._read_unwrapped(messages, left.tolist(), refusals))
        return _merged(parts)

    def _read_unwrapped(
        self, messages: Sequence[bytes], indexes: list[int], refusals: dict[int, Refused]
    ) -> Rows:
        documents: list[Document] = []
        owners: list[int] = []
        for index in indexes:
            try:
                inside = unwrap(messages[index], self._rows_from)
            except Refused as refusal:
                refusals[index] = refusal
            else:
                documents += inside
                owners += [index] * len(inside)

        parts: list[Rows] = []
        failed: dict[int, Refused] = {}
        left = self._read_compiled(documents, np.arange(len(documents)), parts)
        step = _SAMPLE if self._layouts else _FIRST_SAMPLE
        while len(left) or not parts:
            parts.append(self._read_slowly(documents, left[:step].tolist(), failed))
            left, step = left[step:], 4 * step
            if len(self._samples) >= (_SAMPLE if self._layouts else 1) and self._learn():
                left = self._read_compiled([documents[i] for i in left.tolist()], left, parts)
        rows = _merged(parts)
        rows = rows._replace(message=np.array(owners, np.int64)[rows.message])

        with_rows = set(rows.message.tolist()) if failed else set()
        for document, why in failed.items():  # a batch may hold other measurements too
            if why.reason is not Reason.NO_SENSORS or owners[document] not in with_rows:
                refusals.setdefault(owners[document], why)
        return rows

    def _read_compiled(self, documents: Sequence[Document], indexes: Int64, parts: list[Rows]) -> Int64:
        """Appends what each layout reads to `parts`, and returns the indexes that none took."""
        taken = {}
        for layout in self._layouts:
            if not documents:
                break
            values, labels, left = layout.read(documents)
            taken[layout] = len(labels)
            if labels:
                parts.append(Rows(np.delete(indexes, left) if left else indexes, values, labels))
                documents, indexes = [documents[i] for i in left], indexes[left]
        if len(taken) > 1:
            self._layouts.sort(key=lambda layout: -taken.get(layout, 0))
        return indexes

    def _read_slowly(
        self, documents: Sequence[Document], indexes: list[int], failed: dict[int, Refused]
    ) -> Rows:
        read: list[int] = []
        cells: list[Cell] = []
        labels = []
        for index in indexes:
            try:
                fields = flatten(documents[index])
                paths = tuple(fields)
                match = self._matcher.match(paths)
            except Refused as refusal:
                failed[index] = refusal
                continue
            read.append(index)
            cells += [fields[path] if path else math.nan for path in match.sensors]
            labels.append(tuple([fields[path] if path else UNSET for path in match.labels]))
            self._observer(fields, match)
            if (
                len(self._samples) < _SAMPLE
                and len(paths) <= _LAYOUT_FIELDS
                and len(documents[index]) < _SAMPLE_BYTES
            ):
                self._samples.append(_Sample(bytes(documents[index]), paths, match.used))
        values = self._numbers(cells) if cells else np.empty(0)
        return Rows(np.array(read, np.int64), values.reshape(len(read), len(self._matcher.sensors)), labels)

    def _learn(self) -> bool:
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
            if len(paths) <= _LAYOUT_FIELDS:
                try:
                    layout = Layout(paths, self._matcher.match(paths), self._numbers)
                except (Refused, ValueError):
                    continue
                if len(layout.read(documents).labels) > len(samples) // 8:
                    self._layouts = [layout, *self._layouts[: _LAYOUTS - 1]]
                    return True
        return False


def _without_nan(messages: list[bytes]) -> list[bytes]:
    """The messages with null for Python's bare NaN; an empty list if none has it.

    JSON allows no line break within quotes, so a text that held "NaN" is spoilt, not changed, and is
    then read from the original.
    """
    mended = [message.replace(b"NaN", b"\nnull") for message in messages]
    return mended if mended != messages else []


def _merged(parts: list[Rows]) -> Rows:
    filled = [part for part in parts if part.labels] or parts
    if len(filled) == 1 or not filled[0].labels:
        return filled[0]
    message = np.concatenate([part.message for part in filled])
    order = np.argsort(message, kind="stable")
    labels = list(chain.from_iterable(part.labels for part in filled))
    values = np.concatenate([part.values for part in filled])
    return Rows(message[order], values[order], [labels[row] for row in order.tolist()])
