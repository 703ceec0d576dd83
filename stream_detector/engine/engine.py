"""The engine: batches in, scores and alerts out."""

from collections.abc import Iterable, Iterator, KeysView
from itertools import repeat
from operator import attrgetter
from typing import Any, Self

import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.alerts import Alert, Reason
from stream_detector.engine.episodes import SCORE, UNFAMILIAR, UNWATCHED, Episodes, Moment, OpenEpisode
from stream_detector.engine.intake.carry import carry_intake
from stream_detector.engine.intake.coverage import Coverage, forget_problems
from stream_detector.engine.intake.filling import fill_in
from stream_detector.engine.intake.intake import Admitted, Intake
from stream_detector.engine.intake.waiting import Waiting
from stream_detector.engine.policy import EPISODE, apply_policy
from stream_detector.engine.reporting import Raised, report
from stream_detector.engine.results import Results
from stream_detector.engine.retirement import ACTIVITY_LAYOUT, SETTLED, note_arrivals, unheard_of
from stream_detector.engine.rows import FILLED_IN, WAITED
from stream_detector.engine.scoring.scorer import Scorer
from stream_detector.engine.snapshot import State, pack, unpack
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.batch import NO_TIME, Batch
from stream_detector.model.model import Model
from stream_detector.settings.base import MAX_STREAMS


