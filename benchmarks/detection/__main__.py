"""python -m benchmarks.detection DATA [--only NAME] [--development]"""

from typing import Annotated

import typer

from benchmarks.detection.measures import SCORERS
from benchmarks.detection.protocols import ASIDE, PROTOCOLS
from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import print_table, reusing_networks, run


def main(
    data: Data,
    only: Annotated[
        list[str] | None, typer.Option(help=f"One of {', '.join(PROTOCOLS)}. Repeatable.")
    ] = None,
    development: Annotated[
        bool, typer.Option(help="Show nothing of what is set aside. Use it to try ideas.")
    ] = False,
    seed: int = 0,
    keep: Keep = None,
):
    """Train and score each data set with default settings, beside the two errors alone and a random score."""
    results, rows = Results(keep), []
    with reusing_networks():
        for name in only or [name for name in PROTOCOLS if not (development and name in ASIDE)]:
            series = run(
                results, "default", name, data, lambda run: not (development and "aside" in run), seed=seed
            )
            parts = PROTOCOLS[name].parts(series)
            if development:
                parts = {"all": parts.get("development", parts["all"])}
            for measure, figure in parts["all"].items():
                split = [
                    parts.get(part, {}).get(measure, {}).get("score") for part in ("development", "aside")
                ]
                rows.append([name, measure, figure["score"], *split, *map(figure.get, SCORERS[1:])])
            wrong = [key for key, figures in series.items() if figures.get("right", {}).get("score") == 0]
            rows += [[name, f"wrong: {key}"] for key in wrong]
    print_table(
        ["data", "measure", "score", "developed on", "set aside", "LSTM error", "PCA error", "chance"], rows
    )


typer.run(main)
