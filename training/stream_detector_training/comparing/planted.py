"""Faults that are planted in real rows, to show without any label whether a model has gone deaf.

A fault is a step on one sensor of one stream. Each model meets the same ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Int64
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.engine.rows import Table
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.schema import Schema
from stream_detector.model.model import Bundle
from stream_detector.parallel import cores
from stream_detector_training.measures.timeline import spans

SIZES: Final = (1, 2, 4, 8)
"""In standard deviations of the sensor within its stream."""

_MOST: Final = 200
_LENGTH: Final = 24  # rows
_APART: Final = 5  # lengths from one fault to the next, so that its episode has ended


class Fault(NamedTuple):
    rows: slice  # of the timeline
    numbers: tuple[int, int]  # the first and the last, among all the rows read
    stream: str | None  # None for a record
    sensor: str
    size: int
    change: float  # in the user's units


def choose_faults(
    rows: Table, names: Sequence[str], quiet: Bool, firsts: Bool, schema: Schema, sensors: Sequence[str],
    batches: Iterable[Batch],
) -> list[Fault]:  # fmt: skip
    """On these `sensors`, within the `quiet` ones of the timeline's `rows`. `firsts` marks where a stream begins."""
    records, rng = schema.columns.records, np.random.default_rng(0)
    start, stop = spans(quiet, firsts)
    length = min(_LENGTH, int(np.quantile(stop - start, 0.75))) if len(start) else 1
    places = _places(start, stop, length)
    places = np.sort(rng.permutation(places)[:_MOST])
    streams = [None if records else names[code] for code in rows["stream"][places].tolist()]
    spreads, faults = _spreads(batches, schema, set(streams)), list[Fault]()
    for first, stream in zip(places.tolist(), streams, strict=True):
        if varying := [sensor for sensor in sensors if spreads.get((stream, sensor), 0) > 0]:
            sensor, size = varying[rng.integers(len(varying))], SIZES[len(faults) % len(SIZES)]
            own, change = slice(first, first + length), size * spreads[stream, sensor] * rng.choice([-1, 1])
            numbers = int(rows["number"][own].min()), int(rows["number"][own].max())
            faults.append(Fault(own, numbers, stream, sensor, size, change))
    return faults


def caught(model: Bundle, batches: Iterable[Batch], faults: Sequence[Fault], rows: Table) -> Bool:
    """(faults,) it alerts during each. Where it alerts anyway, as `rows` shows, nobody would notice the fault."""
    streams, chosen = {fault.stream for fault in faults}, list[Bool]()

    def of_faulty_streams() -> Iterator[Batch]:
        for batch in _plant(batches, model.schema, faults):
            chosen.append(_in_streams(batch, model.schema, streams))
            yield batch[np.flatnonzero(chosen[-1])]

    scored = [one.alerting for one in process_history(Engine(model), of_faulty_streams(), threads=cores())]
    alerting = np.concatenate(chosen)
    alerting[np.flatnonzero(alerting)] = np.concatenate(scored)
    return np.array(
        [alerting[rows["number"][f.rows]].any() and not rows["alerting"][f.rows].any() for f in faults],
        np.bool_,
    )


def _places(start: Int64, stop: Int64, length: int) -> Int64:
    """The first rows of faults that fit in these stretches, counting back from each one's end."""
    counts = (stop - start + (_APART - 1) * length) // (_APART * length)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    places: Int64 = np.repeat(stop - length, counts) - within * _APART * length
    return places


def _in_streams(batch: Batch, schema: Schema, streams: set[str | None]) -> Bool:
    """Records have no streams, so all of them count."""
    if schema.columns.records:
        return np.ones(len(batch), np.bool_)
    return batch.stream_column().is_in(list(streams)).fill_null(False).to_numpy()


def _spreads(
    batches: Iterable[Batch], schema: Schema, streams: set[str | None]
) -> dict[tuple[str | None, str], float]:
    """The standard deviation of each sensor in each of these streams, or in all records."""
    parts = []
    for whole in batches:
        batch = whole[np.flatnonzero(_in_streams(whole, schema, streams))]
        width = batch.values.shape[1]
        stream = batch.stream_column().gather(np.repeat(np.arange(len(batch)), width))
        cells = pl.DataFrame(
            {
                "stream": stream.clear(len(stream)) if schema.columns.records else stream,
                "sensor": np.tile(np.arange(width), len(batch)) if batch.tag is None else batch.tag,
                "value": batch.values.ravel(),
            }
        ).filter(pl.col("value").is_finite(), pl.col("sensor") >= 0)
        value = pl.col("value")
        parts.append(cells.group_by("stream", "sensor").agg(n=pl.len(), mean=value.mean(), var=value.var(0)))
    n, mean = pl.col("n"), pl.col("mean")
    variance = (n * (pl.col("var") + (mean - (n * mean).sum() / n.sum()) ** 2)).sum() / n.sum()
    found = pl.concat(parts).group_by("stream", "sensor").agg(variance.sqrt())
    return {(stream, schema.sensors[sensor]): spread for stream, sensor, spread in found.iter_rows()}


def _plant(batches: Iterable[Batch], schema: Schema, faults: Sequence[Fault]) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        values = batch.values.copy()
        for fault in faults:
            first, last = fault.numbers
            at = np.arange(max(first - done, 0), min(last + 1 - done, len(batch)))
            if len(at) and fault.stream is not None:
                at = at[(batch[at].stream_column() == fault.stream).fill_null(False).to_numpy()]
            sensor = schema.sensors.index(fault.sensor)
            values[(at, sensor) if batch.tag is None else (at[batch.tag[at] == sensor], 0)] += fault.change
        yield replace(batch, values=values)
        done += len(batch)
