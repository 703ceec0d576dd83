"""The out-of-sample scores that a model keeps, so that its threshold can be set again without its history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stream_detector.arrays import Bool, Float32, UInt8
from stream_detector.engine.alerting.policy import EPISODE, ESCALATES, FIRES_CRITICAL, apply_policy
from stream_detector.engine.rows import ROW, Table
from stream_detector.engine.status import Status
from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.times import DAY
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.model import Manifest, Model, Policy
from stream_detector.settings.models.training import DEFAULT_BUDGET, parse_budget
from stream_detector_training.measures.fleet import Fleet
from stream_detector_training.measures.severities import Record, records_of
from stream_detector_training.measures.timeline import Timeline, timeline_of
from stream_detector_training.measures.warned import Outcome, judge
from stream_detector_training.validate.packing import pack_columns, unpack_columns

RIVALS = {"lstm": "LSTM error alone", "pca": "PCA error alone"}

LEARNT = "learnt"
"""Beside the rivals: a risk without its backstop."""

_FIELDS = ("time", "slot", "status", "flags", "label")


def capped(score: Float32, normal: Bool, reviewed: Bool) -> Float32:
    """Let reviewed rows score no higher than the highest of the other normal rows.

    Left as they are, a fault or a change of the plant would raise the threshold. Left out, they would lower it at
    every retraining, since they are the very rows on which the budget was spent.
    """
    if not reviewed.any() or not len(usual := score[normal & ~reviewed & ~np.isnan(score)]):
        return score
    top = np.quantile(usual, 1 - parse_budget(DEFAULT_BUDGET).amount, method="higher")
    return np.where(reviewed, np.minimum(score, top), score)


@dataclass(frozen=True)
class HeldOut:
    manifest: Manifest
    rows: Table  # (n,) ROW, with _FIELDS filled in
    score: Float32  # (n,) NaN for none
    others: dict[str, Float32]  # LEARNT, and the RIVALS that the verdict compares with
    held: Bool  # (n,) the rows that were held out. The others, and their events, count nowhere
    reviewed: Bool  # (n,) the normal ones among them that retraining doubted, or that were marked false

    @classmethod
    def of(cls, model: Model) -> Self:
        try:
            columns = unpack_columns(model.arrays)
            shape = (columns["score"].size,)
            rows = np.zeros(shape, ROW)
            for name in _FIELDS:
                rows[name] = stored(columns, name, shape, ROW[name])
            scores = {
                name: stored(columns, name, shape) for name in ("score", LEARNT, *RIVALS) if name in columns
            }
            held = stored(columns, "held", shape, np.bool_)
            reviewed = stored({"reviewed": np.zeros_like(held), **columns}, "reviewed", shape, np.bool_)
        except KeyError, ValueError:
            raise UserError(
                "The model holds no held-out scores to set a threshold from; train it again."
            ) from None
        for score in scores.values():
            score[score < 0] = np.nan
        score = scores.pop("score")
        return cls(model.manifest, rows, np.fmax(score, scores.get(LEARNT, score)), scores, held, reviewed)

    def to_arrays(self) -> Arrays:
        """A risk's score is stored only where the backstop raised it."""
        score = np.where(self.score == self.others.get(LEARNT, np.nan), np.float32(np.nan), self.score)
        scores = {name: np.nan_to_num(s, nan=-1) for name, s in {"score": score, **self.others}.items()}
        columns = {name: self.rows[name] for name in _FIELDS} | {"held": self.held, "reviewed": self.reviewed}
        return pack_columns(columns, scores, self.timeline.normal)

    @cached_property
    def for_threshold(self) -> Self:
        """With the reviewed rows capped. A verdict must not use these scores, which know what came later."""
        if not self.reviewed.any():
            return self
        normal = self.timeline.normal
        others = {name: capped(score, normal, self.reviewed) for name, score in self.others.items()}
        return replace(self, score=capped(self.score, normal, self.reviewed), others=others)

    @property
    def rivals(self) -> dict[str, Float32]:
        return {name: score for name, score in self.others.items() if name in RIVALS}

    @property
    def learnt(self) -> Float32:
        return self.others.get(LEARNT, self.score)

    @property
    def records(self) -> bool:
        return self.manifest.inputs.columns.records

    @cached_property
    def timeline(self) -> Timeline:
        return timeline_of(self.rows, self.manifest.horizon, self.records).within(self.held)

    @cached_property
    def days(self) -> float:
        """Of running time, summed over streams; for records, from the first to the last. 0 without dates."""
        if self.manifest.inputs.time_kind != "date":
            return 0.0
        if not self.records:
            return self.timeline.duration(self.manifest.timing.gap) / DAY
        times = self.rows["time"][self.held & (self.rows["time"] != NO_TIME)]
        share = len(self.rows) / max(self._rows_read, len(self.rows))
        return float(np.ptp(times)) / DAY * share if len(times) else 0.0

    @cached_property
    def fleet(self) -> Fleet | None:
        """As training found it in the whole history, of which these rows may be a sample. Format 1 did not."""
        match self.manifest.training.get("fleet"):
            case {"machines": int(machines), "running": float(running)} if running > 0:
                return Fleet(machines, running)
        return (
            Fleet.of_late(self.timeline, self.manifest.timing.gap) if self.days and not self.records else None
        )

    @property
    def _rows_read(self) -> int:
        count = self.manifest.training.get("rows")
        return count if isinstance(count, int) else 0

    def normal(self, score: Float32) -> Float32:
        return score[self.timeline.normal & ~np.isnan(score)]

    def alerting(self, policy: Policy, score: Float32) -> Bool:
        return self._apply(policy, score)[0]

    def records_of(self, policy: Policy) -> list[Record]:
        alerting, change = self._apply(policy, self.score)
        turns_critical, learnt = np.isin(change, (FIRES_CRITICAL, ESCALATES)), self.learnt
        return records_of(
            self.timeline,
            policy,
            alerting,
            turns_critical,
            lambda level, row: policy.time_left(level, learnt[row]),
        )

    def _apply(self, policy: Policy, score: Float32) -> tuple[Bool, UInt8]:
        rows = self.rows.copy()
        rows["slot"] = 0 if self.records else (np.diff(rows["slot"], prepend=-1) != 0).cumsum()
        rows["status"][~self.held] = Status.SKIPPED  # which ends an episode
        score = np.where(self.held, score, np.float32(np.nan))
        return apply_policy(policy, rows, score, np.zeros(rows["slot"].max(initial=0) + 1, EPISODE))

    def outcome(self, policy: Policy, score: Float32) -> Outcome:
        return judge(self.timeline, self.alerting(policy, score))
