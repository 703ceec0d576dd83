"""Open episodes, and the alerts that start and end them."""

from typing import Any, Final, NamedTuple

import numpy as np

from stream_detector.arrays import Float64
from stream_detector.engine.alerting.alerts import (
    Alert,
    FileSource,
    Kind,
    Reason,
    SensorShare,
    TopicSource,
    stable_id,
)
from stream_detector.engine.scoring.scored import Explanation
from stream_detector.engine.status import Problem
from stream_detector.engine.streams import NO_SLOT
from stream_detector.errors import listed
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.times import shown_time
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS

SCORE: Final = -1
"""In place of a sensor's index: the episode is about the score."""
UNWATCHED: Final = -2
"""The same: it is about the stream's not being watched."""
UNFAMILIAR: Final = -3
"""The same: it is about a new stream's being unlike every machine of the history."""

_KINDS: Final[dict[int, Kind]] = {UNWATCHED: "unwatched", UNFAMILIAR: "unfamiliar"}
_DETAILS: Final = {
    Problem.NO_VALUES: "Its rows hold none of the model's sensors. Check the names of their fields or tags.",
    Problem.NO_TIME: "Its rows have no time that can be read. Check --time-from, or the time column.",
    Problem.NO_WHERE_COLUMN: "Its rows lack a column that --where compares. Send it with every row.",
    Problem.LATE: "Its rows are older than an earlier one. Check its clock, and that no other machine has its id.",
    Problem.TIME_STANDS_STILL: "Its rows keep coming with one time. Check the device and its clock.",
    Problem.MISSING_SENSORS: "Its rows have never held {}. If its sensors are split over several topics or "
    "partitions, merge them into one topic, keyed by stream.",
}

_NAMED = 5
_SMALLEST_SHARE = 0.02


class Moment(NamedTuple):
    """Where in a stream an alert arises."""

    stream: str | None
    time: int
    identity: tuple[str | int | None, ...]  # tells it apart from every other row, in a file and on a topic
    score: float = np.nan
    values: Float64 | None = None  # (sensors,)
    keep: dict[str, str | None] | None = None
    source: FileSource | TopicSource | None = None


class OpenEpisode(NamedTuple):
    stream: str
    kind: Kind
    episode: str
    sensor: str | None  # of a sensor_fault
    critical: bool = False


