"""Finds a fault that has not alerted yet: a sensor of one machine that creeps away from its expected value.

Each retraining would take a little of it for normal, and so it would never alert.
"""

import warnings
from typing import Final, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int64

_BLOCKS: Final = 16  # a life is cut into so many
_FEWEST_ROWS: Final = 12 * _BLOCKS
_CLEAR: Final = 4  # times the usual change from one block to the next
_LEAST: Final = 0.4  # times the noise from row to row
_PERIODS: Final = 48  # of the calendar, in each of which the fleet has one usual residual
_FLEET: Final = 3  # machines, to tell what they share


class Drift(NamedTuple):
    rows: Int64  # from where it began to the end of the life
    sensor: int  # the one that moved furthest


def find_drifts(residuals: Float32, lives: Int64, cleared: Bool, calendar: Int64 | None) -> list[Drift]:
    """`residuals` is (n, sensors). `lives` (n,) numbers each stream's stretches between events, and is -1 for rows
    to leave out. `cleared` marks false alarms. With a `calendar` (n,), what most machines share is a season.
    """
    order = np.flatnonzero(lives >= 0)
    parts = np.split(order, np.flatnonzero(np.diff(lives[order])) + 1)
    parts = [rows for rows in parts if len(rows) >= _FEWEST_ROWS]
    with warnings.catch_warnings(
        category=RuntimeWarning, action="ignore"
    ):  # a machine lacks other types' sensors
        if calendar is not None and len(parts) >= _FLEET:
            residuals = residuals - _shared(residuals, parts, calendar)
        found = [_drift(residuals[rows].astype(np.float64), cleared[rows]) for rows in parts]
    return [Drift(rows[at[0] :], at[1]) for rows, at in zip(parts, found, strict=True) if at]


def _shared(residuals: Float32, parts: list[Int64], calendar: Int64) -> Float32:
    """(n, sensors) the median of the machines' means in each row's period; 0 where there are too few machines."""
    period = np.quantile(calendar, np.arange(1, _PERIODS) / _PERIODS).searchsorted(calendar)
    means = np.full((len(parts), _PERIODS, residuals.shape[1]), np.nan, np.float32)
    for own, rows in zip(means, parts, strict=True):
        starts = np.flatnonzero(np.diff(period[rows], prepend=-1))
        own[period[rows[starts]]] = (
            np.add.reduceat(residuals[rows], starts) / np.diff([*starts, len(rows)])[:, None]
        )
    shared: Float32 = np.where((~np.isnan(means)).sum(axis=0) >= _FLEET, np.nanmedian(means, axis=0), 0)[
        period
    ]
    return shared


def _drift(residuals: Float64, cleared: Bool) -> tuple[int, int] | None:
    """The first row of a life's drift and its sensor, if it has one that nobody called harmless."""
    blocks = np.array_split(residuals, _BLOCKS)
    noise = np.median([block.std(axis=0) for block in blocks], axis=0) + 1e-12
    # (blocks, sensors) in units of the noise. Clipping keeps a passing knock out of a block's mean.
    levels = np.array([_clipped_mean(block / noise) for block in blocks])
    levels *= (direction := np.sign(levels[-2:].mean(axis=0) - levels[: _BLOCKS // 4].mean(axis=0)))
    first, last, steps = (
        levels[: _BLOCKS // 4].mean(axis=0),
        levels[-2:].mean(axis=0),
        np.diff(levels, axis=0),
    )
    # Neither a steady slope nor a step or two counts as wandering.
    wander = np.sqrt(np.sort((steps - np.median(steps, axis=0)) ** 2, axis=0)[:-2].mean(axis=0) * 2)
    drifting = (last - first > np.maximum(_CLEAR * wander, _LEAST)) & (last > _LEAST)
    if (
        cleared.any()
    ):  # someone saw that sensor about as far out, in an alert that it had a part in, and said false
        then = np.median(residuals[cleared], axis=0) / noise
        drifting &= (then * direction < last / 2) | (abs(then) < np.nanmax(abs(then)) / 3)
    if not drifting.any():
        return None
    sensor = int(np.where(drifting, last - first, 0).argmax())
    at_rest = levels[:, sensor] <= min(first[sensor], 0) + wander[sensor] + _LEAST / 2
    return sum(map(len, blocks[: np.flatnonzero(at_rest).max(initial=0)])), sensor


def _clipped_mean(block: Float64) -> Float64:
    middle = np.median(block, axis=0)
    mean: Float64 = block.clip(middle - 2, middle + 2).mean(axis=0)
    return mean
