"""Recognising the rows that a model was trained on, by their content.

File names, stream ids and cycle numbers would not do: files are renamed, and a new fleet reuses the others.
The model keeps a sample of its rows' fingerprints, and those of each stream's first and last row. Any other
row goes with its neighbours in the sample, which is exact for a history that was split by time or by stream.
"""

from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Int32, Int64, UInt64
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.container import Arrays
from stream_detector.model.file.schema import Schema

_SAMPLE: Final = 2**12
_SAMPLE_OF_RECORDS: Final = 2**20  # records may be shuffled, so neighbours say little
_PARTS: Final = ("sample", "first", "last", "cutoff")
_CHUNK_VALUES: Final = 2**18


def fingerprints(batch: Batch) -> UInt64:
    """A hash of each row's time and values, in single precision so that the file's format does not matter."""
    width = batch.values.shape[1]
    weights, prints = (
        _mix(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1),
        batch.time.astype(np.uint64),
    )
    prints = _mix(prints if batch.tag is None else _mix(prints) + batch.tag.astype(np.uint64))
    step = _CHUNK_VALUES // width
    for start in range(0, len(batch), step):
        with np.errstate(over="ignore"):
            values = batch.values[start : start + step].astype(np.float32) + np.float32(0)  # -0 becomes 0
        values[np.isnan(values)] = np.inf
        prints[start : start + step] += values.view(np.uint32) @ weights
    return _mix(prints)


def remember(schema: Schema, history: Batch) -> Arrays:
    """The arrays for the model file."""
    order = np.argsort(history.stream, kind="stable")
    prints, changes = fingerprints(history)[order], np.diff(history.stream[order]) != 0
    distinct, size = np.unique(prints), _SAMPLE_OF_RECORDS if schema.columns.records else _SAMPLE
    cutoff = distinct[size - 1] if len(distinct) > size else np.iinfo(np.uint64).max
    parts = distinct[:size], prints[np.append(True, changes)], prints[np.append(changes, True)], [cutoff]
    return {f"seen/{name}": np.array(part, np.uint64) for name, part in zip(_PARTS, parts, strict=True)}


def recognise(arrays: Arrays, prints: UInt64, stream: Int32 | Int64) -> Bool:
    """Which of these rows, given in the order in which they were read, the model was trained on."""
    if not all(f"seen/{name}" in arrays and arrays[f"seen/{name}"].size for name in _PARTS):
        return np.zeros(len(prints), np.bool_)
    order = np.argsort(stream, kind="stable")
    prints = prints[order]
    sampled, first, last = (_among(prints, arrays[f"seen/{name}"]) for name in _PARTS[:3])
    known = sampled | first | last
    telling = known | (prints <= arrays["seen/cutoff"].max())
    passed = telling.cumsum()  # indexes the telling row before this one, and the one after it
    reaches_on, reaches_back = (
        np.append(False, (known & ~last)[telling]),
        np.append((known & ~first)[telling], False),
    )
    seen = np.empty(len(prints), np.bool_)
    seen[order] = np.where(telling, known, reaches_on[passed] | reaches_back[passed])
    return seen


def _among(prints: UInt64, stored: UInt64) -> Bool:
    ordered = np.sort(stored, axis=None)
    found: Bool = ordered.take(ordered.searchsorted(prints), mode="clip") == prints
    return found


def _mix(bits: UInt64) -> UInt64:
    """SplitMix64's finaliser. Model files hold its results, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
