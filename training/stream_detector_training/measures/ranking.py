"""How well a score ranks positive rows above the others, row by row and with no point adjustment."""

from typing import NamedTuple, Self

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64


class Curve(NamedTuple):
    """Counts of the rows at or above each threshold, from the highest threshold down.

    A measure that needs a kind of row of which there is none is NaN.
    """

    threshold: Float64  # (k,) the distinct scores; -inf for rows without one
    true: Float64  # (k,)
    false: Float64  # (k,)

    @classmethod
    def of(cls, score: Float32 | Float64, positive: Bool) -> Self:
        """A row without a score (NaN) counts as the lowest."""
        filled = lowest_for_none(score)
        threshold, counts = np.unique(filled, return_counts=True)
        true = np.bincount(threshold.searchsorted(filled[positive]), minlength=len(threshold))
        return cls(threshold[::-1], true[::-1].cumsum(dtype=float), (counts - true)[::-1].cumsum(dtype=float))

    @property
    def precision(self) -> Float64:
        return _ratio(self.true, self.true + self.false)

    @property
    def recall(self) -> Float64:
        return _ratio(self.true, self.true[-1:])

    @property
    def average_precision(self) -> float:
        """The mean, over positive rows, of the precision at their score. Chance gives the share of positives."""
        gained = np.diff(self.recall, prepend=0) * np.nan_to_num(self.precision)
        return float(gained.sum()) if len(gained) else np.nan

    @property
    def roc_auc(self) -> float:
        """How often a positive row outscores another row, with ties as half. Chance gives 0.5."""
        rate = _ratio(self.false, self.false[-1:])
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, rate))) if len(rate) else np.nan


def average_precision(score: Float32 | Float64, positive: Bool) -> float:
    return Curve.of(score, positive).average_precision


def roc_auc(score: Float32 | Float64, positive: Bool) -> float:
    return Curve.of(score, positive).roc_auc


def precision_recall(above: Bool, positive: Bool) -> tuple[float, float]:
    true = np.float64((above & positive).sum())
    precision, recall = _ratio(true, np.array([above.sum(), positive.sum()], np.float64)).tolist()
    return precision, recall


def lowest_for_none(score: Float32 | Float64) -> Float64:
    return np.where(np.isnan(score), -np.inf, score).astype(np.float64)


def _ratio(part: Float64 | np.float64, whole: Float64) -> Float64:
    with np.errstate(invalid="ignore"):
        return part / whole
