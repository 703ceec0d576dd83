"""What each part of the score adds: the main figures with that part taken out.

python -m benchmarks.detection.parts DATA
"""

from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from unittest.mock import patch

import typer

from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import brief, main_figure, print_table, reusing_networks, run
from stream_detector.model.score.features import ERRORS, PCA_RESIDUAL
from stream_detector_training.fit import recipe, risk, views
from stream_detector_training.validate import calibration

UNLABELLED = ("telemetry", "tep", "smd", "skab", "wells", "cycle", "behaviours")
LABELLED = ("disks", "bearings", "papermill", "FD001", "plant")
train = import_module("stream_detector_training.train")


def changed(maker, change):
    usual = getattr(recipe, maker)
    return patch.object(recipe, maker, lambda *arguments: change(usual(*arguments)))


def without_view(name, maker="for_streams"):
    return changed(
        maker, lambda made: replace(made, views=[v for v in made.views if not v.signal.startswith(name)])
    )


def without_errors():
    """The experts get zeros in place of the distances and the PCA error."""

    def blinded(experts, features, signals, *rest):
        features.block(signals, ERRORS)[:] = 0
        return risk.fit_experts(experts, features, signals, *rest)

    return patch("stream_detector_training.fit.fitting.fit_experts", blinded)


def table(results, data, names, parts):
    rows = []
    for part, taken_out in parts.items():
        options = taken_out if isinstance(taken_out, dict) else {}
        with nullcontext() if isinstance(taken_out, dict) else taken_out:
            title = "default" if part == "nothing" else f"without {part}"
            rows.append(
                [
                    part,
                    *(main_figure(n, run(results, title, n, data, brief, seed=0, **options)) for n in names),
                ]
            )
    print_table(["without", *names], rows)


def main(data: Data, keep: Keep = None):
    results = Results(keep)
    distance = {"nothing": {}} | {
        name: without_view(name)
        for name in ("now", "wear", "shift", "roughness", "network", "curves", "shape")
    }
    distance |= {
        "room for drift": patch.object(views, "_DRIFT_ROOM", 0),
        "memory": changed("for_streams", lambda made: replace(made, memory=None)),
        "caution": patch.object(calibration, "_CAUTION", 0),
    }
    learnt = {
        "nothing": {},
        "the risk": {"score": "distance"},
        "the expert on levels": patch.object(train, "experts_for", lambda *_: (risk.CHANGES,)),
        "the distances and errors": without_errors(),
    }
    with reusing_networks():
        table(results, data, UNLABELLED, distance)
        table(results, data, LABELLED, learnt)
        table(results, data, ["records"], {"nothing": {}, "PCA": without_view(PCA_RESIDUAL, "for_records")})


if __name__ == "__main__":
    typer.run(main)
