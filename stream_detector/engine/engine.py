"""The engine: batches in, scores and alerts out."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Self

import msgspec
import numpy as np

from stream_detector.arrays import Float64
from stream_detector.engine.alerts import Alert, Reason
from stream_detector.engine.assembly import assembly_layout
from stream_detector.engine.clock import CLOCK
from stream_detector.engine.episodes import SCORE, Episodes, Moment
from stream_detector.engine.intake import Intake
from stream_detector.engine.policy import EPISODE, apply_policy
from stream_detector.engine.reporting import report
from stream_detector.engine.results import Results
from stream_detector.engine.rows import Table
from stream_detector.engine.scoring.scorer import Scorer
from stream_detector.engine.streams import Streams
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
