"""The engine: batches in, scores and alerts out."""

from collections.abc import Iterable, Iterator, KeysView
from itertools import repeat
from operator import itemgetter
from typing import Self

import msgspec
import numpy as np

from stream_detector.arrays import Bool, Float64, Int32, Int64
from stream_detector.engine.alerts import Alert, Reason
from stream_detector.engine.episodes import SCORE, Episodes, Moment, OpenEpisode
from stream_detector.engine.intake import Intake
from stream_detector.engine.intake.assembly import assembly_layout
from stream_detector.engine.intake.clock import CLOCK
from stream_detector.engine.policy import EPISODE, apply_policy
from stream_detector.engine.reporting import report
from stream_detector.engine.results import Results
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.scorer import Scorer
from stream_detector.engine.streams import NO_SLOT, Streams
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.container import Format
from stream_detector.model.model import Model
from stream_detector.settings.base import MAX_STREAMS

SNAPSHOT = Format("snapshot", b"SDSTATE\n", version=1)


class _Content(msgspec.Struct):
    model: str
    limit: int
    rows_seen: int
    names: list[str | None]
    episodes: dict[int, dict[int, str]]


class Engine:
    """Holds the streams of one partition or file.

    A row's result depends only on the model and the earlier rows of its stream, until there are more than
    `max_streams`. Then the least recently seen are evicted, at the same row however the rows are batched.
    """

    def __init__(self, model: Model, max_streams: int = MAX_STREAMS) -> None:
        self._begin(model, max_streams)

    def _begin(self, model: Model, max_streams: int) -> None:
        manifest = model.manifest
        self.model = model
        self.episodes = Episodes(model)
        self._intake = Intake(model.schema, manifest.timing, manifest.lookback)
        self._scorer = Scorer(model)
        layout = {"position": np.dtype(np.int64), "clock": CLOCK, "episode": EPISODE}
        self.streams = Streams(layout | self._scorer.layout, max_streams)

    def process(self, batch: Batch, *, explain: bool = False, threads: int = 1) -> Results:
        """Score a batch. With `explain`, the results also hold every row's expected values."""
        results, done = Results.empty(self.model, batch, explain), 0
        while done < len(batch):
            slots = self._intake.place(batch[done:] if done else batch, self.streams)
            part = batch if len(slots) == len(batch) else batch[done : done + len(slots)]
            self.streams["position"][slots] = part.position
            rows, values = self._intake.take(part, slots, self.streams)
            rows["index"] += done
            alerts = sorted(self._score(rows, values, results, threads), key=itemgetter(0))
            results.alerts += [alert for _, alert in alerts]
            done += len(slots)
            if done < len(batch):
                stalest = self.streams.stalest()
                results.alerts += self._close(stalest, "evicted")
                results.evicted += self.streams.evict(stalest)
        return results

    def _score(
        self, rows: Table, values: Float64, results: Results, threads: int
    ) -> Iterator[tuple[int, Alert]]:
        model, streams = self.model, self.streams
        for chunk, found, decided in self._scorer.score(rows, values, streams, threads):
            windows = found.windows
            score = np.full(len(chunk), np.nan, np.float32)
            score[windows.scored] = decided.score
            alerting, change = apply_policy(model.manifest.policy, chunk, score, streams["episode"])
            results.fill(chunk, found, decided, alerting)
            yield from report(
                self.episodes, model.schema, results.batch, chunk, values, windows, decided, score, change
            )

    def _close(self, slots: Iterable[int], reason: Reason) -> list[Alert]:
        """End the episodes of these streams at their last rows."""
        alerts = []
        for slot in filter(self.episodes.open.__contains__, slots):
            name, clock = self.streams.names[slot], self.streams["clock"][slot]
            time = int(clock["latest"])
            moment = Moment(name, time, (name, time, int(clock["repeat"])))
            alerts += self.episodes.resolve_all(slot, moment, reason)
        return alerts

    def reset(self, stream: str) -> list[Alert]:
        """After maintenance: close the stream's episodes, and let its levels settle again."""
        slot = self.streams.slots.get(stream)
        if slot is None:
            return []
        self.streams["clock"]["running"][slot] = False
        self.streams["episode"][slot] = self.streams["filled"][slot] = 0
        return self._close([slot], "reset")

    def swap(self, model: Model) -> list[Alert]:
        """Go on with another model. Episodes close; rows and levels stay if it reads the same sensors."""
        if model.id == self.model.id:
            return []
        alerts = self._close(sorted(self.episodes.open), "model_changed")
        old, before = self.model, self.streams
        self._begin(model, before.limit)
        same = [(m.schema.sensors, m.schema.time_kind, m.schema.columns.records) for m in (old, model)]
        if same[0] == same[1]:
            self._carry(old, before)
        return alerts

    def _carry(self, old: Model, before: Streams) -> None:
        model, after, used = self.model, self.streams, slice(len(before.names))
        after.adopt(before.names, before.rows_seen)
        for name in ("last_seen", "position", "clock"):
            after[name][used] = before[name][used]
        if model.schema.columns.reset_on != old.schema.columns.reset_on:
            after["clock"]["marker"] = 0
        if "tags" in before and old.manifest.timing.interval == model.manifest.timing.interval:
            after.hold(assembly_layout(len(model.schema.sensors)))
            after["interval"][used], after["tags"][used] = before["interval"][used], before["tags"][used]
        self._scorer.carry(old, before, after)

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
        return self.model.sensors.unscale(self.streams["buffer"][slots, -1])

    def alerting(self) -> Bool:
        """(slot_count,) whether each stream's score has an open episode. Another thread may ask."""
        alerting: Bool = self.streams["episode"]["alerting"][: self.slot_count].copy()
        return alerting

    def open_episodes(self) -> Iterator[OpenEpisode]:
        for slot, episodes in self.episodes.open.items():
            for about, episode in episodes.items():
                sensor = None if about == SCORE else self.model.schema.sensors[about]
                yield OpenEpisode(str(self.streams.names[slot]), self.episodes.kind(about), episode, sensor)

    def snapshot(self) -> bytes:
        streams = self.streams
        content = _Content(self.model.id, streams.limit, streams.rows_seen, streams.names, self.episodes.open)
        return SNAPSHOT.pack(content, streams.to_arrays())

    @classmethod
    def restore(cls, model: Model, data: bytes, place: str = "The snapshot") -> Self:
        """The engine that wrote `data`, with the stream limit it had. `model` must be the one it had."""
        with SNAPSHOT.opened(data, place) as (header, arrays):
            content = msgspec.convert(header, _Content, str_keys=True)
            if content.model != model.id:
                raise ValueError(f"it belongs to the model {content.model}, not {model.id}")
            abouts = {about for episodes in content.episodes.values() for about in episodes}
            if (
                content.limit < 1
                or not 0 <= content.rows_seen < 2**62
                or not all(0 < slot < len(content.names) for slot in content.episodes)
                or not all(SCORE <= about < len(model.schema.sensors) for about in abouts)
            ):
                raise ValueError("its counts are out of range")
            engine = cls(model, content.limit)
            if "tags/total" in arrays:
                engine.streams.hold(assembly_layout(len(model.schema.sensors)))
            engine.streams.adopt(content.names, content.rows_seen)
            engine.streams.fill(arrays)
            engine.episodes.open = content.episodes
        return engine
