"""What the scorer found in a chunk of rows, in terms of the user's sensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.windows import Windows
from stream_detector.model.blame import blame
from stream_detector.model.causes import Cause
from stream_detector.model.model import Model
from stream_detector.model.score.decision import Decided
from stream_detector.model.score.features import NOW, ScaledRows
from stream_detector.model.score.reference import NONE


class Explanation(NamedTuple):
    """Why one row scored as it did. Each array is (sensors,)."""

    blame: Float64
    actual: Float64
    expected: Float64
    learnt: float  # the score without a backstop
    cause: Cause | None


@dataclass(frozen=True)
class Scored:
    """A "line" is a place among the rows that got a score, which `windows.scored` lists."""

    model: Model
    rows: Table  # the chunk
    values: Float64  # the readings that the rows' `line` points into
    windows: Windows
    unknown: Bool  # (rows, totals) the total's rise cannot be told
    scaled: ScaledRows
    decided: Decided

    @property
    def missing(self) -> Int64:
        """(sensors,) how many values were missing. A total that was read is not, even if its rise cannot be told."""
        missing = self.windows.missing[: self.values.shape[1]].copy()
        if self.unknown.size:
            missing[self.model.channels.totals] -= self.unknown.sum(axis=0)
        return missing

    def score_of_each(self) -> Float32:
        """(rows,) NaN for a row without one."""
        if len(self.decided.score) == len(self.rows):
            return self.decided.score
        score = np.full(len(self.rows), np.nan, np.float32)
        score[self.windows.scored] = self.decided.score
        return score

    def explain(self, line: int) -> Explanation:
        model, lines = self.model, slice(line, line + 1)
        parts = blame(model.decision, model.channels, self.scaled, self.decided, line)
        learnt, cause = model.decision.learnt(self.decided, line), None
        if causes := model.causes:
            cause = causes.likely(
                model.decision.features.block(self.decided.signals[lines], causes.spec.signal)
            )
        return Explanation(parts, self.actual(lines)[0], self.expected(lines)[0], learnt, cause)

    def strangers(self) -> dict[int, int]:
        """Each row of the chunk at which a new stream settled far outside the fleet, and on which sensor."""
        found, channels = self.decided.departures, self.model.channels
        if not found or not len(lines := np.flatnonzero(found.stranger != NONE)):
            return {}
        sensors = channels.sensor[channels.watched[found.stranger[lines]]]
        return dict(zip(self.windows.scored[lines].tolist(), sensors.tolist(), strict=True))

    def actual(self, lines: slice) -> Float64:
        """(lines, sensors) in the user's units, as they were scored: a missing value is the last one, and a total
        is its rise in one usual interval.
        """
        return self.model.channels.readings(self.windows.table[self.windows.ends[lines]])

    def expected(self, lines: slice) -> Float64:
        """(lines, sensors) as `actual`. Only alerts and reports ask for it."""
        features, values = self.model.decision.features, self.scaled.values[lines]
        expected = features.expectation(values, features.block(self.decided.signals, NOW)[lines])
        table = self.windows.table[self.windows.ends[lines]]
        watched = self.model.channels.watched
        table[:, watched] = expected + (table[:, watched] - values)  # with what the contexts explain
        return self.model.channels.readings(table).clip(*self.model.possible)
