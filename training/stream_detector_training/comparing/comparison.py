"""What two models made of the same rows, how far they differ, and whether that shows one to be better."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float64, Int64
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.rows import Table
from stream_detector.inputs.cells.times import shown_time
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS
from stream_detector_training.comparing.planted import Fault
from stream_detector_training.measures.intervals import Interval, paired_interval, precision_gain_interval
from stream_detector_training.measures.timeline import NEAR, NO_EVENT, Timeline
from stream_detector_training.measures.verdict import FEW_EVENTS, Verdict

Better = Literal["old", "new", "neither"]

LISTED: Final = 500
"""Of the alerts that only one model raised."""

_BLOCKS: Final = 100  # at most so many stretches of rows count as independent, each of at least so many rows
_MUCH_TIME: Final = 0.02  # of the normal rows. Alerting on so many more outweighs any count of alerts
_FEW_FAULTS: Final = 0.1  # of the planted ones. A smaller difference is of no account
_SLIGHT: Final = 0.2  # of the higher average precision. The same holds for a smaller difference in that
_DEAF: Final = 0.5  # a model is deaf if it catches under this share of the planted faults that the other does


class Side(NamedTuple):
    """One model's part."""

    id: str
    rows: Table  # SCORED_ROW, one for each row of the timeline
    firing: dict[int, Alert]  # by the `number` of the row that caused it
    verdict: Verdict
    caught: Bool  # (planted faults,)
    without_member: int  # rows that it has no member for, and on which neither model is judged


class Difference(NamedTuple):
    """The new model's figure less the old one's, with its paired 95% interval."""

    old: float
    new: float
    interval: Interval
    better: Better

    @classmethod
    def of(
        cls, old: float, new: float, interval: Interval, *, more_is_better: bool, least: float = 0
    ) -> Difference:
        """A model is better only if the interval leaves out zero, and the two differ by at least `least`."""
        clear = (interval.low > 0 or interval.high < 0) and abs(new - old) >= least
        better: Better = "neither" if not clear else "new" if (interval.low > 0) == more_is_better else "old"
        return cls(old, new, interval, better)


class LoneAlert(NamedTuple):
    """An episode during which the other model did not alert."""

    stream: str | None
    time: str | int | float | None
    rows: int
    outcome: Literal["right", "false", "late"] | None  # None without labels
    sensor: str | None  # the one most at fault; None if it was already open when the judged rows began