class Episodes:
    """A stream has at most one open episode for its score, one for each sensor, and one of each other kind."""

    def __init__(self, model: Model, model_id: str) -> None:
        """`model_id` is that of the file of which `model` is a member."""
        # By slot, and then by sensor or one of the constants above: the episode's id.
        self.open: dict[int, dict[int, str]] = {}
        self._model, self._model_id = model, model_id
        self._kind: Kind = "early_warning" if model.manifest.horizon else "anomaly"

    def kind(self, about: int) -> Kind:
        return self._kind if about == SCORE else _KINDS.get(about, "sensor_fault")

    def fire(self, slot: int, moment: Moment, explanation: Explanation, *, critical: bool) -> Alert:
        """Start the score's episode, or escalate the one that is open."""
        policy, blame = self._model.manifest.policy, explanation.blame
        level = policy.levels[int(critical)]
        horizon, ends = self._model.manifest.horizon, None
        if horizon and moment.time != NO_TIME:
            ends = shown_time(moment.time + horizon, self._model.schema.time_kind)
        total = float(blame.sum(dtype=np.float64)) or 1.0
        worst = np.argsort(-blame, kind="stable")[:_NAMED].tolist()
        sensors = [
            self._blamed(sensor, moment, explanation, float(blame[sensor]) / total)
            for sensor in worst
            if sensor == worst[0] or blame[sensor] >= _SMALLEST_SHARE * total
        ]
        details: dict[str, Any] = {
            "severity": level.severity, "sensors": sensors, "expected_by": ends,
            "event_in": policy.time_left(level, explanation.learnt), "cause": explanation.cause,
        }  # fmt: skip
        if episode := self.open.get(slot, {}).get(SCORE):
            return self._alert(SCORE, moment, episode, "firing", escalated=True, **details)
        return self._start(slot, SCORE, moment, **details)

    def fire_fault(self, slot: int, sensor: int, moment: Moment) -> Alert:
        return self._start(slot, sensor, moment, sensors=[self._share(sensor, moment, np.nan, 1.0)])

    def fire_unfamiliar(self, slot: int, sensor: int, moment: Moment) -> Alert:
        detail = (
            f"Its first rows put {listed([self._model.schema.sensors[sensor]])} far outside all that the history "
            "shows, and that is now its normal. Check the machine and the sensor's unit, then reset the stream."
        )
        return self._start(
            slot, UNFAMILIAR, moment, detail=detail, sensors=[self._share(sensor, moment, np.nan, 1.0)]
        )

    def fire_unwatched(self, slot: int, problem: Problem, moment: Moment) -> Alert:
        detail, sensors = _DETAILS[problem], []
        if problem == Problem.MISSING_SENSORS and moment.values is not None:
            missing = np.flatnonzero(np.isnan(moment.values)).tolist()
            detail = detail.format(listed([self._model.schema.sensors[sensor] for sensor in missing]))
            sensors = [self._share(sensor, moment, np.nan, 1 / len(missing)) for sensor in missing[:_NAMED]]
        return self._start(
            slot, UNWATCHED, moment, problem=problem.name.lower(), detail=detail, sensors=sensors
        )

    def is_open(self, slot: int, about: int) -> bool:
        return about in self.open.get(slot, ())

    def drop(self, slot: int, about: int) -> str | None:
        """Forget an episode, and return its id if there was one."""
        episode = self.open.get(slot, {}).pop(about, None)
        if episode is not None and not self.open[slot]:
            del self.open[slot]
        return episode

    def resolve(self, slot: int, about: int, moment: Moment, reason: Reason) -> list[Alert]:
        if (episode := self.drop(slot, about)) is None:
            return []
        sensors = [] if about < 0 else [self._share(about, moment, np.nan, 1.0)]
        return [self._alert(about, moment, episode, "resolved", reason=reason, sensors=sensors)]

    def resolve_all(
        self, slot: int, moment: Moment, reason: Reason, *, but: int | None = None
    ) -> list[Alert]:
        abouts = sorted(self.open.get(slot, {}).keys() - {but})
        return [alert for about in abouts for alert in self.resolve(slot, about, moment, reason)]

    def _start(self, slot: int, about: int, moment: Moment, **details: Any) -> Alert:
        episode = stable_id(self._model_id, about, *moment.identity)
        if slot == NO_SLOT:
            details["record"] = True
        else:
            self.open.setdefault(slot, {})[about] = episode
        return self._alert(about, moment, episode, "firing", **{"severity": "warning"} | details)

    def _alert(self, about: int, moment: Moment, episode: str, state: Any, **details: Any) -> Alert:
        return Alert(
            id=stable_id(episode, "escalated" if "escalated" in details else state, *moment.identity),
            episode=episode,
            kind=self.kind(about),
            state=state,
            stream=moment.stream,
            time=shown_time(moment.time, self._model.schema.time_kind),
            score=_short(moment.score),
            threshold=shown_threshold(self._model),
            model=self._model_id,
            member=self._model.manifest.name or None,
            keep=moment.keep,
            source=moment.source,
            **details,
        )

    def _blamed(self, sensor: int, moment: Moment, explanation: Explanation, share: float) -> SensorShare:
        """A total is shown as its rise in one usual interval, which is what was judged."""
        shown = self._share(sensor, moment, explanation.expected[sensor], share)
        if sensor not in self._model.channels.totals:
            return shown
        rise = None if shown.value is None else self._rounded(sensor, explanation.actual[sensor])
        return shown.model_copy(update={"value": rise, "per": self._model.manifest.timing.interval / TICKS})

    def _rounded(self, sensor: int, value: float) -> float | None:
        """To four digits of the sensor's spread; for a total, of its rise's."""
        channels, spread = self._model.channels, self._model.sensors.scale[sensor]
        if sensor in channels.totals:
            spread = channels.spec.sensors[sensor].log_unit or channels.scale[sensor]
        digits = 4 - int(np.floor(np.log10(spread)))
        return round(float(value), digits) + 0.0 if np.isfinite(value) else None  # never -0.0

    def _share(self, sensor: int, moment: Moment, expected: float, share: float) -> SensorShare:
        value = np.nan if moment.values is None else float(moment.values[sensor])
        return SensorShare(
            name=self._model.schema.sensors[sensor],
            value=value if np.isfinite(value) else None,
            expected=self._rounded(sensor, expected),
            share=round(share, 3),
        )


def shown_threshold(model: Model) -> float:
    return _short(model.manifest.policy.threshold) or 0.0


def _short(score: float) -> float | None:
    """The shortest decimal that is this float32, as the scores table has it."""
    return None if np.isnan(score) else float(str(np.float32(score)))
