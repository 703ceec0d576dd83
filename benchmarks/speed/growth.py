"""How time and memory grow with ten times the rows, streams, sensors or members. Each figure is one run."""

from typing import NamedTuple

import polars as pl

from benchmarks.speed.commands import ROLES, timed
from benchmarks.speed.figures import show
from benchmarks.speed.reference import COMMAND, Shape, fleet, history
from stream_detector.cli.models.retrain import KEPT

_SCORED = 10  # rows for each row of the history


class Size(NamedTuple):
    machines: int = 10
    rows: int = 1000  # of each machine
    sensors: int = 20
    by_machine: bool = False


PAIRS = {
    "rows": (Size(), Size(rows=10_000)),
    "streams": (Size(), Size(machines=100)),
    "sensors": (Size(), Size(sensors=200)),
    "members": (Size(machines=2, by_machine=True), Size(machines=20, by_machine=True)),
}


def _train_and_score(size, work):
    shape, (past, later, model) = Shape(size.sensors, streams=size.machines), _files(work)
    history(shape, size.machines, size.rows).write_parquet(past)
    rows = fleet(shape, _SCORED * size.machines * size.rows)
    rows.with_columns(pl.col("machine").str.replace("pump", "old")).write_parquet(later)
    flags = *ROLES, *["--by", "machine"] * size.by_machine
    return (
        timed(*COMMAND, "train", past, "--out", model, *flags),
        timed(*COMMAND, "score", model, later, "--out", work / "scores.csv"),
    )


def _retrain(work):
    """With the history, and as many rows again of other machines a month later."""
    past, later, model = _files(work)
    pl.read_parquet(past).with_columns(
        pl.col("machine").str.replace("old", "new"),
        pl.col("time").str.replace("-03-", "-04-"),
        pl.col("x3") + 0.001,
    ).write_parquet(later)
    return timed(*COMMAND, "retrain", model, past, later, "--out", work / "retrained.model", also=KEPT)


def _files(work):
    return work / "growth-past.parquet", work / "growth-later.parquet", work / "growth.model"


def growth(options):
    measured = {}

    def cells(small, large):
        return f"{small[0]:.1f} to {large[0]:.1f} s; {small[1]:,.0f} to {large[1]:,.0f} MB"

    def rows():
        for name, pair in PAIRS.items():
            for size in (size for size in pair if size not in measured):
                measured[size] = _train_and_score(size, options.work)
                measured[size] += (_retrain(options.work),) if name == "rows" else ()
            yield name, *(cells(*both) for both in zip(*map(measured.get, pair), strict=False))

    show("Ten times as many", ("", "train", "score", "retrain"), rows())
