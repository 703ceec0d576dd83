"""Notices a stream that sends rows and yet is not watched: they get no score, or lack many of the sensors."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float64
from stream_detector.engine.rows import UPLOADED, WATCHED_AGAIN, Table
from stream_detector.engine.status import Problem, Status
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.cells.comparisons import FAILS
from stream_detector.model.file.sensors import NEVER
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.model import Model

_UNUSABLE_ROWS: Final = 20  # in a row, to raise the alert; twice the least that makes one sensor's fault
_STRAY_ROWS: Final = 100  # the same for late, repeated and foreign rows, which a sound feed has in bursts
_ROWS_AT_ONE_TIME: Final = 2000  # and for readings of each sensor, which may be many to a timestamp

COVERAGE = np.dtype(
    [
        ("time", "i8"),  # of the last row that was scored or counted
        ("alerts", "i8"),  # how many problems there have been
        ("same_time", "i8"),  # merged readings in a row with that time
        ("unscored", "u2"),  # since the last score, in units of which _STRAY_ROWS make a problem
        ("partial", "u2"),  # rows while some sensors have never come
        ("problem", "u1"),  # the open one
        ("complete", "?"),  # every sensor has come at some time
    ],
    align=True,
)


class Coverage:
    def __init__(self, model: Model) -> None:
        self._interval, self._absent_limit = model.manifest.timing.interval, model.sensors.absent_limit
        self.layout = {"coverage": COVERAGE, "heard": np.dtype((np.bool_, (len(model.schema.sensors),)))}

    def check(self, rows: Table, values: Float64, streams: Streams, several_topics: bool) -> None:
        """Set `problem` on the admitted rows at which one begins, and WATCHED_AGAIN on those at which it ends.

        A few sensors that never come are broken. Many, or any if there are `several_topics`, were sent elsewhere.
        """
        sensors = len(self._absent_limit)
        many = 1 if several_topics or sensors == 2 else max(2, -(-sensors // 4))
        _check(rows, values, streams["coverage"], streams["heard"], self._absent_limit, many, self._interval)


def forget_problems(streams: Streams, slots: list[int] | slice) -> None:
    """After their episodes were closed, so that a problem which lasts fires anew."""
    for field in ("problem", "unscored", "partial", "same_time"):
        streams["coverage"][field][slots] = 0


@inlined
def _begin(row: Any, coverage: Any, problem: int) -> None:
    if not coverage.problem:
        row.problem = coverage.problem = problem
        coverage.alerts += 1


@inlined
def _end(row: Any, coverage: Any) -> None:
    row.notes |= WATCHED_AGAIN
    coverage.problem = coverage.unscored = 0


@inlined
def _hear(
    row: Any, values: Float64, coverage: Any, heard: Bool, absent_limit: NDArray[np.uint16], many: int
) -> None:
    unheard, soonest, any_heard = 0, NEVER, False
    for sensor in range(len(heard)):
        heard[sensor] |= values[sensor] == values[sensor]
        any_heard |= heard[sensor]
        if not heard[sensor] and absent_limit[sensor] < NEVER:
            unheard, soonest = unheard + 1, min(soonest, absent_limit[sensor])
    coverage.complete = unheard == 0
    if coverage.complete and coverage.problem == Problem.MISSING_SENSORS.value:
        _end(row, coverage)
    elif any_heard and not row.match & FAILS:
        coverage.partial = min(coverage.partial + 1, NEVER)
        if unheard >= many and coverage.partial >= soonest:  # no later than a sensor_fault would come
            _begin(row, coverage, Problem.MISSING_SENSORS.value)


@inlined
def _weigh(row: Any, coverage: Any, sensors: int, interval: int) -> tuple[int, int]:
    """How much a row without a score adds to `unscored`, and the problem that it would show."""
    status, unusable = row.status, _STRAY_ROWS // _UNUSABLE_ROWS
    if status == Status.NO_TIME.value:
        return unusable, Problem.NO_TIME.value
    if status == Status.LATE.value:
        return 0 if row.notes & UPLOADED else 1, Problem.LATE.value
    if status == Status.DUPLICATE.value:
        return 1, Problem.TIME_STANDS_STILL.value
    if status == Status.MERGED.value:
        coverage.same_time = coverage.same_time + 1 if row.time == coverage.time else 0
        coverage.time = row.time
        return _STRAY_ROWS * (
            coverage.same_time >= _ROWS_AT_ONE_TIME * sensors
        ), Problem.TIME_STANDS_STILL.value
    if status == Status.HELD.value or abs(row.time - coverage.time) < interval // 2:
        return 0, 0  # messages about other things may come by the hundred, so they count once an interval
    coverage.time = row.time
    if status == Status.SKIPPED.value:
        return unusable, Problem.NO_WHERE_COLUMN.value
    return unusable if status == Status.NO_VALUES.value else 1, Problem.NO_VALUES.value


@compiled
def _check(
    rows: Table, values: Float64, coverages: Table, heard: Bool, absent_limit: NDArray[np.uint16], many: int,
    interval: int,
) -> None:  # fmt: skip
    for row in rows:
        if row.slot == NO_SLOT:
            continue
        coverage, status = coverages[row.slot], row.status
        admitted = status in (Status.SCORED.value, Status.SKIPPED.value, Status.NO_VALUES.value)
        if admitted and not coverage.complete:
            _hear(row, values[row.line], coverage, heard[row.slot], absent_limit, many)
        if coverage.problem == Problem.MISSING_SENSORS.value:
            continue
        if status == Status.SCORED.value or (status == Status.SKIPPED.value and row.match & FAILS):
            coverage.time, coverage.unscored, coverage.same_time = row.time, 0, 0
            if coverage.problem:
                _end(row, coverage)
        elif not coverage.problem:
            weight, problem = _weigh(row, coverage, len(absent_limit), interval)
            coverage.unscored += weight
            if weight and coverage.unscored >= _STRAY_ROWS:
                _begin(row, coverage, problem)
                if not admitted:  # its own time may be missing or repeated, and the alert's id must be new
                    row.repeat = coverage.time + coverage.alerts