@dataclass(frozen=True)
class Comparison:
    schema: Schema
    horizon: int | None  # ticks
    names: list[str]  # of the streams
    timeline: Timeline
    faults: list[Fault]
    old: Side
    new: Side

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """Without labels every alert counts as a false one."""
        old, new, timeline = self.old, self.new, self.timeline
        outcomes, normal = (old.verdict.outcome, new.verdict.outcome), timeline.normal
        if self.horizon:
            normal &= ~timeline.before_events(NEAR * self.horizon) & ~timeline.after_events(
                NEAR * self.horizon
            )
        found = {}
        if old.verdict.events:
            # An alarm that is nearly always on meets events by luck, and gets no credit for those.
            luck = new.verdict.chance.warned - old.verdict.chance.warned
            low, high = paired_interval(outcomes[1].warned.astype(float) - outcomes[0].warned)
            beyond = [float(s.verdict.outcome.warned.sum() - s.verdict.chance.warned) for s in (old, new)]
            precision = [side.verdict.figures["average_precision"].value for side in (old, new)]
            gain = precision_gain_interval(timeline, old.rows["score"], new.rows["score"])
            found["warned_beyond_chance"] = Difference.of(
                beyond[0], beyond[1], Interval(low - luck, high - luck), more_is_better=True, least=1
            )
            # With few events, the interval would be too narrow.
            gain = gain if old.verdict.events >= FEW_EVENTS else Interval(np.nan, np.nan)
            found["average_precision"] = Difference.of(
                precision[0], precision[1], gain, more_is_better=True, least=_SLIGHT * max(precision)
            )
        false = [self._in_blocks(outcome.start[outcome.false]) for outcome in outcomes]
        found["false_alarms"] = _paired(false[0], false[1], 1, more_is_better=False)
        time = [self._in_blocks(np.flatnonzero(side.rows["alerting"] & normal)) for side in (old, new)]
        found["false_alerting_share"] = _paired(
            time[0], time[1], max(int(normal.sum()), 1), more_is_better=False, least=_MUCH_TIME
        )
        if self.faults:
            found["planted_share"] = _paired(
                old.caught.astype(float),
                new.caught.astype(float),
                len(self.faults),
                more_is_better=True,
                least=_FEW_FAULTS,
            )
        return found

    def better_at(self, *measures: str) -> Better:
        """The model that is clearly better by the first of these measures that tells them apart."""
        found = (self.differences[name].better for name in measures if name in self.differences)
        return next((better for better in found if better != "neither"), "neither")

    @property
    def quieter(self) -> Better:
        """One endless alert is no quieter than several short ones."""
        return self.better_at("false_alerting_share", "false_alarms")

    @property
    def deaf(self) -> Better:
        """The model that misses most of the planted faults which the other catches."""
        if (hears := self.better_at("planted_share")) == "neither":
            return "neither"
        fewer, more = sorted(self.differences["planted_share"][:2])
        return "neither" if fewer >= _DEAF * more else "old" if hears == "new" else "new"

    @cached_property
    def better(self) -> Better:
        """The model that is clearly better at catching faults or at keeping quiet, and clearly worse at neither.

        Planted faults stand in for events that are missing or too few. Being deaf outweighs a few false alarms.
        """
        catches = self.better_at("warned_beyond_chance", "average_precision")
        if self.deaf != "neither" and catches != self.deaf:
            noisy = catches == "neither" and self.better_at("false_alerting_share") == self.deaf
            return "neither" if noisy else "old" if self.deaf == "new" else "new"
        if not self.old.verdict.events:
            catches = self.better_at("planted_share")
        if catches != "neither":
            return catches if self.quieter in (catches, "neither") else "neither"
        # Silence is no merit in a model that seems to miss most faults, even if that is not beyond doubt.
        quiet, other = (self.old, self.new) if self.quieter == "old" else (self.new, self.old)
        found = [side.verdict.outcome.warned.sum() + side.caught.sum() for side in (quiet, other)]
        return self.quieter if found[0] >= _DEAF * found[1] else "neither"

    def lone_episodes(self, side: Side) -> Int64:
        """Those of its episodes during which the other model did not alert. The right ones come first."""
        other, outcome = self.new if side is self.old else self.old, side.verdict.outcome
        before = np.append(0, other.rows["alerting"].cumsum())
        lone = np.flatnonzero(before[outcome.stop] == before[outcome.start])
        return lone.take(np.argsort(outcome.earned[lone] == NO_EVENT, kind="stable"))

    def lone_alerts(self, side: Side, most: int = LISTED) -> list[LoneAlert]:
        outcome, found = side.verdict.outcome, []
        for at in self.lone_episodes(side)[:most].tolist():
            row = side.rows[outcome.start[at]]
            alert = side.firing.get(int(row["number"]))
            fate: Any = (
                "right" if outcome.earned[at] != NO_EVENT else "false" if outcome.false[at] else "late"
            )
            found.append(
                LoneAlert(
                    self.names[row["stream"]] if row["stream"] >= 0 else None,
                    shown_time(int(row["time"]), self.schema.time_kind),
                    int(outcome.stop[at] - outcome.start[at]),
                    fate if side.verdict.labelled else None,
                    alert.sensors[0].name if alert and alert.sensors else None,
                )
            )
        return found

    def as_json(self) -> dict[str, Any]:
        sides = {
            name: {"model": side.id}
            | side.verdict.as_json()
            | {
                "rows_without_member": side.without_member,
                "planted_caught": int(side.caught.sum()),
                "deaf": self.deaf == name,
                "lone_alerts": len(self.lone_episodes(side)),
                "each_lone_alert": [alert._asdict() for alert in self.lone_alerts(side)],
            }
            for name, side in (("old", self.old), ("new", self.new))
        }
        return {
            "better": self.better,
            "horizon": self.horizon and self.horizon / TICKS,
            "rows_judged": int(self.timeline.judged.sum()),
            "planted_faults": len(self.faults),
            "differences": {name: found._asdict() for name, found in self.differences.items()},
        } | sides

    def _in_blocks(self, rows: Int64) -> Float64:
        """How many of these rows lie in each of a number of equal stretches of the timeline."""
        count = len(self.timeline.time)
        blocks = _BLOCKS if self.schema.columns.records else int(np.clip(count // _BLOCKS, 1, _BLOCKS))
        return np.bincount(rows * blocks // count, minlength=blocks).astype(np.float64)


def _paired(old: Float64, new: Float64, per: int, *, more_is_better: bool, least: float = 0) -> Difference:
    low, high = paired_interval(new - old)
    if least:  # of shares
        low, high = max(low, -per), min(high, per)
    return Difference.of(
        float(old.sum()) / per, float(new.sum()) / per, Interval(low / per, high / per),
        more_is_better=more_is_better, least=least,
    )  # fmt: skip
