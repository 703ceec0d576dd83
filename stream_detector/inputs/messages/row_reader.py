"""Reads the rows of many messages: by a compiled layout where one fits, and otherwise field by field."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.inputs.messages.columns import Numbers, Rows, as_cells, merged
from stream_detector.inputs.messages.compiled.layout import Layout, Shape
from stream_detector.inputs.messages.compiled.texts import Texts
from stream_detector.inputs.messages.decoded import MAX_FIELDS, MAX_ROWS, Reason, Refused, too_many_rows
from stream_detector.inputs.messages.documents import Around, Document, Path, parse, unwrap, wrapping
from stream_detector.inputs.messages.mapping.plan import TAG, Plan
from stream_detector.inputs.messages.tree import Row, Tree, put_together

_LAYOUTS = 4  # kept for one topic
_SAMPLE = 64  # documents read slowly before a layout is compiled, so that odd messages cannot cause many
_FIRST_SAMPLE = 16
_LAYOUT_FIELDS = MAX_FIELDS // 2
_SAMPLE_BYTES = 500_000

Observer = Callable[[Row], None]
"""Is shown each row that is read field by field. The first row to have a field always is."""


class _Sample(NamedTuple):
    message: bytes
    document: bytes
    shape: Shape
    paths: tuple[Path, ...]
    used: set[Path | None]


class RowReader:
    """Learns the layouts of one topic. They change how fast a message is read, and never what it gives."""

    def __init__(self, plan: Plan, numbers: Numbers, observer: Observer) -> None:
        self._plan, self._tree, self._numbers, self._observer = plan, Tree(plan), numbers, observer
        self._layouts: list[Layout] = []
        self._samples: list[_Sample] = []

    def read(self, messages: Sequence[bytes], refusals: dict[int, Refused]) -> Rows:
        """Adds to `refusals` the messages that cannot be read, or that hold a row that cannot."""
        parts, left = list[Rows](), np.arange(len(messages))
        if self._layouts and not self._plan.rows_from:
            left = self.read_compiled(Texts.of(messages), parts)
        step = _SAMPLE if self._layouts else _FIRST_SAMPLE
        while len(left) or not parts:  # in growing steps, between which a layout may be learnt
            parts.append(self._read_unwrapped(messages, left[:step].tolist(), refusals))
            left, step = left[step:], 4 * step
            if len(self._samples) >= (_SAMPLE if self._layouts else 1):
                self._learn()
                if len(left) and not self._plan.rows_from:
                    left = self.read_compiled(Texts.of([messages[i] for i in left.tolist()]), parts, left)
        return merged(parts)

    def read_compiled(
        self, texts: Texts, parts: list[Rows], indexes: Int64 | None = None, unwrapped: bool = False
    ) -> Int64:
        """Appends what each layout reads to `parts`, and returns the indexes of the texts that none took."""
        left, taken = np.ones(len(texts.bounds) - 1, np.bool_), {}
        indexes = np.arange(len(left)) if indexes is None else indexes
        for layout in self._layouts:
            if left.any() and (layout.whole_documents or not unwrapped):
                rows = layout.read(texts, left, unwrapped)
                left[rows.message], taken[layout] = False, len(rows.message)
                parts.append(rows._replace(message=indexes[rows.message]))
        if len(taken) > 1:
            self._layouts.sort(key=lambda layout: -taken.get(layout, 0))
        return indexes[left]

    def _read_unwrapped(
        self, messages: Sequence[bytes], indexes: list[int], refusals: dict[int, Refused]
    ) -> Rows:
        documents, owners, lists = list[Document](), list[int](), set[int]()
        for index in indexes:
            try:
                inside, listed = unwrap(messages[index], self._plan.rows_from)
            except Refused as refusal:
                refusals[index] = refusal
                continue
            documents += inside
            owners += [index] * len(inside)
            if listed:
                lists.add(index)

        parts, found, failed = list[Rows](), list[tuple[int, Row]](), list[tuple[int, Refused]]()
        left = self.read_compiled(Texts.of(documents), parts, unwrapped=True)
        for owner, own in groupby(left.tolist(), owners.__getitem__):
            rows = list[tuple[int, Row]]()
            for at in own:
                try:
                    in_document = self._tree.rows(parse(documents[at]), owner in lists)
                    self._note(messages[owner], documents[at], in_document)
                    rows += [(at, row) for row in in_document]
                except Refused as refusal:
                    failed.append((owner, refusal))
                if len(rows) > MAX_ROWS:
                    refusals[owner], rows = too_many_rows(), rows[:MAX_ROWS]
                    break
            found += put_together(rows)
        whole = merged([*parts, self._as_rows(found)] if found or not parts else parts)
        whole = whole._replace(message=np.array(owners, np.int64)[whole.message])
        with_rows = set(whole.message.tolist()) if failed else set()
        for owner, why in failed:  # a batch may hold other measurements too
            if why.reason is not Reason.NO_SENSORS or owner not in with_rows:
                refusals.setdefault(owner, why)
        return whole

    def _as_rows(self, found: list[tuple[int, Row]]) -> Rows:
        matcher, rows = self._plan.matcher, [row for _, row in found]
        for row in rows:
            self._observer(row)
        labels = [as_cells([row.labels[label][1] for row in rows]) for label in range(len(matcher.labels))]
        values = np.full((len(rows), len(matcher.sensors)), math.nan)
        if cells := [cell for row in rows for _, cell in row.sensors.values()]:
            at = np.arange(len(rows)).repeat([len(row.sensors) for row in rows])
            sensor = np.array([sensor for row in rows for sensor in row.sensors])
            values[at, sensor] = self._numbers(cells, at, sensor, labels[TAG] if self._plan.one_tag else None)
        return Rows(np.array([at for at, _ in found], np.int64), values, labels)

    def _note(self, message: bytes, document: Document, rows: list[Row]) -> None:
        """Keeps a sample to learn from, if a layout could read it."""
        if len(self._samples) >= _SAMPLE or len(message) > _SAMPLE_BYTES:
            return
        first, around = rows[0], None if self._plan.rows_from else wrapping(message)
        if first.complete or (around and not (around.listed and (first.route or self._plan.one_tag))):
            alike = [row for row in rows if row.route == first.route]
            paths = tuple(dict.fromkeys(path for row in alike for path in chain(*row.scopes[::-1])))
            used = {path for row in alike for path, _ in (*row.sensors.values(), *row.labels)}
            shape = Shape(first.route, first.labels[TAG][0], around or Around())
            self._samples.append(
                _Sample(message if around else bytes(document), bytes(document), shape, paths, used)
            )

    def _learn(self) -> None:
        """Try the widest set of fields first, so that rows with some of the sensors each share a layout."""
        shape = Counter(sample.shape for sample in self._samples).most_common(1)[0][0]
        samples = [sample for sample in self._samples if sample.shape[:2] == shape[:2]]
        if not shape.route and 4 * sum(sample.shape == shape for sample in samples) < len(samples):
            shape = shape._replace(
                around=Around()
            )  # as Connect's schemas vary, its envelopes are taken off first
        samples.sort(key=lambda sample: -len(sample.paths))
        self._samples = []
        counts = Counter(chain.from_iterable(sample.paths for sample in samples))
        used = set().union(*(sample.used for sample in samples))
        recent = [path for path, count in counts.items() if count > 1 or path in used]
        known = next((layout.paths for layout in self._layouts if layout.shape == shape), ())
        commonest = Counter(sample.paths for sample in samples).most_common(1)[0][0]
        texts = Texts.of([sample.message if shape.around.before else sample.document for sample in samples])
        for paths in dict.fromkeys([tuple(dict.fromkeys([*recent, *known])), tuple(recent), commonest]):
            with suppress(ValueError):
                if len(paths) <= _LAYOUT_FIELDS:
                    layout = Layout(shape, paths, samples[0].document, self._plan, self._numbers)
                    if (
                        len(set(layout.read(texts, np.ones(len(samples), np.bool_)).message))
                        > len(samples) // 8
                    ):
                        self._layouts = [layout, *self._layouts[: _LAYOUTS - 1]]
                        return
