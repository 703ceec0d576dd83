"""Running batches through an engine, and comparing what comes out."""

import numpy as np
import polars as pl

from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from tests.support.models import make_batch, normal_rows


def run(model, batch, size=None, engine=None):
    """The scores table and the alerts, in batches of `size`."""
    engine, size = engine or Engine(model), size or len(batch)
    results = [engine.process(batch[start : start + size]) for start in range(0, len(batch), size)]
    return pl.concat([r.frame() for r in results]), [alert for r in results for alert in r.alerts]


def run_history(model, batch, size=None):
    """As `run`, but as for a file: a row that waited has its score in its own line."""
    size = size or len(batch)
    results = list(
        process_history(Engine(model), (batch[at : at + size] for at in range(0, len(batch), size)))
    )
    return pl.concat([r.frame() for r in results]), [alert for r in results for alert in r.alerts]


def statuses(model, times, values=None):
    values = normal_rows(len(times)) if values is None else values
    return run(model, make_batch(values, times))[0]["status"].to_list()


def summary(alerts):
    return [(alert.kind, alert.state, alert.reason) for alert in alerts]


def rough_batch(seed, sensors=4, streams=5, n=900):
    """Interleaved streams with faults, missing, frozen and huge values, and every trouble with time."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(streams, size=n)
    values, times = normal_rows(n, sensors, seed), np.zeros(n)
    running, service = np.ones(n, int), np.zeros(n, int)
    for stream in range(streams):
        own = np.flatnonzero(ids == stream)
        steps = rng.choice([1, 0, -2, 50, -400], len(own), p=[0.93, 0.03, 0.02, 0.015, 0.005])
        times[own] = np.cumsum(steps)
        starts = rng.integers(len(own), size=4)
        fault, frozen, lost, stopped = (own[start : start + rng.integers(5, 40)] for start in starts)
        values[fault, rng.integers(sensors)] += 25
        values[frozen, rng.integers(sensors)] = 50.5
        values[lost, rng.integers(sensors)] = np.nan
        running[stopped[:4]] = 0
        service[own[rng.integers(len(own)) :]] = 1
        again = np.flatnonzero(steps[1:] == 0)[::2]
        values[own[again + 1]] = values[own[again]]
    values[rng.random(values.shape) < 0.005] = np.nan
    values[rng.random(values.shape) < 0.001] = 1e308
    values[rng.random(n) < 0.005] = np.nan
    if seed % 2:  # the later rows of a stream come in two parts, and some rows change places
        own = np.flatnonzero(ids == 0)[60:]
        firsts, seconds = own[:-1:2], own[1::2]
        times[seconds], values[firsts, : sensors // 2], values[seconds, sensors // 2 :] = (
            times[firsts],
            np.nan,
            np.nan,
        )
        own = np.flatnonzero(ids == 1)
        times[own] = times[own[np.argsort(np.arange(len(own)) + rng.uniform(0, 4, len(own)))]]
    extras = {
        "running": running.astype(str),
        "service": service.astype(str),
        "job": [f"j{i}" for i in range(n)],
    }
    return make_batch(values, times, [f"m{i}" for i in ids], extras)


ROUGH_COLUMNS = {"where": "running==1", "reset_on": "service", "keep": "job"}
