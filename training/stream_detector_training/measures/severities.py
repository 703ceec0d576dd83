"""How the alerts of each severity fared: how often they were right, how early, and whether `event_in` held."""

from collections.abc import Callable
from math import nan
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float64, Int64
from stream_detector.errors import counted
from stream_detector.model.file.schema import TimeKind
from stream_detector.model.model import Level, Policy, TimeLeft
from stream_detector.settings.base import TICKS
from stream_detector_training.measures.timeline import NO_EVENT, Timeline
from stream_detector_training.measures.warned import judge
from stream_detector_training.measures.wording import duration, percent


class Record(NamedTuple):
    """Of one level's alerts. One that is neither right nor false came too late."""

    level: Level
    alerts: int
    false: int
    rows: Int64  # (right alerts,) at which each was sent
    events: Int64  # (right alerts,) that each is right about
    waits: Int64  # (right alerts,) ticks from each to its event
    told: list[TimeLeft | None]  # the `event_in` of each

    @property
    def precision(self) -> float:
        return len(self.waits) / (len(self.waits) + self.false or nan)

    @property
    def ranges(self) -> Float64:
        """(right alerts that had an `event_in`, 3) its low end, the wait and its high end, in ticks."""
        pairs = zip(self.told, self.waits.tolist(), strict=True)
        return np.array([(t.low * TICKS, wait, t.high * TICKS) for t, wait in pairs if t], float).reshape(
            -1, 3
        )

    @property
    def within(self) -> float:
        low, wait, high = self.ranges.T
        return float(((low <= wait) & (wait <= high)).sum() / (len(wait) or nan))

    @property
    def width(self) -> float:
        low, _, high = self.ranges.T
        return float((high - low).sum() / (len(low) or nan))

    def as_json(self) -> dict[str, Any]:
        return {
            "threshold": self.level.threshold,
            "alerts": self.alerts,
            "right": len(self.waits),
            "false_alarms": self.false,
            "precision": self.precision,
            "median_lead": float(np.median(self.waits)) / TICKS if len(self.waits) else None,
            "within_event_in": self.within,
            "event_in_width": self.width / TICKS,
        }

    def in_words(self, kind: TimeKind, *, labelled: bool, ahead: bool) -> str:
        """`ahead` says that there is a horizon."""
        said = f"With the severity {self.level.severity}: {counted(self.alerts, 'alert')}"
        if labelled and self.alerts:
            said += f", {len(self.waits):,} right and {self.false:,} false"
        if ahead and len(self.waits):
            said += f", typically {duration(float(np.median(self.waits)), kind)} ahead"
        if len(self.ranges):
            said += f"; the range of the time left held for {percent(self.within)}"
            said += f", and was {duration(self.width, kind)} wide"
        return f"{said}."


def records_of(
    timeline: Timeline,
    policy: Policy,
    alerting: Bool,
    turns_critical: Bool,
    told: Callable[[Level, int], TimeLeft | None],
) -> list[Record]:
    """One for each level. `turns_critical` (n,) marks the rows at which a critical alert was sent.

    `told` gives the `event_in` of the alert at a row.
    """
    rows = np.arange(len(alerting))
    last_turn = np.maximum.accumulate(np.where(turns_critical, rows, -1))
    before_episode = np.maximum.accumulate(np.where(alerting, np.where(timeline.firsts, rows - 1, -1), rows))
    critical, records = alerting & (last_turn > before_episode), []
    for level, on in zip(policy.levels, (alerting, critical), strict=False):
        outcome = judge(timeline, on)
        own = critical[outcome.start] == (level.severity == "critical")  # an episode may begin as critical
        right = own & (outcome.earned != NO_EVENT)
        sent = outcome.start[right]
        waits, ranges = (
            timeline.wait(sent, outcome.earned[right]),
            [told(level, row) for row in sent.tolist()],
        )
        records.append(
            Record(
                level,
                int(own.sum()),
                int(outcome.false[own].sum()),
                sent,
                outcome.earned[right],
                waits,
                ranges,
            )
        )
    return records