class Engine:
    """Holds the streams of one partition or file.

    A row's result depends only on the model and the rows of its stream that have arrived, until there are more
    than `max_streams`. Then the least recently seen are evicted, at the same row however the rows are batched.
    """

    def __init__(self, model: Model, max_streams: int = MAX_STREAMS) -> None:
        self.several_topics = False  # whether a stream's other sensors may be on another topic
        self._sequence = 0
        self._waiting = Waiting.empty()
        self.streams = Streams(self._use(model), max_streams)

    def _use(self, model: Model) -> dict[str, np.dtype[Any]]:
        """Set up the stages for a model, and return the layout of a stream's state."""
        self.model, self.episodes = model, Episodes(model)
        self._intake, self._coverage = Intake(model.schema, model.manifest.timing), Coverage(model)
        self._scorer = Scorer(model)
        stages = self._intake.layout | self._coverage.layout | self._scorer.layout
        return stages | ACTIVITY_LAYOUT | {"episode": EPISODE}

    def process(self, batch: Batch, *, explain: bool = False, threads: int = 1) -> Results:
        """Score a batch. With `explain`, the results also hold every row's expected values."""
        streams, done = self.streams, 0
        number = np.arange(streams.rows_seen, streams.rows_seen + len(batch))
        results = Results.empty(self.model, batch, number, explain)
        while done < len(batch):
            slots = self._intake.place(batch[done:] if done else batch, streams)
            part = batch if len(slots) == len(batch) else batch[done : done + len(slots)]
            note_arrivals(part, slots, streams, self.model.manifest.timing.gap)
            admitted = self._intake.take(part, slots, streams, self._waiting)
            self._coverage.check(admitted.rows, admitted.values, streams, self.several_topics)
            self._score(fill_in(self.model, admitted, streams), results, done, threads)
            done += len(slots)
            if done < len(batch):
                stalest = streams.stalest()
                closed = self._close(stalest, "evicted")
                results.alerts += closed
                results.causes += [-1] * len(closed)
                results.evicted += self._forget(stalest)
        return results

    def _score(self, admitted: Admitted, results: Results, done: int, threads: int) -> None:
        """Score the rows and add them to the results, whose first `done` lines are filled."""
        model, streams, (rows, values, sources) = self.model, self.streams, admitted
        lines, at = results, rows["index"] + done
        if len(rows) > len(sources.batch):  # some were released or filled in, and have no line here
            at = np.arange(len(rows))
            lines = Results.empty(model, sources.batch, at, results.expected is not None)
        lines.sequence[at] = np.arange(self._sequence, self._sequence + len(rows))
        self._sequence += len(rows)
        raised, start = list[Raised](), 0
        for found in self._scorer.score(rows, values, streams, streams.names, threads):
            chunk = found.rows
            score = np.full(len(chunk), np.nan, np.float32)
            score[found.windows.scored] = found.decided.score
            alerting, change = apply_policy(model.manifest.policy, chunk, score, streams["episode"])
            lines.fill(at[start : start + len(chunk)], found, alerting)
            raised += report(self.episodes, admitted, found, score, change)
            start += len(chunk)
        raised.sort(key=attrgetter("turn"))
        results.alerts += [one.alert for one in raised]
        results.causes += [one.number for one in raised]
        if lines is not results:
            own, waited = rows["notes"] & (WAITED | FILLED_IN) == 0, rows["notes"] & WAITED > 0
            results.copy_lines(rows["index"][own] + done, lines, at[own])
            if waited.any():
                results.add_released(admitted, lines, at[waited])
            results.missing += lines.missing

    def _close(self, slots: Iterable[int], reason: Reason) -> list[Alert]:
        """End the episodes of these streams at their last rows."""
        alerts = []
        for slot in filter(self.episodes.open.__contains__, slots):
            name, clock = self.streams.names[slot], self.streams["clock"][slot]
            time = int(clock["latest"]) if clock["started"] or clock["blanks"] else NO_TIME
            moment = Moment(name, time, (name, time, int(clock["repeat"])))
            alerts += self.episodes.resolve_all(slot, moment, reason)
        return alerts

    def _forget(self, slots: list[int]) -> list[str]:
        self._waiting.take(np.array(slots, np.int64))
        return self.streams.evict(slots)

    def _held(self, streams: Iterable[str]) -> list[int]:
        return [slot for slot in self.slots_of(dict.fromkeys(streams)).tolist() if slot != NO_SLOT]

    # Changes that no row causes.

    def reset(self, stream: str) -> list[Alert]:
        """After maintenance: close the stream's episodes, and let its levels settle again."""
        slots, streams = self._held([stream]), self.streams
        self._waiting.take(np.array(slots, np.int64))  # they are from before
        streams["clock"]["running"][slots] = False
        streams["episode"][slots] = streams["filled"][slots] = 0
        forget_problems(streams, slots)
        return self._close(slots, "reset")

    def retire(self, streams: Iterable[str]) -> list[Alert]:
        """Close the episodes of streams that are gone for good, and forget them."""
        slots = self._held(streams)
        alerts = self._close(slots, "retired")
        self._forget(slots)
        return alerts

    def abandon(self, stream: str, episode: str) -> None:
        """Forget an open episode without an alert, so that a fault which is still there fires anew."""
        for slot in self._held([stream]):
            for about in [key for key, held in self.episodes.open.get(slot, {}).items() if held == episode]:
                self.episodes.drop(slot, about)
                if about == SCORE:
                    self.streams["episode"][slot] = 0
                elif about == UNWATCHED:
                    forget_problems(self.streams, [slot])
                elif about != UNFAMILIAR:
                    self.streams["still"][slot, about] = self.streams["absent"][slot, about] = 0

    def set_critical(self, stream: str, episode: str, critical: bool) -> None:
        """Say whether an open episode's critical alert has been sent, so that it is sent exactly once."""
        for slot in self._held([stream]):
            if self.episodes.open.get(slot, {}).get(SCORE) == episode:
                self.streams["episode"]["critical"][slot] = critical

    def swap(self, model: Model) -> list[Alert]:
        """Go on with another model. Streams keep their slots, and all that the new model can use of their state.

        If only the policy differs, episodes stay open and are judged by it. Otherwise they close, and a fault that
        is still there fires again.
        """
        old, before, episodes = self.model, self.streams, self.episodes.open
        if model.id == old.id:
            return []
        if _scores_alike(old, model):
            self._use(model)
            self.episodes.open, state = episodes, before["episode"]
            state["streak"] = state["critical_streak"] = 0
            state["cooldown"] = state["cooldown"].clip(max=model.manifest.policy.cooldown)
            return []
        alerts = self._close(sorted(episodes), "model_changed")
        after = self.streams = Streams(self._use(model), before.limit)
        after.rows_seen, after.elapsed = before.rows_seen, before.elapsed
        if old.schema.columns.records or model.schema.columns.records:
            self._waiting = Waiting.empty()
            return alerts
        after.adopt(before.names, before.rows_seen)
        for name in ("last_seen", *ACTIVITY_LAYOUT):
            after[name][: len(before.names)] = before[name][: len(before.names)]
        self._waiting = carry_intake(old, model, before, after, self._waiting)
        self._scorer.carry(old, before, after)
        return alerts

    def split_off(self, streams: Iterable[str]) -> Self:
        """Move these streams, with all their state and their open episodes, to an engine of their own."""
        other = type(self)(self.model, self.max_streams)
        other._take_over(self, self._held(sorted(streams)))
        return other

    def merge(self, other: Self) -> list[Alert]:
        """Take all of another engine's streams. Of one that both hold, the other's is evicted."""
        alerts = other.swap(self.model)
        alerts += other._close(other._held(sorted(other.stream_names & self.stream_names)), "evicted")
        self._take_over(other, other._held(sorted(other.stream_names - self.stream_names)))
        return alerts

    def _take_over(self, other: Self, slots: list[int]) -> None:
        streams, moving = self.streams, np.array(slots, np.int64)
        new = np.zeros(other.slot_count, np.int32)
        new[moving] = own = streams.copy_in(other.streams, moving)
        streams["last_seen"][own] = np.arange(streams.rows_seen, streams.rows_seen + len(own))
        streams["activity"]["heard"][own] = streams.elapsed
        streams.rows_seen += len(own)
        waiting = other._waiting.take(moving)
        waiting.rows["slot"] = new[waiting.rows["slot"]]
        self._waiting.add(waiting)
        for slot in filter(other.episodes.open.__contains__, moving.tolist()):
            self.episodes.open[int(new[slot])] = other.episodes.open.pop(slot)
        other.streams.evict(slots)

    def snapshot(self) -> bytes:
        return pack(self.model, State(self.streams, self.episodes.open, self._waiting, self.several_topics))

    @classmethod
    def restore(cls, model: Model, data: bytes, place: str = "The snapshot") -> Self:
        """The engine that wrote `data`, with the stream limit it had. `model` must be the one it had."""
        engine = cls(model)
        state = unpack(model, engine.streams, data, place)
        engine.streams, engine.episodes.open, engine._waiting, engine.several_topics = state
        return engine

    # What other packages may ask. They do not read the arrays.

    def __contains__(self, stream: str) -> bool:
        return stream in self.streams.slots

    @property
    def stream_names(self) -> KeysView[str]:
        """A live view of the streams that are held, in the order in which they first came."""
        return self.streams.slots.keys()

    @property
    def max_streams(self) -> int:
        return self.streams.limit

    @max_streams.setter
    def max_streams(self, limit: int) -> None:
        self.streams.limit = limit

    @property
    def state_bytes(self) -> int:
        """About the size of a snapshot."""
        return self.streams.nbytes

    @property
    def slot_count(self) -> int:
        """Every slot is below this. A stream keeps its slot, as in `Results.slot`, for as long as it is held."""
        return len(self.streams.names)

    def slots_of(self, streams: Iterable[str]) -> Int32:
        """NO_SLOT for a stream that is not held."""
        return np.fromiter(map(self.streams.slots.get, streams, repeat(NO_SLOT)), np.int32)

    def names_of(self, slots: Int32 | Int64) -> list[str | None]:
        """None for a slot that is free."""
        return list(map(self.streams.names.__getitem__, slots.tolist()))

    def last_rows(self, slots: Int32 | Int64) -> tuple[Int64, Int64]:
        """Of each stream: the position of the last row that arrived, and the time of the last one in order."""
        return self.streams["position"][slots], self.streams["clock"]["time"][slots]

    def last_values(self, slots: Int32 | Int64) -> Float64:
        """(slots, sensors) each stream's last scored row, in the user's units."""
        return self._scorer.last_values(self.streams, slots)

    def settled(self, slots: Int32 | Int64) -> Bool:
        """Whether each stream has had a few messages, as a key that is not a stream's id never has."""
        settled: Bool = self.streams["activity"]["messages"][slots] >= SETTLED
        return settled

    def overdue(self, ticks: int) -> list[str]:
        """The streams that have sent nothing while the dates of the others' rows advanced by so much."""
        dated = self.model.schema.time_kind == "date"
        return list(map(str, self.names_of(unheard_of(self.streams, ticks)))) if dated else []

    def first_waiting(self) -> int:
        """The `Results.number` of the oldest row that waits, or else of the next row to come."""
        return int(self._waiting.used().sources["number"].min(initial=self.streams.rows_seen))

    def alerting(self) -> Bool:
        """(slot_count,) whether each stream's score has an open episode. Another thread may ask."""
        alerting: Bool = self.streams["episode"]["alerting"][: self.slot_count].copy()
        return alerting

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
