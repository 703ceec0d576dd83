"""The engine's last stage: turns the few rows at which something changed into alerts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Float32, Int64, UInt8
from stream_detector.engine.alerting.alerts import Alert, FileSource, TopicSource
from stream_detector.engine.alerting.episodes import SCORE, UNWATCHED, Episodes, Moment
from stream_detector.engine.alerting.policy import FIRES, RECOVERS
from stream_detector.engine.intake.intake import Admitted
from stream_detector.engine.rows import RESET, WATCHED_AGAIN, Table
from stream_detector.engine.scoring.scored import Scored
from stream_detector.engine.status import Problem, Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.inputs.batch import NO_STREAM, File
from stream_detector.model.jit import compiled


class Raised(NamedTuple):
    turn: int  # the index in the batch of the row at whose arrival it was raised
    number: int  # of the row that caused it, as in `Results.number`
    alert: Alert


def report(
    episodes: Episodes, admitted: Admitted, found: Scored, score: Float32, change: UInt8
) -> Iterator[Raised]:
    """The alerts of a chunk of the admitted rows."""
    rows, windows, faults = found.rows, found.windows, defaultdict(list)
    for i, sensor, faulty in windows.faults.tolist():
        faults[i].append((sensor, faulty))
    strangers = found.strangers()
    eventful = sorted({*_eventful(rows, change).tolist(), *faults, *strangers})
    if not eventful:
        return
    for i, source in zip(eventful, admitted.sources[rows["source"][eventful]], strict=True):
        row = rows[i]
        slot, problem = int(row["slot"]), int(row["problem"])
        if not (change[i] or problem or i in faults or i in strangers or slot in episodes.open):
            continue
        moment, alerts = _moment(admitted, row, source, score[i]), []
        reset, skipped = row["flags"] & RESET, row["status"] == Status.SKIPPED
        if row["notes"] & WATCHED_AGAIN:
            alerts += episodes.resolve(slot, UNWATCHED, moment, "skipped" if skipped else "recovered")
        if reset or skipped:
            alerts += episodes.resolve_all(slot, moment, "reset" if reset else "skipped", but=UNWATCHED)
        if problem and not (problem == Problem.NO_VALUES and _all_faulty(episodes, slot, moment)):
            alerts.append(episodes.fire_unwatched(slot, Problem(problem), moment))
        if i in strangers:
            alerts.append(episodes.fire_unfamiliar(slot, strangers[i], moment))
        if change[i] == RECOVERS:
            alerts += episodes.resolve(slot, SCORE, moment, "recovered")
        elif change[i]:
            explanation = found.explain(int(windows.scored.searchsorted(i)))
            alerts.append(episodes.fire(slot, moment, explanation, critical=change[i] != FIRES))
        for sensor, faulty in faults.get(i, ()):
            if not faulty:
                alerts += episodes.resolve(slot, sensor, moment, "recovered")
            elif not _is_reported(episodes, slot, sensor, moment):
                alerts.append(episodes.fire_fault(slot, sensor, moment))
        yield from (Raised(int(row["index"]), int(source["number"]), alert) for alert in alerts)


@compiled
def _eventful(rows: Table, change: UInt8) -> Int64:
    """The rows at which an episode may begin or end. Of a run of skipped rows, the first closes all there is."""
    found, count = np.empty(len(rows), np.int64), 0
    for i in range(len(rows)):
        row, before = rows[i], rows[i - 1]
        goes_on = i > 0 and before.slot == row.slot and before.status == row.status
        stops = row.status == Status.SKIPPED.value and not goes_on
        if change[i] or row.problem or row.notes & WATCHED_AGAIN or row.flags & RESET or stops:
            found[count], count = i, count + 1
    return found[:count]


def _all_faulty(episodes: Episodes, slot: int, moment: Moment) -> bool:
    """Whether every sensor has a sensor_fault open, which leaves nothing to add."""
    return moment.values is not None and all(episodes.is_open(slot, s) for s in range(len(moment.values)))


def _is_reported(episodes: Episodes, slot: int, sensor: int, moment: Moment) -> bool:
    """Whether the sensor is missing from a stream that is known to be unwatched."""
    return moment.values is not None and np.isnan(moment.values[sensor]) and episodes.is_open(slot, UNWATCHED)


def _moment(admitted: Admitted, row: np.void, source: np.void, score: float) -> Moment:
    batch, origin, position = admitted.sources.batch, source["origin"], int(source["position"])
    index, time = int(row["index"]), int(row["time"])
    stream = None if batch.stream[index] == NO_STREAM else batch.names[batch.stream[index]]
    identity: tuple[str | int | None, ...] = (stream, time, int(row["repeat"]))
    if row["slot"] == NO_SLOT:  # a record is known by its place, and one message may hold several
        first = index
        while first and batch.position[first - 1] == position:
            first -= 1
        identity = (*origin, position, index - first)
    published = (
        FileSource(file=origin.name, row=position)
        if isinstance(origin, File)
        else TopicSource(topic=origin.topic, partition=origin.partition, offset=position)
    )
    has_values = row["status"] <= Status.SKIPPED or row["status"] == Status.NO_VALUES
    values = admitted.values[row["line"]] if has_values else None
    keep = dict(zip(admitted.sources.kept, source["keep"], strict=True))
    return Moment(stream, time, identity, score, values, keep or None, published)
