"""Each column's centre and scale, and what would count as a fault of a sensor itself."""

import numpy as np

from stream_detector.arrays import Bool, Float64
from stream_detector.model.file.sensors import NEVER, Sensors
from stream_detector.model.score.channels import ChannelsSpec
from stream_detector_training.data.limits import EDGE, WILD
from stream_detector_training.data.sample import Sample

LARGEST = 1e30  # beyond this a value is a code for "no reading"
_OFTEN_FLAT = 0.5
_LEAST_STILL, _LEAST_ABSENT, _MARGIN = 20, 10, 4


def moments(values: Float64) -> Float64:
    """(4, columns): each column's centre, scale, least and most, without its wild values."""
    return np.array([_moments(column) for column in np.ascontiguousarray(values.T)]).T.copy()


def _moments(column: Float64) -> tuple[float, float, float, float]:
    values = column[abs(column) < LARGEST]
    if not len(values):
        return 0.0, 1.0, 0.0, 0.0
    low, high = np.quantile(values, [EDGE, 1 - EDGE])
    if high > low:
        values = values[abs(values - (low + high) / 2) <= WILD * (high - low)]
    low, high = values.min(), values.max()
    if high - low <= 1e-12 * max(abs(low), 1e-30):  # a constant is scaled by its size
        return low, abs(low) if abs(low) > 1e-30 else 1.0, low, high
    return values.mean(), values.std(), low, high


def fit_sensors(sample: Sample, spec: ChannelsSpec, channels: Float64) -> Sensors:
    """`channels` are those of the usable rows. A sensor is stuck, or missing, after several times the longest
    such spell in the history. A total or a clock has no range.
    """
    centre, scale, low, high = moments(sample.readings(sample.normal))
    still, absent = np.full((2, len(centre)), NEVER, np.uint16)
    for at, (sensor, column) in enumerate(zip(spec.sensors, channels.T, strict=False)):
        if sensor.kind in ("total", "clock"):
            low[at], high[at] = -LARGEST, LARGEST
        if sensor.kind != "clock" and not sample.records:
            missing = np.isnan(column)
            flat = (column[1:] == column[:-1]) | missing[1:]
            still[at] = NEVER if flat.mean() > _OFTEN_FLAT else _limit(flat, _LEAST_STILL)
            absent[at] = _limit(missing, _LEAST_ABSENT)
    return Sensors(centre, scale, low, high, still, absent)


def _limit(marked: Bool, least: int) -> int:
    longest = np.diff(np.flatnonzero(~marked), prepend=-1, append=len(marked)).max() - 1
    return int(np.clip(_MARGIN * longest, least, NEVER))
