"""The verdict on a run of alerts: each figure with its interval, and whether they beat chance.

`train` gives it for held-out history and `evaluate` for later rows. It needs only NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Int64
from stream_detector.errors import counted
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.base import TICKS
from stream_detector_training.measures.fleet import Fleet
from stream_detector_training.measures.intervals import (
    Interval,
    count_interval,
    ranking_intervals,
    share_interval,
)
from stream_detector_training.measures.periods import Periods, compare_periods
from stream_detector_training.measures.ranking import Curve, precision_recall
from stream_detector_training.measures.severities import Record
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import Chance, Outcome, by_chance, judge
from stream_detector_training.measures.wording import number, percent

SIGNIFICANT: Final = 0.05
FEW_EVENTS: Final = 10


class Figure(NamedTuple):
    """NaN stands for what cannot be told."""

    value: float
    interval: Interval = Interval(nan, nan)
    chance: float = nan


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    figures: dict[str, Figure]  # without events, only those that need none
    chance: Chance
    periods: Periods | None  # None where the rows share no clock
    labelled: bool
    days: float  # summed over streams; NaN without dates
    severities: list[Record]
    fleet: Fleet | None  # None without dates, and for records

    @property
    def events(self) -> int:
        return len(self.outcome.warned)

    @property
    def beats_chance(self) -> bool:
        return self.chance.p_value <= SIGNIFICANT

    def against_chance(self, caught: str, extent: str) -> str:
        """A sentence without its capital. `caught` is "warned of" or "detected"; `extent` is "time" or "records"."""
        luck = (
            f"alerting at random for {percent(self.outcome.alerting_share)} of the {extent} would have {caught} "
            f"{number(round(self.chance.warned, 1))} (p = {self.chance.p_value:.2g})."
        )
        if self.beats_chance:
            return f"better than chance: {luck}"
        said = f"no better than chance: {luck if len(self.outcome.start) else 'it never alerted.'}"
        if self.figures["roc_auc"].interval.low > 0.5:
            said += " The score itself does beat chance, so try another threshold with the calibrate command."
        return said

    @property
    def _alarms(self) -> tuple[str, str]:
        """The alerts that count against a budget: the start of their figures' keys, and their name."""
        return ("false_alarms", "false alarm") if self.labelled else ("alerts", "alert")

    def for_people(self) -> list[str]:
        """The rate of false alarms as people will meet it, if it can be told."""
        if not self.fleet:
            return []
        key, noun = self._alarms
        rate, (_, most), _ = self.figures[f"{key}_per_day"]
        if not rate:
            return [f"With no {noun} in so many rows, expect at most {self.fleet.in_words(most, noun)}."]
        return [f"People would get {self.fleet.in_words(rate, noun)}."]

    def by_severity(self, kind: TimeKind, *, ahead: bool) -> list[str]:
        return [record.in_words(kind, labelled=self.labelled, ahead=ahead) for record in self.severities]

    def cautions(self, caught: str) -> list[str]:
        """Why the figures may not hold on other rows."""
        few = f"With only {counted(self.events, 'event')}, trust the intervals more than the figures."
        return [few] * (0 < self.events < FEW_EVENTS) + [
            f"The periods disagree by more than chance: in the early, middle and late rows it {what}. "
            "The months ahead may differ as much."
            for what in self._disagreements(caught)
        ]

    def _disagreements(self, caught: str) -> list[str]:
        if not self.periods:
            return []
        events, warned, false, p_warned, p_false = self.periods
        shares = [f"{count:,} of {total:,}" for count, total in zip(warned, events, strict=True)]
        alarms = "false alarms" if self.labelled else "alerts"
        tests = (
            (p_warned, "{} {}, {} and {} events".format(caught, *shares)),
            (p_false, "raised {:,}, {:,} and {:,} {}".format(*false, alarms)),
        )
        return [what for p_value, what in tests if p_value <= SIGNIFICANT / len(tests)]

    def as_json(self) -> dict[str, Any]:
        """Durations are in seconds, or in steps of a counter, or in rows."""
        outcome, figures = self.outcome, self.figures.items()
        counts: dict[str, Any] = {
            "stream_days": self.days,
            "alerts": len(outcome.start),
            "periods_disagree": bool(self._disagreements("")) if self.periods else None,
            "severities": {
                record.level.severity: record.as_json() if self.labelled else {"alerts": record.alerts}
                for record in self.severities
            },
            "fleet": None,
        }
        if self.fleet:
            key = self._alarms[0]
            weekly = 7 * self.fleet.running * self.figures[f"{key}_per_day"].value
            counts["fleet"] = {"machines": self.fleet.machines, f"{key}_per_week": weekly}
        if self.labelled:
            counts |= {
                "events": self.events,
                "warned": int(outcome.warned.sum()),
                "missed": int((~outcome.warned).sum()),
                "false_alarms": int(outcome.false.sum()),
                "median_lead": float(np.median(outcome.lead)) / TICKS if len(outcome.lead) else None,
                "better_than_chance": self.beats_chance if self.events else None,
                "p_value": self.chance.p_value if self.events else nan,
                "few_events": self.events < FEW_EVENTS,
            }
        return counts | {name: figure.value for name, figure in figures} | {
            "intervals": {name: f.interval for name, f in figures if not isnan(f.interval.low)},
            "chance": {name: f.chance for name, f in figures if not isnan(f.chance)},
        }  # fmt: skip


