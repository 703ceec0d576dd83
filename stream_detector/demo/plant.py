"""The simulated plant: six pumps that run until they fail, are repaired, and run again."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, islice
from typing import Final

import numpy as np
import polars as pl

from stream_detector.demo.pump import DAY, life, pump_offsets

PUMPS: Final = 6
START: Final = datetime(2026, 3, 1, tzinfo=UTC)
TRAINING_SEED, HISTORY_SEED, DEMO_SEED = range(3)


def plant_days(seed: int, start: datetime = START) -> Iterator[pl.DataFrame]:
    """A day of rows at a time, for ever, in time order: time, pump, the sensors, failure and cause."""
    time = pl.lit(start) + pl.duration(minutes="minute")
    for day in zip(*(_pump_days(number, seed) for number in range(1, PUMPS + 1)), strict=True):
        rows = pl.concat(day).sort("minute", maintain_order=True)
        yield rows.select(time.alias("time"), "pump", pl.exclude("minute", "pump"))


def history(days: int, seed: int, start: datetime = START) -> pl.DataFrame:
    return pl.concat(islice(plant_days(seed, start), days))


def _pump_days(number: int, seed: int) -> Iterator[pl.DataFrame]:
    rng, offsets = np.random.default_rng([seed, number]), pump_offsets(number)
    rows = life(rng, offsets, 0)
    for first in count(0, DAY):
        while len(rows) <= DAY:
            rows = pl.concat([rows, life(rng, offsets, first + len(rows))])
        yield rows.head(DAY).with_columns(pump=pl.lit(f"pump-{number}"))
        rows = rows.slice(DAY)
