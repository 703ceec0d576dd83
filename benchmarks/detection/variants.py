"""Each variant of the autoencoder, judged by its error alone.

python -m benchmarks.detection.variants DATA
"""

from unittest.mock import patch

import numpy as np
import typer

from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import main_figure, print_table, run
from stream_detector_training.validate import selection

VARIANTS = {
    "LSTM, tanh": {"network": "lstm", "activation": "tanh"},
    "LSTM, ReLU": {"network": "lstm", "activation": "relu"},
    "convolutional front": {"network": "conv", "activation": "tanh"},
    "dropout 0.1": {"network": "lstm", "activation": "tanh", "dropout": 0.1},
    "Gaussian dropout 0.1": {
        "network": "lstm",
        "activation": "tanh",
        "dropout": 0.1,
        "dropout_kind": "gaussian",
    },
    "SELU, alpha dropout 0.05": {
        "network": "lstm",
        "activation": "selu",
        "dropout": 0.05,
        "dropout_kind": "alpha",
    },
    "dense": {"network": "dense", "activation": "tanh"},
}
NAMES = ("papermill", "FD001", "FD002", "tep", "smd")


def _no_errors(sample, *_):
    return np.ones((2, len(sample.rows)), np.float32)


def main(data: Data, keep: Keep = None):
    results, rows = Results(keep), []
    for title, options in VARIANTS.items():
        with patch.object(selection, "cross_fit_errors", _no_errors):  # they would triple the time
            runs = [run(results, "variant", name, data, score="distance", **options) for name in NAMES]
        figures = [main_figure(each, "lstm_error") for each in runs]
        cycle = main_figure(run(results, "variant", "cycle", data, **options), "score")
        rows.append([title, *figures, np.mean(figures), cycle])
    print_table(["variant", *NAMES, "mean", "score on cycle"], rows)


if __name__ == "__main__":
    typer.run(main)
