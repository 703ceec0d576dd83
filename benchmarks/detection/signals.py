"""What each part of the score adds: the main figures with that part taken out.

python -m benchmarks.detection.signals DATA
"""

from contextlib import nullcontext
from unittest.mock import patch

import typer

from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import TINY_NETWORK, main_figure, print_table, run
from stream_detector.model.score import decision
from stream_detector.model.score.levels import NOW, ROUGHNESS, SHIFT, WEAR
from stream_detector_training.fit import normal

_UNLABELLED = ("tep", "smd", "skab")
_LABELLED = ("papermill", "FD001", "FD002", "cardfraud", "plant")


def changed(views, **change):
    return patch.dict(normal.RECIPE, {view: normal.RECIPE[view]._replace(**change) for view in views})


def main(data: Data, keep: Keep = None):
    results, rows = Results(keep), []
    parts = {
        "nothing": nullcontext(),
        "now": changed([NOW], weight=0),
        "wear": changed([WEAR], weight=0),
        "shift": changed([SHIFT], weight=0),
        "roughness": changed([ROUGHNESS], weight=0),
        "whitening": changed(normal.RECIPE, shrinkage=1),
        "room for drift": changed(normal.RECIPE, widening=0),
        "memory": patch.object(decision, "remember", lambda distance, *_: distance),
    }
    for part, taken_out in parts.items():
        with taken_out:
            runs = [run(results, f"without {part}", name, data, **TINY_NETWORK) for name in _UNLABELLED]
        rows.append(
            [part, *(main_figure(each, "score") for each in runs), runs[-1]["false-alarm rate"]["score"]]
        )
    print_table(["without", *_UNLABELLED, "skab false alarms"], rows)
    runs = [run(results, "without risk", name, data, score="distance", **TINY_NETWORK) for name in _LABELLED]
    print_table(
        ["without", "cycle"],
        [["the LSTM", main_figure(run(results, "without", "cycle", data, **TINY_NETWORK), "score")]],
    )
    print_table(["without", *_LABELLED], [["the risk", *(main_figure(each, "score") for each in runs)]])


if __name__ == "__main__":
    typer.run(main)
