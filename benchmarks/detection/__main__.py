"""python -m benchmarks.detection DATA [--quick] [--only NAME]"""

from typing import Annotated

import numpy as np
import typer

from benchmarks.detection.protocols import BUDGETS, PROTOCOLS, SCORERS, averaged
from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import TINY_NETWORK, main_figure, print_table, run

_RANDOM = ("papermill", "FD001", "FD002", "cardfraud", "plant", "cycle")
"""Elsewhere the seed does not change the score, so one is run."""

_QUICK = ("FD001", "records", "tep", "smd")
_AT_BUDGET = ("events caught", "false alarms in 1,000 rows", "normal rows above")


def main(
    data: Data,
    only: Annotated[
        list[str] | None, typer.Option(help=f"One of {', '.join(PROTOCOLS)}. Repeatable.")
    ] = None,
    quick: Annotated[bool, typer.Option(help="One seed, a tiny network, and the small data sets.")] = False,
    seeds: int = 3,
    keep: Keep = None,
):
    """Train and score each data set with default settings, beside the two errors alone and a random score."""
    results, options, rows, by_budget = Results(keep), TINY_NETWORK if quick else {}, [], []
    for name in only or (_QUICK if quick else PROTOCOLS):
        count = seeds if name in _RANDOM and not quick else 1
        runs = [run(results, "default", name, data, seed=seed, **options) for seed in range(count)]
        figures, spread = averaged(runs), np.array([main_figure(each, "score") for each in runs])
        for budget in BUDGETS:
            if f"events caught at {budget}" in figures:
                by_budget.append(
                    [name, budget, *(figures.pop(f"{m} at {budget}")["score"] for m in _AT_BUDGET)]
                )
        for index, (measure, figure) in enumerate(figures.items()):
            by_seed = f"{spread.min():.3f} to {spread.max():.3f}" if count > 1 and not index else None
            rows.append([name, measure, figure["score"], by_seed, *map(figure.get, SCORERS[1:])])
    print_table(
        ["data", "measure", "score", "by seed", "LSTM error", "PCA error", "score with LSTM", "chance"], rows
    )
    print_table(["data", "budget", *_AT_BUDGET], by_budget)


typer.run(main)
