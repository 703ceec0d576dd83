"""The streams of one partition: their ids, and their state in arrays with a line a stream."""

from collections.abc import Mapping, Sequence
from itertools import chain, count, filterfalse, repeat
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Int32, Int64
from stream_detector.inputs.batch import NO_STREAM, Batch
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.jit import compiled

NO_SLOT: Final = 0
"""The slot of rows that belong to no stream. It holds no state."""

_UNKNOWN: Final = -1


class Streams:
    """Gives each stream a slot, which it keeps until it is evicted. A new stream's state is all zeros."""

    def __init__(self, layout: Mapping[str, np.dtype[Any]], limit: int = 2**31) -> None:
        self.limit = limit
        self.names: list[str | None] = [None]  # by slot; None for a free one
        self.slots: dict[str, int] = {}
        self.rows_seen = 0
        self.elapsed = 0  # ticks by which the streams have advanced; see retirement.py
        self._free: list[int] = []
        self._arrays: dict[str, NDArray[Any]] = {"last_seen": np.zeros(16, np.int64)}
        self.hold(layout)

    def hold(self, layout: Mapping[str, np.dtype[Any]]) -> None:
        """Add the arrays that are not here yet."""
        for name in layout.keys() - self._arrays.keys():
            self._arrays[name] = np.zeros(len(self["last_seen"]), layout[name])

    @property
    def nbytes(self) -> int:
        """About the size of a snapshot."""
        return len(self.names) * sum(array[0].nbytes for array in self._arrays.values())

    def __getitem__(self, name: str) -> NDArray[Any]:
        """One array of state. Ask again after `place_batch`, which may replace it."""
        return self._arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def place_batch(self, batch: Batch, records: bool) -> Int32:
        """The slots of the leading rows, as far as the first whose stream there is no room for."""
        slots = np.full(len(batch), NO_SLOT, np.int32) if records else self._place(batch.names, batch.stream)
        self.rows_seen += len(slots)
        return slots

    def _place(self, names: Sequence[str], stream: Int32) -> Int32:
        if len(names) > len(stream):
            used, codes = np.unique(stream, return_inverse=True)
            names = [names[code] for code in used[used != NO_STREAM]]
            stream = (codes - (len(used) - len(names))).astype(np.int32)
        found = chain(map(self.slots.get, names, repeat(_UNKNOWN)), [NO_SLOT])  # NO_STREAM indexes the end
        known = np.fromiter(found, np.int32, len(names) + 1)
        slots: Int32 = known[stream]
        if _note_seen(slots, self["last_seen"], self.rows_seen):
            return slots
        rows = np.flatnonzero(slots == _UNKNOWN)
        arriving = list(map(names.__getitem__, stream[rows].tolist()))
        new, room = list(dict.fromkeys(arriving)), max(self.limit - len(self.slots), 0)
        if len(new) > room:
            placed = arriving.index(new[room])
            slots, rows, arriving = slots[: rows[placed]], rows[:placed], arriving[:placed]
        slots[rows] = self.slots_for(arriving)
        _note_seen(slots, self["last_seen"], self.rows_seen)
        return slots

    def copy_in(self, other: Streams, slots: Int64) -> Int64:
        """Add streams that are not here yet, with their state in `other`. Returns their slots here."""
        self.hold({name: np.dtype((array.dtype, array.shape[1:])) for name, array in other._arrays.items()})
        own = self.slots_for([str(other.names[slot]) for slot in slots.tolist()])
        for name, array in other._arrays.items():
            self[name][own] = array[slots]
        return own

    def slots_for(self, names: Sequence[str]) -> Int64:
        """Streams that are not here yet are added, in the lowest free slots."""
        new = list(filterfalse(self.slots.__contains__, dict.fromkeys(names)))
        reused, self._free = self._free[: len(new)], self._free[len(new) :]
        for slot, name in zip(reused, new, strict=False):
            self.names[slot] = name
        self.slots.update(zip(new, chain(reused, count(len(self.names))), strict=False))
        self.names += new[len(reused) :]
        self._reserve(len(self.names))
        return np.fromiter(map(self.slots.__getitem__, names), np.int64, len(names))

    def _reserve(self, size: int) -> None:
        if size > len(self["last_seen"]):
            for name, old in self._arrays.items():
                self._arrays[name] = np.zeros((2 * size, *old.shape[1:]), old.dtype)
                self._arrays[name][: len(old)] = old

    def stalest(self) -> list[int]:
        """The streams to evict when there is no room: the least recently seen, a sixteenth at a time."""
        used = np.fromiter(self.slots.values(), np.int64)
        excess = len(used) - self.limit + 1 + self.limit // 16
        stalest: list[int] = used[np.argsort(self["last_seen"][used])[:excess]].tolist()
        return stalest

    def evict(self, slots: list[int]) -> None:
        """Forget these streams."""
        for slot in slots:
            del self.slots[str(self.names[slot])]
            self.names[slot] = None
        for array in self._arrays.values():
            array[slots] = 0
        self._free = sorted(self._free + slots)

    def _plain(self, size: int) -> dict[str, NDArray[Any]]:
        """Views of the first `size` slots, with a structured array split into its fields."""
        return {
            f"{name}/{field}" if field else name: (array[field] if field else array)[:size]
            for name, array in self._arrays.items()
            for field in array.dtype.names or [""]
        }

    def to_arrays(self) -> Arrays:
        return self._plain(len(self.names))

    def adopt(self, names: list[str | None], rows_seen: int) -> None:
        """Give an empty table these streams, in these slots."""
        slots = {name: slot for slot, name in enumerate(names) if name is not None}
        free = [slot for slot, name in enumerate(names) if name is None]
        if free[:1] != [NO_SLOT] or len(slots) + len(free) != len(names):
            raise ValueError("its stream ids are not distinct")
        self.names, self.slots, self._free, self.rows_seen = list(names), slots, free[1:], rows_seen
        self._reserve(len(names))

    def fill(self, arrays: Arrays) -> None:
        """The reverse of `to_arrays`. An array that is not given stays zeros."""
        for name, view in self.to_arrays().items():
            if name in arrays:
                view[:] = stored(arrays, name, view.shape, view.dtype)


@compiled
def _note_seen(slots: Int32, last_seen: Int64, first: int) -> bool:
    """Give each stream the number of its last row. Returns False, at the first row whose stream is unknown."""
    for i in range(len(slots)):
        if slots[i] == _UNKNOWN:
            return False
        last_seen[slots[i]] = first + i
    return True
