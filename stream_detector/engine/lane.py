"""One member's part of an engine: the state of its streams, and the way from their rows to scores and alerts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.alerting.alerts import Alert, Reason
from stream_detector.engine.alerting.episodes import (
    SCORE,
    UNFAMILIAR,
    UNWATCHED,
    Episodes,
    Moment,
    OpenEpisode,
)
from stream_detector.engine.alerting.policy import EPISODE, apply_policy
from stream_detector.engine.alerting.reporting import Raised, report
from stream_detector.engine.intake.arrivals import Arrivals
from stream_detector.engine.intake.carry import carry_intake
from stream_detector.engine.intake.coverage import Coverage, forget_problems
from stream_detector.engine.intake.filling import fill_in
from stream_detector.engine.intake.intake import Intake
from stream_detector.engine.intake.waiting import Waiting
from stream_detector.engine.results import Results
from stream_detector.engine.rows import FILLED_IN, WAITED
from stream_detector.engine.scoring.scorer import Scorer
from stream_detector.engine.streams import Streams
from stream_detector.inputs.batch import NO_TIME
from stream_detector.model.model import Bundle, Model


class Lane:
    """Its slots are its own, and are called lines in the engine. It goes on holding a stream that has left for
    another member, so that one which comes back need not settle again.
    """

    def __init__(self, bundle: Bundle, member: int) -> None:
        self._bundle, self._member = bundle, member
        self.model = model = bundle.members[member]
        self.sensors = bundle.sensors_of[member]  # among the bundle's
        self.episodes, self.waiting = Episodes(model, bundle.id), Waiting.empty()
        self._intake = Intake(model.schema, model.manifest.timing, bundle.schema)
        self._coverage, self._scorer = Coverage(model), Scorer(model)
        layout = self._intake.layout | self._coverage.layout | self._scorer.layout | {"episode": EPISODE}
        self.streams = Streams(layout)

    def process(
        self, arrivals: Arrivals, own: Int64, slots: Int32, results: Results, several_topics: bool, threads: int
    ) -> list[Raised]:  # fmt: skip
        """Score the rows `own` of a batch, each stream's together and in order, and fill their lines of `results`."""
        model, streams = self.model, self.streams
        admitted = self._intake.take(arrivals, own, slots, streams, self.waiting)
        self._coverage.check(admitted.rows, admitted.values, streams, several_topics)
        rows, values, _ = admitted = fill_in(model, admitted, streams)
        lines, at = results, rows["index"] + (done := arrivals.first - int(results.number[0]))
        if len(rows) > len(own):  # some were released or filled in, and have no line here
            at = np.arange(len(rows))
            lines = Results.empty(self._bundle, arrivals.batch, at, results.expected is not None)
        raised, start = list[Raised](), 0
        for found in self._scorer.score(rows, values, streams, streams.names, threads):
            chunk = found.rows
            score = found.score_of_each()
            alerting, change = apply_policy(model.manifest.policy, chunk, score, streams["episode"])
            lines.fill(
                at[start : start + len(chunk)], found, alerting, self.sensors, arrivals.turns(len(chunk))
            )
            raised += report(self.episodes, admitted, found, score, change)
            start += len(chunk)
        if lines is not results:
            arrived, waited = rows["notes"] & (WAITED | FILLED_IN) == 0, rows["notes"] & WAITED > 0
            results.copy_lines(rows["index"][arrived] + done, lines, at[arrived])
            if waited.any():
                results.add_released(admitted, lines, at[waited], done, self.sensors)
            results.missing += lines.missing
        return raised

    def close(self, stream: str, reason: Reason) -> list[Alert]:
        """End a stream's episodes at its last row."""
        if (slot := self.streams.slots[stream]) not in self.episodes.open:
            return []
        clock = self.streams["clock"][slot]
        time = int(clock["latest"]) if clock["started"] or clock["blanks"] else NO_TIME
        return self.episodes.resolve_all(
            slot, Moment(stream, time, (stream, time, int(clock["repeat"]))), reason
        )

    def interrupt(self, stream: str, reason: Reason) -> list[Alert]:
        """Close a stream's episodes and clear its window, so that a fault which is still there fires anew."""
        slot, streams = self.streams.slots[stream], self.streams
        self.waiting.take(np.array([slot]))  # they are from before
        for name in ("episode", "filled", "still", "absent"):
            streams[name][slot] = 0
        forget_problems(streams, [slot])
        return self.close(stream, reason)

    def reset(self, stream: str) -> list[Alert]:
        self.streams["clock"]["running"][self.streams.slots[stream]] = False
        return self.interrupt(stream, "reset")

    def forget(self, streams: Iterable[str]) -> None:
        if slots := list(filter(None, map(self.streams.slots.get, streams))):
            self.waiting.take(np.array(slots, np.int64))
            self.streams.evict(slots)

    def abandon(self, stream: str, episode: str) -> None:
        slot = self.streams.slots[stream]
        for about in [key for key, held in self.episodes.open.get(slot, {}).items() if held == episode]:
            self.episodes.drop(slot, about)
            if about == SCORE:
                self.streams["episode"][slot] = 0
            elif about == UNWATCHED:
                forget_problems(self.streams, [slot])
            elif about != UNFAMILIAR:
                self.streams["still"][slot, about] = self.streams["absent"][slot, about] = 0

    def set_critical(self, stream: str, episode: str, critical: bool) -> None:
        if self.episodes.open.get(slot := self.streams.slots[stream], {}).get(SCORE) == episode:
            self.streams["episode"]["critical"][slot] = critical

    def take_over(self, other: Self, streams: Sequence[str]) -> None:
        """Move streams here, with their state and open episodes, from a lane whose member scores alike."""
        if not self.streams.slots and len(streams) == len(other.streams.slots):  # all move, so copy nothing
            self.streams, other.streams = other.streams, self.streams
            self.waiting, other.waiting = other.waiting, self.waiting
            self.episodes.open, other.episodes.open = other.episodes.open, {}
            return
        moving = np.array([other.streams.slots[name] for name in streams], np.int64)
        new = np.zeros(len(other.streams.names), np.int32)
        new[moving] = self.streams.copy_in(other.streams, moving)
        waiting = other.waiting.take(moving)
        waiting.rows["slot"] = new[waiting.rows["slot"]]
        self.waiting.add(waiting)
        for slot in filter(other.episodes.open.__contains__, moving.tolist()):
            self.episodes.open[int(new[slot])] = other.episodes.open.pop(slot)
        other.streams.evict(moving.tolist())

    def carry_over(self, other: Self, streams: Sequence[str]) -> list[Alert]:
        """Move streams here from any member's lane, with all that this member can use of their state.

        If only the policy differs, episodes stay open and are judged by it. Otherwise they close.
        """
        old, new = other.model, self.model
        before, after = type(self)(other._bundle, other._member), type(self)(self._bundle, self._member)
        before.take_over(other, streams)
        if _scores_alike(old, new):
            state = before.streams["episode"]
            state["streak"] = state["critical_streak"] = 0
            state["cooldown"] = state["cooldown"].clip(max=new.manifest.policy.cooldown)
            self.take_over(before, streams)
            return []
        alerts = [alert for name in streams for alert in before.close(name, "model_changed")]
        after.streams.adopt(before.streams.names, 0)
        after.waiting = carry_intake(old, new, before.streams, after.streams, before.waiting)
        after._scorer.carry(old, before.streams, after.streams)
        self.take_over(after, streams)
        return alerts

    def heard(self, slots: Int32) -> Bool:
        """(slots, sensors) those that each stream has sent."""
        heard: Bool = self.streams["heard"][slots] | self.streams["coverage"]["complete"][slots, None]
        return heard

    def last_values(self, slots: Int32) -> Float64:
        return self._scorer.last_values(self.streams, slots)

    def open_episodes(self) -> Iterator[OpenEpisode]:
        for slot, episodes in self.episodes.open.items():
            for about, episode in episodes.items():
                sensor = None if about < 0 else self.model.schema.sensors[about]
                critical = about == SCORE and bool(self.streams["episode"]["critical"][slot])
                name, kind = str(self.streams.names[slot]), self.episodes.kind(about)
                yield OpenEpisode(name, kind, episode, sensor, critical)


def _scores_alike(old: Model, new: Model) -> bool:
    """Whether two models differ only in how scores become alerts, as after `calibrate`."""
    ignored = {"policy", "training"}
    return (
        old.manifest.model_dump(exclude=ignored) == new.manifest.model_dump(exclude=ignored)
        and old.arrays.keys() == new.arrays.keys()
        and all(np.array_equal(array, new.arrays[name]) for name, array in old.arrays.items())
    )
