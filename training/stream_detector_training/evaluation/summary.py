"""A backtest with its verdict, and what became of each event."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stream_detector.inputs.cells.times import DAY, shown_time
from stream_detector.model.model import Level, TimeLeft
from stream_detector.settings.base import TICKS
from stream_detector_training.evaluation.backtest import Backtest
from stream_detector_training.measures.causes import Confusion
from stream_detector_training.measures.fleet import Fleet
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.severities import records_of
from stream_detector_training.measures.verdict import Verdict, reach_verdict, shared_clock


class Event(NamedTuple):
    row: int  # of the timeline
    stream: str | None
    time: str | int | float | None
    lead: int | None  # ticks; None if it was missed
    alert_row: int | None


@dataclass(frozen=True)
class Summary(Verdict):
    test: Backtest
    curves: dict[str, Curve]  # of the score, and of each error that the model has; none without events

    @property
    def streams(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.test.rows["stream"])))

    @property
    def exposure(self) -> tuple[float, str]:
        """What a count of alerts is divided by, and the key of that rate."""
        if self.days > 0:
            return self.days, "per_day"
        return max(int(self.test.timeline.judged.sum()), 1) / 1000, "per_1000_rows"

    @cached_property
    def confusion(self) -> Confusion | None:
        """Each event's cause against that in the last alert which was right about it. None if either is never known."""
        test, members = self.test, self.test.bundle.members if self.test.is_joint else [self.test.model]
        names = tuple(
            dict.fromkeys(name for m in members if m.manifest.causes for name in m.manifest.causes.names)
        )
        sent = sorted(
            pair
            for one in self.severities
            for pair in zip(one.rows.tolist(), one.events.tolist(), strict=True)
        )
        last = {event: alert for row, event in sent if (alert := test.alert_at(row))}
        pairs = [
            (test.causes[event], alert.cause.name if alert.cause else None) for event, alert in last.items()
        ]
        return Confusion.of(pairs, names) if names and any(cause for cause, _ in pairs) else None

    @cached_property
    def members(self) -> list[Summary]:
        """Of a model with several, each one that scored a row."""
        return list(map(summarise, self.test.by_member())) if self.test.is_joint else []

    def each_event(self, limit: int | None = None) -> list[Event]:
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
        test = self.test
        counts: dict[str, Any] = {
            "model": test.bundle.id,
            "threshold": None if test.is_joint else test.model.manifest.policy.threshold,
            "horizon": test.horizon and test.horizon / TICKS,
            "rows_read": test.rows_read,
            "rows_judged": int(test.timeline.judged.sum()),
            "rows_left_out": test.left_out,
            "streams": self.streams,
            "sensor_faults": test.sensor_faults,
        }
        if test.is_joint:
            counts["members"] = [
                {"name": own.test.model.manifest.name} | own.as_json() for own in self.members
            ]
        return counts | super().as_json() | {
            "causes": self.confusion and [
                {"cause": cause, "named": named, "events": count}
                for (cause, named), count in self.confusion.counts.items()
            ],
            "alone": {
                name: {"average_precision": curve.average_precision, "roc_auc": curve.roc_auc}
                for name, curve in self.curves.items()
                if name != "score"
            },
            "each_event": [
                {"stream": e.stream, "time": e.time, "warned": e.lead is not None, "lead": e.lead and e.lead / TICKS}
                for e in self.each_event()
            ],
        }  # fmt: skip


def summarise(test: Backtest) -> Summary:
    timeline, rows, manifest = test.timeline, test.rows, test.model.manifest
    dated = manifest.inputs.time_kind == "date"

    def told(_: Level, row: int) -> TimeLeft | None:
        return alert.event_in if (alert := test.alert_at(row)) else None

    verdict = reach_verdict(
        timeline,
        rows["alerting"],
        rows["score"],
        manifest.policy.threshold,
        labelled=test.labelled,
        days=timeline.duration(manifest.timing.gap) / DAY if dated else 0,
        calendar=shared_clock(timeline, rows["time"], dated),
        severities=records_of(timeline, manifest.policy, rows["alerting"], rows["turns_critical"], told),
        fleet=Fleet.of(timeline, manifest.timing.gap)
        if dated and not manifest.inputs.columns.records
        else None,
    )
    signals = (
        ["score", *(["lstm_error"] if test.model.network else []), "pca_error"] if verdict.events else []
    )
    signals = signals[:1] if test.is_joint else signals  # the members' errors have no common scale
    curves = {
        name: Curve.of(rows[name][timeline.judged], timeline.positive[timeline.judged]) for name in signals
    }
    return Summary(**vars(verdict), test=test, curves=curves)
