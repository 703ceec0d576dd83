"""A decoder compiled for rows or readings that lie in lists, which reads many messages as columns.

It is made from one row that `Tree` has found, and takes only messages whose objects have the fields of
those on the way to that row. Where values could lead `Tree` to choose otherwise, it leaves the message to that.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, pairwise
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import NODEFAULT, UNSET, Meta, msgpack
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float64, Int64
from stream_detector.inputs.messages.columns import Numbers
from stream_detector.inputs.messages.decoded import MAX_ROWS, Memo
from stream_detector.inputs.messages.documents import Document, Path
from stream_detector.inputs.messages.mapping.layout import EMPTY, SCALAR, Rows, struct_of
from stream_detector.inputs.messages.mapping.plan import TAG, TIME, Plan
from stream_detector.inputs.messages.tree import EPOCH_NUMBER, PLAUSIBLE_TIME, Row


class ListLayout:
    """Raises ValueError for a row that was found by more than its names and its tag.

    With `listed`, the row's document was one of a list, and the layout reads such a list.
    """

    def __init__(self, row: Row, listed: bool, plan: Plan, numbers: Numbers) -> None:
        own, *around = row.levels
        self._plan, self._numbers, self._listed = plan, numbers, listed
        self._labels = [path for path, _ in row.labels]
        self._sensors = {path: sensor for sensor, (path, _) in row.sensors.items()}
        self._marks = own.match.marks
        self._split_tags = Memo(self._split_anew)
        self._seen = np.zeros((2, len(plan.matcher.sensors)), bool)  # each sensor present, and absent
        named = [level.match.labels[TAG] for level in row.levels if level.match.labels[TAG]]
        self._named_tag = bool(named)
        uses = [*(path for path, _ in row.sensors.values()), *set(self._labels)]
        if len(set(uses)) < len(uses) or any(any(level.match.sensors) for level in around):
            raise ValueError("a field has two uses, or a value lies around the list")
        if named and named[0] != self._labels[TAG]:
            raise ValueError("only the values can say which is the tag")
        kinds = self._kinds(row)
        self._maybe_tags = {path for path in kinds if self._labels[TAG] not in (None, path)}
        self._maybe_tags -= {*self._sensors, *(path for path in kinds if kinds[path] is EPOCH_NUMBER)}

        self._levels: list[tuple[Any, Any]] = []  # from the top, the getters of each one's fields and list
        inner: dict[Path, Any] = {}
        # The innermost objects may lack a field that decides nothing, such as a mark that is sent only when bad.
        defaults = dict.fromkeys(own.fields.keys() - {*uses, *own.match.deciding}, UNSET)
        for place, fields, lists, _ in row.levels:
            types = {path: kinds[path] for path in fields} | dict.fromkeys(lists, EMPTY | tuple[()]) | inner
            kind, names = struct_of({p: (types[p], defaults.get(p, NODEFAULT)) for p in types}, len(place))
            getters = {path: attrgetter(names[path]) for path in fields}
            self._levels.insert(0, (getters, next((attrgetter(names[path]) for path in inner), None)))
            inner = {place: Annotated[list[kind], Meta(min_length=1)]}  # type: ignore[valid-type]
        self._decode = msgspec.json.Decoder(inner[()] if listed else kind).decode

    def _kinds(self, row: Row) -> dict[Path | None, Any]:
        kinds: dict[Path | None, Any] = {path: SCALAR for level in row.levels for path in level.fields}
        for mark in self._marks:  # one of the two, as a set does not tell 0 from false
            kinds[mark.path] = (int if type(row.levels[0].fields[mark.path]) is int else bool) | str | None
        if times := [level.match.times for level in row.levels if level.match.times]:
            (best, *others), (path, cell) = times[0], row.labels[TIME]
            if best.path != path or (others and others[0].rank == best.rank):
                raise ValueError("only the values can say which is the time")
            if best.doubt or others or times[1:]:
                kinds[path] = PLAUSIBLE_TIME if type(cell) is str else EPOCH_NUMBER
        return kinds | {self._labels[TAG]: str}

    def read(self, documents: Sequence[Document]) -> Rows:
        """The rows of the documents that it takes."""
        message, columns, odd = self._exploded(documents)
        if not len(message):
            return Rows(message, np.empty(0), [])
        labels = {at: columns[path] for at, path in enumerate(self._labels) if path}
        if TAG in labels:
            ends = [0, *np.bincount(message).cumsum().tolist()]
            split = [self._split_tags[msgpack.encode(labels[TAG][a:b])] for a, b in pairwise(ends)]
            sensors, machines = map(np.concatenate, zip(*split, strict=True))
            sensors = sensors[:, None]  # (objects, readings in each)
            labels[TAG] = labels[TAG] if self._plan.one_tag else machines
        else:
            sensors = np.tile(list(self._sensors.values()), (len(message), 1))
        for mark in self._marks:
            if bad := set(filter(mark.is_bad, set(columns[mark.path]))):
                for at in np.flatnonzero(list(map(bad.__contains__, columns[mark.path]))).tolist():
                    for path in mark.readings:
                        columns[path][at] = None
        cells = list(chain.from_iterable(columns[path] for path in self._sensors))
        numbers = self._numbers(cells, sensors.T.item).reshape(-1, len(message)).T

        known = (sensors[:, 0] >= 0) | self._named_tag
        odd[message[~known]] |= self._listed and self._plan.one_tag  # there, another tag is refused
        kept = slice(None) if known.all() and not odd.any() else known & ~odd[message]
        message, values = message[kept], numbers[kept]
        labels = {at: _as_array(column)[kept] for at, column in labels.items()}
        first = np.arange(len(message))
        if len(message) and not self._plan.one_tag:
            first, values, unusual = self._put_together([message, *labels.values()], sensors[kept], values)
            odd[message[first[unusual]]] = True
        taken = ~odd[message[first]]
        first = first[taken]
        found = [labels[at][first] if path else [UNSET] * len(first) for at, path in enumerate(self._labels)]
        return Rows(message[first], values[taken], list(zip(*found, strict=True)))

    def _put_together(self, keys: list[Any], sensors: Int64, numbers: Float64) -> tuple[Int64, Float64, Bool]:
        """For each row: its first object, its values, and whether it is for `Tree` to read.

        That is so if a sensor comes twice, or is there or absent for the first time, which observers must see.
        """
        row, first = _groups(keys) if len(self._sensors) == 1 else [np.arange(len(numbers))] * 2
        values = np.full((len(first), self._seen.shape[1]), np.nan)
        places = row[:, None] * values.shape[1] + sensors
        values.put(places, numbers)
        counts = np.bincount(places.ravel(), minlength=values.size).reshape(values.shape)
        news = np.stack([counts > 0, counts == 0]) & ~self._seen[:, None]
        self._seen |= news.any(axis=1)
        return first, values, np.any(news.any(axis=0) | (counts > 1), axis=1)

    def _exploded(self, documents: Sequence[Document]) -> tuple[Int64, dict[Path | None, Any], Bool]:
        """Each innermost object's document and cells; and for each document, whether `Tree` must read it."""
        objects, owners = list[Any](), list[int]()
        for index, document in enumerate(documents):
            with suppress(ValueError):
                objects += self._decode(document) if self._listed else [self._decode(document)]
                owners += [index] * (len(objects) - len(owners))
        message, columns = np.array(owners, np.int64), dict[Path | None, Any]()
        count, odd = np.bincount(message, minlength=len(documents)), np.zeros(len(documents), bool)
        for getters, get_list in self._levels:
            columns |= {path: list(map(get, objects)) for path, get in getters.items()}
            for path in self._maybe_tags & getters.keys():
                texts = (cell for cell in set(columns[path]) if type(cell) is str)
                if tags := {text for text in texts if self._plan.split_tag(text)[0] >= 0}:
                    odd[message[list(map(tags.__contains__, columns[path]))]] = True
            if get_list:
                lists = list(map(get_list, objects))
                objects, sizes = list(chain.from_iterable(lists)), list(map(len, lists))
                message = message.repeat(sizes)
                inherited = columns.keys() & self._labels
                columns = {path: _as_array(columns[path]).repeat(sizes).tolist() for path in inherited}
                count += np.bincount(message, minlength=len(documents))
        return message, columns, odd | (count > MAX_ROWS)

    def _split_anew(self, tags: bytes) -> tuple[Int64, NDArray[Any]]:
        """The sensors and machines of one message's tags. Nearly always, an earlier message had the same."""
        split = list(map(self._plan.split_tag, msgpack.decode(tags)))
        return np.array([sensor for sensor, _ in split], np.int64), _as_array([name for _, name in split])


def _as_array(cells: Any) -> NDArray[Any]:
    return cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object, len(cells))


def _groups(keys: list[NDArray[Any]]) -> tuple[Int64, Int64]:
    """Numbers the distinct rows of these columns as they come, and gives the index of the first of each."""
    changes = np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]
    starts, known = np.flatnonzero(changes), dict[Any, int]()
    runs = zip(*(key[starts].tolist() for key in keys), strict=True)
    firsts = list(map(known.setdefault, runs, starts.tolist(), strict=True))
    first, group = np.unique(firsts, return_inverse=True)
    return group[changes.cumsum() - 1], first
