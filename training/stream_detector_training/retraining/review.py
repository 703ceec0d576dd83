"""Decides which rows are events, which may be learnt as normal, and which are in doubt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Int64, UInt8
from stream_detector.engine.rows import Table
from stream_detector.engine.status import Status
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.schema import Schema
from stream_detector_training.data.sample import CLEARED, DOUBTFUL
from stream_detector_training.fit.recipe import SETTLING
from stream_detector_training.measures.timeline import NEAR, Timeline, spans, timeline_of
from stream_detector_training.retraining.drift import Drift, find_drifts
from stream_detector_training.retraining.marks import Mark, Repair
from stream_detector_training.retraining.replay import Replay
from stream_detector_training.retraining.steps import steps_in

LASTING: Final = 2 * SETTLING
"""With so many rows in false alarms, a machine's normal may have changed."""

_NEVER: Final = 2**63 - 1
_LATER: Final = 10  # rows by which an episode of the replay may begin later than the worker's did


@dataclass(frozen=True)
class Review:
    """Each mask has a line for each row of the replay."""

    replay: Replay
    batch: Batch  # with the events that verdicts gave
    timeline: Timeline
    cleared: Bool  # in an episode that was marked false
    suspect: Bool  # in or beside an episode without such a mark, or in an event's build-up
    drifting: Bool  # none of those, but in a drift
    pending: Bool  # within the horizon of its stream's end, so that an event may yet follow it
    drifts: list[Drift]
    verdicts: Counter[str]  # of those that fell on these rows

    @property
    def doubtful(self) -> Bool:
        return self.timeline.normal & (self.suspect | self.drifting | self.pending)

    @property
    def trusted(self) -> Bool:
        """The rows that teach something: the normal ones, the events and those that lead up to them."""
        scored = self.replay.rows["status"] != Status.SKIPPED
        trusted: Bool = (scored & ~self.doubtful) | self.replay.rows["label"]
        return trusted

    def for_training(self, records: bool) -> tuple[Batch, UInt8]:
        """The batch from each stream's first trusted row to its last, and the review of each of its rows.

        A stream must not settle on doubtful rows, nor be remembered by them.
        """
        batch, number = self.batch, self.replay.rows["number"]
        review, keep = np.zeros(len(batch), np.uint8), np.zeros(len(batch), np.bool_)
        review[number] = np.where(self.doubtful, DOUBTFUL, self.cleared * CLEARED)
        keep[number] = self.trusted
        if not records:
            trusted = pl.col("keep").cum_max().over("stream") & pl.col("keep").cum_max(reverse=True).over(
                "stream"
            )
            keep = pl.DataFrame({"keep": keep, "stream": batch.stream}).select(trusted).to_series().to_numpy()
        return batch[np.flatnonzero(keep)], review[keep]

    def steps(self, *, learnt: bool = False) -> list[Repair]:
        """Where a stream's trusted rows step to a new level for good, so that it should settle again.

        With `learnt`, only the steps that the replayed model knows: those in its own rows, towards what it expects.
        """
        rows, found = self.replay.rows, list[Repair]()
        calm = (
            self.timeline.normal & ~self.doubtful & ~np.isnan(rows["score"]) & (rows["seen"] | (not learnt))
        )
        for name, own in self.replay.streams.items():
            times, steps = rows["time"][own][calm[own]], steps_in(self.replay.residuals[own][calm[own]])
            found += [Repair(str(name), int(times[s.row]) - 1) for s in steps if s.inwards or not learnt]
        return found

    def doubts(self) -> list[Mark]:
        """The stretches for the next retraining to remember. It will judge a drift that still goes on by itself."""
        rows, names = self.replay.rows, [*self.replay.names, None]
        last_trusted = np.maximum.reduceat(
            np.arange(len(rows)) * self.trusted, np.flatnonzero(self.replay.firsts)
        )
        over = np.arange(len(rows)) < last_trusted[self.replay.firsts.cumsum() - 1]
        start, stop = spans(self.suspect | (self.drifting & over), self.timeline.begins)
        found = np.column_stack([rows["stream"][start], rows["time"][start], rows["time"][stop - 1]])
        return [Mark(names[stream], first, last) for stream, first, last in found.tolist()]


