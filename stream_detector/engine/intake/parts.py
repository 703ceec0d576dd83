"""The parts of one row: messages with one stream and time, and different sensors."""

from typing import Any

import numpy as np

from stream_detector.arrays import Float64
from stream_detector.inputs.cells.comparisons import FAILS, MATCHES
from stream_detector.model.jit import inlined


@inlined
def survey(values: Float64) -> tuple[np.uint32, np.uint32, int]:
    """A hash of the values, a hash of which are missing, and how many are."""
    total, holes, missing = np.uint32(0), np.uint32(0), 0
    for sensor in range(len(values)):
        value, weight = values[sensor], np.uint32((2 * sensor + 1) * 0x9E3779B1)
        bits = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
        total = np.uint32(total + np.uint32(bits ^ (bits >> np.uint64(37))) * weight)
        holes = np.uint32(holes + np.uint32(weight ^ (weight >> np.uint32(15))) * np.uint32(value != value))
        missing += value != value
    return total, holes, missing


@inlined
def is_part_of(row: Any, other: Any, values: Float64, together: int) -> bool:
    """Whether they have the same time, and no sensor has two different values."""
    if abs(row.time - other.time) > together:
        return False
    agree = True
    for sensor in range(values.shape[1]):
        own, others = values[row.line, sensor], values[other.line, sensor]
        agree &= own == others or own != own or others != others
    return agree


@inlined
def absorb(row: Any, other: Any, values: Float64) -> None:
    """Give `row` all that an earlier part holds. It lacks a --where column only if both do."""
    for sensor in range(values.shape[1]):
        if values[row.line, sensor] != values[row.line, sensor]:
            values[row.line, sensor] = values[other.line, sensor]
    for at in range(len(row.context)):
        row.context[at] = row.context[at] or other.context[at]
    row.time, row.marker, row.label = other.time, row.marker or other.marker, row.label or other.label
    row.match = (row.match | other.match) & FAILS | row.match & other.match


@inlined
def is_complete(row: Any, values: Float64) -> bool:
    return bool(survey(values[row.line])[2] == 0 and (row.match == MATCHES or row.match & FAILS > 0))
