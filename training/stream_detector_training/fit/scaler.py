"""Each sensor's centre and scale, and what would count as a fault of the sensor itself."""

from dataclasses import replace

import numpy as np

from stream_detector.arrays import Bool, Float64
from stream_detector.model.file.sensors import NEVER, Sensors
from stream_detector_training.data.sample import Sample

_ROWS = 50_000
_WILD = 20  # times the range of the middle 96% of a sensor's values
_LARGEST = 1e30
_OFTEN_FLAT = 0.5
_LEAST_STILL, _LEAST_ABSENT, _MARGIN = 20, 10, 4


def fit_scaler(sample: Sample) -> Sensors:
    """From normal rows, without their wild values. No sensor is ever faulty until `with_fault_limits`."""
    columns = np.ascontiguousarray(sample.readings(sample.normal, _ROWS).T)
    centre, scale, low, high = np.array([_moments(column) for column in columns]).T.copy()
    never = np.full(len(columns), NEVER, np.uint16)
    return Sensors(centre, scale, low, high, never, never)


def _moments(column: Float64) -> tuple[float, float, float, float]:
    values = column[abs(column) < _LARGEST]
    if not len(values):
        return 0.0, 1.0, 0.0, 0.0
    low, high = np.quantile(values, [0.02, 0.98])
    if high > low:
        values = values[abs(values - (low + high) / 2) <= _WILD * (high - low)]
    low, high = values.min(), values.max()
    if high - low <= 1e-12 * max(abs(low), 1e-30):  # a constant is scaled by its size
        return low, abs(low) if abs(low) > 1e-30 else 1.0, low, high
    return values.mean(), values.std(), low, high


def with_fault_limits(sensors: Sensors, sample: Sample) -> Sensors:
    """A sensor is stuck, or missing, after several times the longest such spell in the history."""
    if sample.records:
        return sensors
    still, absent = [], []
    for column in sample.readings(sample.usable).T:
        missing = np.isnan(column)
        flat = (column[1:] == column[:-1]) | missing[1:]
        still.append(NEVER if flat.mean() > _OFTEN_FLAT else _limit(flat, _LEAST_STILL))
        absent.append(_limit(missing, _LEAST_ABSENT))
    return replace(sensors, still_limit=np.array(still, np.uint16), absent_limit=np.array(absent, np.uint16))


def _limit(marked: Bool, least: int) -> int:
    longest = np.diff(np.flatnonzero(~marked), prepend=-1, append=len(marked)).max() - 1
    return int(np.clip(_MARGIN * longest, least, NEVER))
