"""How a model file holds its held-out rows: in a few bytes each, so that the file fits a ConfigMap."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from stream_detector.arrays import Bool, Float32
from stream_detector.model.file.container import Arrays

_PREFIX: Final = "held_out/"
_PACKED: Final = f"{_PREFIX}packed"
_NORMAL_LEVELS, _OTHER_LEVELS = 190, 65  # with the one for no score, they fit in a byte


def pack_columns(columns: Arrays, scores: Mapping[str, Float32], normal: Bool) -> Arrays:
    """Each score is rounded up to one of 255 levels, which are scores themselves. So with a level as the
    threshold, exactly the same rows are above it. A negative score stands for none.
    """
    parts: dict[str, Any] = {**columns, "time": np.diff(columns["time"], prepend=0)}
    for name, score in scores.items():
        levels = parts[f"{name} levels"] = _levels(score, normal)
        parts[name] = levels.searchsorted(score).astype(np.uint8)
    np.savez_compressed(file := io.BytesIO(), **parts)
    return {_PACKED: np.frombuffer(file.getvalue(), np.uint8)}


def unpack_columns(arrays: Arrays) -> Arrays:
    """The columns and the scores. Raises KeyError or ValueError if they are absent or damaged."""
    if _PACKED not in arrays:  # format 1 has them as plain arrays, and held out every row
        columns = {name.removeprefix(_PREFIX): a for name, a in arrays.items() if name.startswith(_PREFIX)}
        return {"held": np.ones(columns["score"].size, np.bool_)} | columns
    try:
        columns = dict(np.load(io.BytesIO(arrays[_PACKED].tobytes())))
        for name in [name for name in columns if f"{name} levels" in columns]:
            columns[name] = columns.pop(f"{name} levels")[columns[name]]
    except (zipfile.BadZipFile, zlib.error, EOFError, IndexError) as error:
        raise ValueError from error
    return columns | {"time": columns["time"].cumsum()}


def _levels(score: Float32, normal: Bool) -> Float32:
    """Budgets are small shares, so the levels of normal rows lie ever closer towards their highest.

    Between two of them, the share of normal rows above changes by about a fifteenth at most.
    """
    levels = [np.array([-1], np.float32)]
    if len(usual := np.sort(score[normal & (score >= 0)])):
        levels.append(usual[-np.geomspace(1, len(usual), _NORMAL_LEVELS).round().astype(int)])
    if len(others := score[~normal & (score >= 0)]):
        levels.append(np.quantile(others, np.linspace(0, 1, _OTHER_LEVELS), method="higher"))
    return np.unique(np.concatenate(levels))