def reach_verdict(
    timeline: Timeline, alerting: Bool, score: Float32, threshold: float, *,
    labelled: bool, days: float, calendar: Int64 | None,
    severities: Sequence[Record] = (), fleet: Fleet | None = None,
) -> Verdict:  # fmt: skip
    """`alerting` and `score` (NaN for none) are (n,). `days` is 0 without dates.

    `calendar` (n,) holds the rows' times where all streams share a clock, so that periods can be compared.
    """
    outcome, above = judge(timeline, alerting), score[timeline.judged] > np.float32(threshold)
    chance, events, rows = by_chance(timeline, outcome), len(timeline.events), max(len(above), 1)
    above_share = float(above.sum() / rows)
    figures = {"alerting_share": Figure(outcome.alerting_share), "above_share": Figure(above_share)}
    for key, exposure in (("per_day", days or nan), ("per_1000_rows", len(above) / 1000 or nan)):
        figures[f"alerts_{key}"] = _rate(len(outcome.start), exposure)
        if labelled:
            by_luck = chance.false_alarms if events else nan
            figures[f"false_alarms_{key}"] = _rate(int(outcome.false.sum()), exposure, by_luck)
    if events:
        positive, warned = timeline.positive[timeline.judged], int(outcome.warned.sum())
        curve, base_rate = Curve.of(score[timeline.judged], positive), float(positive.sum() / rows)
        spread = ranking_intervals(timeline, score, float(np.float32(threshold)))
        precision, recall = precision_recall(above, positive)
        figures |= {
            "warned_share": Figure(warned / events, share_interval(warned, events), chance.warned / events),
            "precision": Figure(precision, spread.precision, base_rate),
            "recall": Figure(recall, spread.recall, above_share),
            "average_precision": Figure(curve.average_precision, spread.average_precision, base_rate),
            "roc_auc": Figure(curve.roc_auc, spread.roc_auc, 0.5),
        }
    periods = compare_periods(timeline, outcome, calendar) if calendar is not None and len(above) else None
    return Verdict(outcome, figures, chance, periods, labelled, days or nan, list(severities), fleet)


def shared_clock(timeline: Timeline, time: Int64, dated: bool) -> Int64 | None:
    """`time` if it orders all rows: dates do, and so does the counter of a single stream."""
    return time if dated or timeline.begins.sum() == 1 else None


def _rate(count: int, exposure: float, chance: float = nan) -> Figure:
    low, high = count_interval(count)
    return Figure(count / exposure, Interval(low / exposure, high / exposure), chance / exposure)