def review(
    replay: Replay, batch: Batch, schema: Schema, horizon: int | None, marks: Sequence[Mark]
) -> Review:
    """`replay` is the live model's. Where it was trained on the rows, `marks` also hold what was doubted then."""
    records, timed = schema.columns.records, schema.time_kind != "none"
    # 1. The episodes. Without times, nothing is remembered of those among earlier rows, so they are found again.
    alerted = replay.rows["alerting"] & ~(replay.rows["seen"] & timed)
    cleared, verdicts, real = np.zeros_like(alerted), Counter[str](), list[tuple[Mark, Int64]]()
    for mark in marks if timed else ():
        if len(own := _rows_of(replay, mark, records)):
            (cleared if mark.verdict == "false" else alerted)[own] = True
            verdicts.update(filter(None, [mark.verdict]))
            real += [(mark, own)] * (mark.verdict == "real")
    # 2. The events.
    replay, batch = _with_events(replay, batch, real, horizon)
    rows = replay.rows
    timeline = timeline_of(rows, horizon, records, "stream")
    eventful = timeline.positive | rows["label"]
    if horizon:
        cleared &= ~timeline.before_events(NEAR * horizon)
    cleared &= ~eventful
    # 3. What leads up to either, or follows it: the rows around it that score higher than their stream usually does.
    seeds = (alerted | eventful) & ~cleared
    repairs = np.zeros(len(batch), np.int64) if batch.repairs is None else batch.repairs
    lives = (timeline.begins | rows["label"] | (np.diff(repairs[rows["number"]], prepend=0) != 0)).cumsum()
    suspect = seeds if records else _grown(seeds, _elevated(rows, lives) & ~cleared, timeline.begins)
    if horizon:  # one that dies away soon after an event teaches the risk that the danger is over
        rest = suspect & ~eventful
        suspect = eventful | _grown(rest & ~timeline.after_events(NEAR * horizon), rest, timeline.begins)
    # 4. Faults that have not alerted yet.
    lives[~timeline.normal | np.isnan(rows["score"])] = -1
    calendar = rows["time"] if schema.time_kind == "date" else None
    drifts = [] if records else find_drifts(replay.residuals, lives, cleared, calendar)
    drifting = np.zeros_like(suspect)
    for drift in drifts:  # what the live model has learnt stays learnt, or ever less would be left
        drifting[drift.rows] = ~cleared[drift.rows] & ~(rows["seen"][drift.rows] & timed)
    ends = np.append(np.flatnonzero(replay.firsts)[1:], len(rows)) - 1
    pending = rows["time"][ends][replay.firsts.cumsum() - 1] - rows["time"] < (horizon or -_NEVER)
    suspect &= timeline.normal
    return Review(replay, batch, timeline, cleared, suspect, drifting & ~suspect, pending, drifts, verdicts)


def _rows_of(replay: Replay, mark: Mark, records: bool) -> Int64:
    """Where its end is not known, it lasts as long as the replay's episode at its start, if there is one."""
    if records:  # several may have one time
        own = replay.between(mark.stream, mark.start, mark.start)
        return own[replay.rows["alerting"][own]] if replay.rows["alerting"][own].any() else own[:1]
    own = replay.between(mark.stream, mark.start, _NEVER if mark.end is None else mark.end)
    if mark.end is not None or not len(own) or (mark.open and not mark.verdict):
        return own
    alerting = replay.rows["alerting"][own]
    if not alerting[:_LATER].any():
        return own if mark.open else own[replay.rows["time"][own] == mark.start]
    first = int(alerting.argmax())
    return own[: first + int(np.append(alerting[first:], False).argmin()) + 1]


def _with_events(
    replay: Replay, batch: Batch, real: Sequence[tuple[Mark, Int64]], horizon: int | None
) -> tuple[Replay, Batch]:
    """A real episode is an event. With a horizon it warned of one, which came when it ended.

    If the labels already have that event, the verdict adds only its cause.
    """
    rows, label, cause = replay.rows.copy(), np.zeros(len(batch), np.bool_), np.full(len(batch), None, object)
    for mark, own in real:
        last = int(rows["time"][own[-1]])
        near = replay.between(mark.stream, mark.start, last + horizon) if horizon else own
        if not len(event := near[replay.rows["label"][near]]):
            goes_on = own[-1] == replay.streams[mark.stream].stop - 1 and last != mark.end
            event = own if not horizon else own[:0] if goes_on or mark.open else own[-1:]
            rows["label"][event] = label[rows["number"][event]] = True
        cause[rows["number"][event]] = mark.cause or None
    if label.any():
        batch = replace(batch, label=label if batch.label is None else batch.label | label)
    if cause.astype(bool).any():
        given = batch.cause
        batch = replace(batch, cause=cause if given is None else np.where(given.astype(bool), given, cause))
    return replace(replay, rows=rows), batch


def _elevated(rows: Table, lives: Int64) -> Bool:
    """The rows that score above the median of the quiet ones between the same two events."""
    frame = pl.DataFrame({name: np.ascontiguousarray(rows[name]) for name in ("score", "alerting")})
    score = pl.col("score").fill_nan(None)
    above = score > score.filter(~pl.col("alerting")).median().over("life")
    return frame.with_columns(life=lives).select(above.fill_null(False)).to_series().to_numpy()


def _grown(seeds: Bool, beside: Bool, begins: Bool) -> Bool:
    """The seeds, and each stretch of `beside` that touches one."""
    both = seeds | beside
    stretch = (begins | ~np.roll(both, 1)).cumsum()
    grown: Bool = both & (np.bincount(stretch, seeds) > 0)[stretch]
    return grown
