"""Covariances, and whitening by them."""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Float32, Float64, Int32, Int64
from stream_detector_training.data.limits import OFTEN

Fitted = dict[str, NDArray[Any]]
"""Arrays, under their names in the model file."""

PARTS: Final = 5
"""Within one fit, the rows are cut into this many stretches, and each is judged by what the others show."""

_LEAST_SIZE = 1e-4  # keeps a singular covariance invertible


def single_precision(arrays: Fitted) -> Fitted:
    return {
        name: a.astype(np.float32, order="C") if a.dtype == np.float64 else a for name, a in arrays.items()
    }


def parts_of(count: int) -> Iterator[tuple[Int64, Int64]]:
    """For each stretch: the other rows, and its own."""
    for own in np.array_split(np.arange(count), PARTS):
        yield np.delete(np.arange(count), own), own


def second_moments(rows: Float64) -> Float64:
    return rows.T @ rows / len(rows)


def whitening(covariance: Float64, floor: Float64 | float, related: bool = True) -> Float64:
    """`rows @ whitening` have unit variance and, if `related`, are uncorrelated, each as like its own column as can be.

    `floor` is a standard deviation of independent noise that each column is taken to have besides.
    """
    deviation = np.sqrt(covariance.diagonal() + np.square(floor))
    if not related:
        return np.diag(1 / deviation)
    correlation = covariance / deviation / deviation[:, None]
    np.fill_diagonal(correlation, 1)
    sizes, axes = np.linalg.eigh(correlation)
    whiten: Float64 = (axes / np.sqrt(sizes.clip(0) + _LEAST_SIZE)) @ axes.T
    return whiten / deviation[:, None]


def stream_means(rows: Float32 | Float64, slots: Int32) -> tuple[Float64, Int64]:
    """Each stream's mean, and how many rows it has."""
    _, first, counts = np.unique(slots, return_index=True, return_counts=True)
    return np.add.reduceat(rows, first, dtype=np.float64) / counts[:, None], counts


def about_stream_means(rows: Float32 | Float64, slots: Int32) -> Float64:
    means, counts = stream_means(rows, slots)
    centred: Float64 = np.asarray(rows, np.float64) - np.repeat(means, counts, axis=0)
    return centred


def drift_of(rows: Float64) -> Float64:
    """(columns,) the share of each one's mean square that lies between stretches of the rows. It is near 1 for one
    that only ever drifted, and near 0 for one that came back many times.
    """
    means = np.array([part.mean(axis=0) for part in np.array_split(rows, min(OFTEN, len(rows)))])
    share: Float64 = np.square(means).mean(axis=0) / (np.square(rows).mean(axis=0) + 1e-12)
    return share


def independent_rows(rows: Float32, slots: Int32, floor: Float64) -> float:
    """How many independent rows these are worth, by the middle one of the whitened columns that vary.

    With a correlation r between neighbours that is about n (1 - r) / 2, or n times mean(change^2) / (4 variance).
    """
    centred = about_stream_means(rows, slots)
    varies = centred.std(axis=0) > floor
    if not varies.any():
        return float(len(rows))
    varied = centred[:, varies] @ whitening(second_moments(centred[:, varies]), floor[varies])
    worth = np.median(np.square(np.diff(varied, axis=0)).mean(axis=0) / (4 * varied.var(axis=0)))
    return max(float(len(rows) * worth), 1.0)
