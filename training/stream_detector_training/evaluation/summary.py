"""The figures of a backtest, each with its interval and what chance would give."""

from dataclasses import dataclass
from math import nan
from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.inputs.cells.times import DAY, shown_time
from stream_detector.settings.base import TICKS
from stream_detector_training.evaluation.backtest import Backtest
from stream_detector_training.measures.intervals import (
    Interval,
    count_interval,
    ranking_intervals,
    share_interval,
)
from stream_detector_training.measures.ranking import Curve, precision_recall
from stream_detector_training.measures.warned import Outcome, by_chance, judge

SIGNIFICANT: Final = 0.05


class Figure(NamedTuple):
    """NaN stands for what cannot be told."""

    value: float
    interval: Interval = Interval(nan, nan)
    chance: float = nan


class Event(NamedTuple):
    row: int  # of the timeline
    stream: str | None
    time: str | int | float | None
    lead: int | None  # ticks; None if it was missed
    alert_row: int | None


@dataclass(frozen=True)
class Summary:
    """Without events, `figures` holds only those that need none."""

    test: Backtest
    outcome: Outcome
    figures: dict[str, Figure]
    curves: dict[str, Curve]  # of the score, and of each error that the model has
    p_value: float
    days: float  # summed over streams; NaN without dates

    @property
    def beats_chance(self) -> bool:
        return self.p_value <= SIGNIFICANT

    @property
    def streams(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.test.rows["stream"])))

    @property
    def exposure(self) -> tuple[float, str]:
        """What a count of alerts is divided by, and the key of that rate."""
        if self.days > 0:
            return self.days, "per_day"
        return max(int(self.test.timeline.judged.sum()), 1) / 1000, "per_1000_rows"

    def events(self, limit: int | None = None) -> list[Event]:
        test, outcome = self.test, self.outcome
        warnings = zip(outcome.lead.tolist(), outcome.start[outcome.warned_by].tolist(), strict=True)
        found = dict(zip(np.flatnonzero(outcome.warned).tolist(), warnings, strict=True))
        names, kind = [*test.names, None], test.model.schema.time_kind
        return [
            Event(
                row,
                names[test.rows["stream"][row]],
                shown_time(int(test.rows["time"][row]), kind),
                *found.get(i, (None, None)),
            )
            for i, row in enumerate(test.timeline.events[:limit].tolist())
        ]

    def as_json(self) -> dict[str, Any]:
        """Durations are in seconds, or in steps of a counter, or in rows."""
        test, outcome, figures = self.test, self.outcome, self.figures.items()
        counts = {
            "model": test.model.id,
            "threshold": test.model.manifest.policy.threshold,
            "horizon": test.horizon and test.horizon / TICKS,
            "rows_read": test.rows_read,
            "rows_judged": int(test.timeline.judged.sum()),
            "rows_left_out": test.left_out,
            "streams": self.streams,
            "stream_days": self.days,
            "alerts": len(outcome.start),
            "sensor_faults": test.sensor_faults,
        }
        if test.labelled:
            counts |= {
                "events": len(outcome.warned),
                "warned": int(outcome.warned.sum()),
                "missed": int((~outcome.warned).sum()),
                "false_alarms": int(outcome.false.sum()),
                "median_lead": float(np.median(outcome.lead)) / TICKS if len(outcome.lead) else None,
                "better_than_chance": self.beats_chance if self.curves else None,
                "p_value": self.p_value,
            }
        return counts | {name: figure.value for name, figure in figures} | {
            "intervals": {name: f.interval for name, f in figures if not np.isnan(f.interval.low)},
            "chance": {name: f.chance for name, f in figures if not np.isnan(f.chance)},
            "alone": {
                name: {"average_precision": curve.average_precision, "roc_auc": curve.roc_auc}
                for name, curve in self.curves.items()
                if name != "score"
            },
            "each_event": [
                {"stream": e.stream, "time": e.time, "warned": e.lead is not None, "lead": e.lead and e.lead / TICKS}
                for e in self.events()
            ],
        }  # fmt: skip


def summarise(test: Backtest) -> Summary:
    timeline, judged = test.timeline, test.timeline.judged
    outcome, above = judge(timeline, test.rows["alerting"]), test.above[judged]
    chance, has_events = by_chance(timeline, outcome), len(timeline.events) > 0
    ticks = timeline.duration(test.model.manifest.timing.gap) if test.model.schema.time_kind == "date" else 0
    days, above_share = ticks / DAY or nan, float(above.sum() / max(len(above), 1))
    figures = {"alerting_share": Figure(outcome.alerting_share), "above_share": Figure(above_share)}
    for key, exposure in (("per_day", days), ("per_1000_rows", len(above) / 1000 or nan)):
        figures[f"alerts_{key}"] = _rate(len(outcome.start), exposure)
        if test.labelled:
            by_luck = chance.false_alarms if has_events else nan
            figures[f"false_alarms_{key}"] = _rate(int(outcome.false.sum()), exposure, by_luck)
    if not has_events:
        return Summary(test, outcome, figures, {}, nan, days)

    positive, warned, events = timeline.positive[judged], int(outcome.warned.sum()), len(timeline.events)
    signals = ["score", *(["lstm_error"] if test.model.network else []), "pca_error"]
    curves = {name: Curve.of(test.rows[name][judged], positive) for name in signals}
    threshold = float(np.float32(test.model.manifest.policy.threshold))
    spread = ranking_intervals(timeline, test.rows["score"], threshold)
    base_rate = float(positive.sum() / max(len(above), 1))
    precision, recall = precision_recall(above, positive)
    figures |= {
        "warned_share": Figure(warned / events, share_interval(warned, events), chance.warned / events),
        "precision": Figure(precision, spread.precision, base_rate),
        "recall": Figure(recall, spread.recall, above_share),
        "average_precision": Figure(curves["score"].average_precision, spread.average_precision, base_rate),
        "roc_auc": Figure(curves["score"].roc_auc, spread.roc_auc, 0.5),
    }
    return Summary(test, outcome, figures, curves, chance.p_value, days)


def _rate(count: int, exposure: float, chance: float = nan) -> Figure:
    low, high = count_interval(count)
    return Figure(count / exposure, Interval(low / exposure, high / exposure), chance / exposure)
