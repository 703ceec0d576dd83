"""The verdict on a run of alerts: each figure with its interval, and whether they beat chance.

`train` gives it for held-out history and `evaluate` for later rows. It needs only NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, isnan, lgamma, log, nan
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
            f"{number(round(self.chance.warned, 1))} on average (p = {self.chance.p_value:.2g})."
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
        outcome = self.outcome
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
        return counts | _figures_as_json(self.figures)


def pooled_as_json(parts: Sequence[tuple[Verdict, int]]) -> dict[str, Any]:
    """As `Verdict.as_json`, with the figures that add up. The verdicts are on separate rows, and have their counts."""
    verdicts, rows = zip(*parts, strict=True)
    outcomes, days = [verdict.outcome for verdict in verdicts], sum(verdict.days for verdict in verdicts)
    alerts, false = sum(len(o.start) for o in outcomes), sum(int(o.false.sum()) for o in outcomes)
    events, warned = sum(len(o.warned) for o in outcomes), sum(int(o.warned.sum()) for o in outcomes)
    labelled = any(verdict.labelled for verdict in verdicts)
    counts: dict[str, Any] = {"stream_days": days, "alerts": alerts}
    figures = {
        "alerting_share": Figure(float(np.average([o.alerting_share for o in outcomes], weights=rows)))
    }
    figures |= _rates("alerts", alerts, days, sum(rows))
    if labelled:
        counts |= {"events": events, "warned": warned, "missed": events - warned, "false_alarms": false}
        figures |= _rates("false_alarms", false, days, sum(rows))
    if events:
        p_value = _combined([verdict.chance.p_value for verdict in verdicts if verdict.events])
        counts |= {"better_than_chance": p_value <= SIGNIFICANT, "p_value": p_value}
        figures["warned_share"] = Figure(warned / events, share_interval(warned, events))
    return counts | _figures_as_json(figures)


def _combined(p_values: Sequence[float]) -> float:
    """Fisher's method. With x = -sum(ln p), it is the sum of exp(-x) x^k / k! for each k below their count.

    >>> round(_combined([0.1]), 3), round(_combined([0.1] * 3), 3), _combined([1, 1])
    (0.1, 0.032, 1.0)
    """
    x = -sum(map(log, p_values))
    return sum(exp(k * log(x) - x - lgamma(k + 1)) for k in range(len(p_values))) if x else 1.0


def _figures_as_json(figures: dict[str, Figure]) -> dict[str, Any]:
    return {name: figure.value for name, figure in figures.items()} | {
        "intervals": {name: f.interval for name, f in figures.items() if not isnan(f.interval.low)},
        "chance": {name: f.chance for name, f in figures.items() if not isnan(f.chance)},
    }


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
    figures |= _rates("alerts", len(outcome.start), days, len(above))
    if labelled:
        by_luck = chance.false_alarms if events else nan
        figures |= _rates("false_alarms", int(outcome.false.sum()), days, len(above), by_luck)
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


def _rates(name: str, count: int, days: float, rows: int, chance: float = nan) -> dict[str, Figure]:
    low, high = count_interval(count)
    return {
        f"{name}_{key}": Figure(
            count / exposure, Interval(low / exposure, high / exposure), chance / exposure
        )
        for key, exposure in (("per_day", days or nan), ("per_1000_rows", rows / 1000 or nan))
    }
