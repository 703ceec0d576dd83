"""How many warnings survive what a plant's network does to rows.

    python -m benchmarks.network [--seeds 3] [--days 14] [--model FILE]

For each seed, a model is trained on one run of the simulated plant, and judged on another run: intact, and then
under each disturbance. With --model, that model is judged on every run. The exit status is 1 if a share is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.demo.plant import history
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.reader import read_batches
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS
from stream_detector_training.evaluation.backtest import backtest
from stream_detector_training.measures.warned import judge

DAY = 1440  # rows
MORE_FALSE_ALARMS = 1.5  # times the intact run's, at most

Rng = np.random.Generator


def _numbers(rows: Batch) -> Int64:
    return np.arange(len(rows))


def dropouts(rows: Batch, rng: Rng) -> Batch:
    """Three rows are lost, four times a day."""
    return rows[np.flatnonzero((_numbers(rows) + 7) % 360 >= 3)]


def shuffled(rows: Batch, rng: Rng) -> Batch:
    """Each row is delayed by up to six intervals."""
    return rows[np.argsort(_numbers(rows) + rng.uniform(0, 6, len(rows)))]


def newest_first(rows: Batch, rng: Rng) -> Batch:
    """A gateway sends batches of five, each with its newest row first."""
    return rows[np.lexsort((-_numbers(rows), _numbers(rows) // 5))]


def resent(rows: Batch, rng: Rng) -> Batch:
    """Once a day a bridge reconnects, and sends its last two hours again."""
    days = np.split(_numbers(rows), range(DAY, len(rows), DAY))
    return rows[np.concatenate([np.append(day, day[-120:]) for day in days])]


def backfilled(rows: Batch, rng: Rng) -> Batch:
    """Once a day a gateway is offline for two hours, and uploads its buffer half an hour after its return."""
    day, minute = np.divmod(_numbers(rows), DAY)
    arrival = np.where((minute >= 600) & (minute < 720), day * DAY + 750.5, _numbers(rows))
    return rows[np.argsort(arrival, kind="stable")]


def stamped_on_arrival(rows: Batch, rng: Rng) -> Batch:
    """Rows have no time of their own, and are stamped 2 ms apart as each burst of five arrives."""
    burst, place = np.divmod(_numbers(rows), 5)
    return replace(rows, time=rows.time.take(burst * 5 + 4, mode="clip") + place * TICKS // 500)


def slowed(rows: Batch, rng: Rng) -> Batch:
    """The device reports a quarter as often. An event is marked on the first row that is sent from it on."""
    assert rows.label is not None
    return replace(rows[::4], label=np.diff(rows.label.cumsum()[::4], prepend=0) > 0)


def in_parts(rows: Batch, rng: Rng) -> Batch:
    """Each sensor comes in a message of its own."""
    sensors = rows.values.shape[1]
    parts = rows[_numbers(rows).repeat(sensors)]
    return replace(parts, values=np.where(np.tile(np.eye(sensors), (len(rows), 1)), parts.values, np.nan))


SHARES: dict[Callable[[Batch, Rng], Batch], float] = {
    dropouts: 0.9,
    shuffled: 0.9,
    newest_first: 0.9,
    resent: 0.9,
    backfilled: 0.8,
    stamped_on_arrival: 0.9,
    slowed: 0.6,
    in_parts: 0.9,
}
"""The share of the intact run's warnings that each disturbance must leave."""


class Figures(NamedTuple):
    warnings: int
    false_alarms: int
    sensor_faults: int


def plant_rows(model: Model, days: int, seed: int) -> Batch:
    return joined(read_batches([history(days, seed)], model.schema, label="failure"))


def disturbed(rows: Batch, disturb: Callable[[Batch, Rng], Batch], seed: int) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    for stream in np.unique(rows.stream):
        yield disturb(rows[np.flatnonzero(rows.stream == stream)], rng)


def figures(model: Model, batches: Iterator[Batch]) -> Figures:
    test = backtest(model, batches, model.manifest.horizon)
    outcome = judge(test.timeline, test.rows["alerting"])
    return Figures(int(outcome.warned.sum()), int(outcome.false.sum()), test.sensor_faults)


def _trained(days: int, seed: int) -> Model:
    from stream_detector import train

    rows = history(days, seed).drop("cause")
    model: Model = train(
        rows, time="time", stream="pump", label="failure", horizon="60m", where="speed_rpm>0"
    )
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--model")
    options, missed = parser.parse_args(), False
    print(
        "| seed | case | warnings | false alarms | sensor faults | |\n| --- | --- | --- | --- | --- | --- |"
    )
    for seed in range(1, options.seeds + 1):
        model = Model.load(options.model) if options.model else _trained(options.days, 100 + seed)
        rows = plant_rows(model, options.days, 200 + seed)
        intact = figures(model, iter([rows]))
        print(f"| {seed} | intact | {' | '.join(map(str, intact))} | |")
        for disturb, share in SHARES.items():
            found = figures(model, disturbed(rows, disturb, seed))
            few = found.warnings < share * intact.warnings
            noisy = found.false_alarms > MORE_FALSE_ALARMS * intact.false_alarms
            verdict = ", ".join(["too few warnings"] * few + ["too many false alarms"] * noisy)
            print(f"| {seed} | {disturb.__name__} | {' | '.join(map(str, found))} | {verdict} |", flush=True)
            missed |= few or noisy
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
