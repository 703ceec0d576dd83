"""Shared by the tests of `compare` and `retrain`."""

from functools import cache

import polars as pl

from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.reader import read_batches
from stream_detector_training.retraining.marks import Mark
from stream_detector_training.retraining.retrain import Listener, retrain
from tests.support.histories import failing, machine, quick

LEARNT = 1200
"""The rows of each machine that the live models were trained on."""


@cache
def lone():
    """A healthy machine, and a model of its first rows."""
    rows = machine(7200)
    return rows, quick(rows[:LEARNT])


@cache
def fleet():
    """Three healthy machines, and a model of their first rows."""
    rows = [machine(7200, seed, name, offset=seed) for seed, name in enumerate("abc")]
    return rows, quick(together(rows, 0, LEARNT), stream="machine")


@cache
def warning():
    """A machine that fails every 200 rows, and a model that warns of it."""
    rows = failing(7200)
    return rows, quick(rows[:2400], label="failed", horizon=20)


def together(machines, start, stop):
    return pl.concat(rows[start:stop] for rows in machines).sort("time", maintain_order=True)


def batch_of(model, frame):
    label = model.schema.columns.label
    return joined(read_batches([frame], model.schema, label=label if label in frame.columns else None))


def ticks_of(frame, row):
    return frame["time"].dt.epoch("us")[row]


def mark(frame, start, stop, verdict=None, stream="default", **more):
    """Of the episode on these rows of one machine. It is open if `stop` is None."""
    return Mark(
        stream, ticks_of(frame, start), stop and ticks_of(frame, stop), verdict, open=not stop, **more
    )


def retrained(model, frame, marks=(), said=None):
    return retrain(model, batch_of(model, frame), marks, Listener(([] if said is None else said).append))
