"""The engine's last stage: turns the few rows at which something changed into alerts."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from stream_detector.arrays import Float32, Float64, UInt8
from stream_detector.engine.alerts import Alert, FileSource, TopicSource
from stream_detector.engine.episodes import SCORE, Episodes, Moment
from stream_detector.engine.policy import FIRES, RECOVERS
from stream_detector.engine.rows import RESET, Table
from stream_detector.engine.scoring.windows import Windows
from stream_detector.engine.status import Status
from stream_detector.inputs.batch import NO_STREAM, Batch, File
from stream_detector.model.file.schema import Schema
from stream_detector.model.score.decision import Decided


def report(
    episodes: Episodes, schema: Schema, batch: Batch, rows: Table, values: Float64,
    windows: Windows, decided: Decided, score: Float32, change: UInt8,
) -> Iterator[tuple[int, Alert]]:  # fmt: skip
    """Each alert, with the index in the batch of the row that caused it."""
    reset, skipped = rows["flags"] & RESET > 0, rows["status"] == Status.SKIPPED
    skipped[1:] &= ~skipped[:-1] | (np.diff(rows["slot"]) != 0)  # the first of a run closes all there is
    faults = defaultdict(list)
    for i, sensor, faulty in windows.faults.tolist():
        faults[i].append((sensor, faulty))
    for i in sorted({*np.flatnonzero(change | reset | skipped).tolist(), *faults}):
        slot, index = int(rows["slot"][i]), int(rows["index"][i])
        if not (change[i] or i in faults or slot in episodes.open):
            continue
        moment, alerts = _moment(schema, batch, rows[i], values, score[i]), []
        if reset[i] or skipped[i]:
            alerts += episodes.resolve_all(slot, moment, "reset" if reset[i] else "skipped")
        if change[i] == FIRES:
            line = windows.scored.searchsorted(i)
            expected = decided.expected(slice(line, line + 1))[0]
            alerts.append(episodes.fire(slot, moment, expected, decided.blame[line]))
        elif change[i] == RECOVERS:
            alerts += episodes.resolve(slot, SCORE, moment, "recovered")
        for sensor, faulty in faults.get(i, ()):
            if faulty:
                alerts.append(episodes.fire_fault(slot, sensor, moment))
            else:
                alerts += episodes.resolve(slot, sensor, moment, "recovered")
        yield from ((index, alert) for alert in alerts)


def _moment(schema: Schema, batch: Batch, row: np.void, values: Float64, score: float) -> Moment:
    index, time = int(row["index"]), int(row["time"])
    position, origin = int(batch.position[index]), batch.origin
    stream = None if batch.stream[index] == NO_STREAM else batch.names[batch.stream[index]]
    identity: tuple[str | int | None, ...] = (stream, time, int(row["repeat"]))
    if schema.columns.records:
        first = index
        while first and batch.position[first - 1] == position:  # one message may hold several records
            first -= 1
        identity = (*origin, position, index - first)
    source = (
        FileSource(file=origin.name, row=position)
        if isinstance(origin, File)
        else TopicSource(topic=origin.topic, partition=origin.partition, offset=position)
    )
    keep = {name: batch.extras[name][index] for name in schema.columns.keep}
    return Moment(stream, time, identity, score, values[row["line"]], keep or None, source)
