"""Variants of the autoencoder, judged by their error alone and by the score that they feed.

python -m benchmarks.detection.variants DATA
"""

import typer

from benchmarks.detection.results import Data, Keep, Results
from benchmarks.detection.tables import main_figure, print_table, reusing_networks, run
from stream_detector_training.fit.network.autoencoder import TracedNetwork
from stream_detector_training.fit.network.quiet_tensorflow import tf

NAMES = ("bearings", "FD001", "tep")


class Masked(TracedNetwork):
    """Each window has, on average, one sensor taken from another window, and the network must restore it."""

    def shown(self, windows):
        count, sensors = tf.shape(windows)[0], windows.shape[2]
        hidden = tf.random.uniform((count, 1, sensors)) < 1 / sensors
        return tf.where(hidden, tf.roll(windows, 1, axis=0), windows)


VARIANTS = {
    "LSTM, tanh": (TracedNetwork, {}),
    "sensors masked": (Masked, {}),
    "LSTM, ReLU": (TracedNetwork, {"activation": "relu"}),
    "convolutional front": (TracedNetwork, {"network": "conv"}),
    "dropout": (TracedNetwork, {"dropout": 0.1}),
    "Gaussian dropout": (TracedNetwork, {"dropout": 0.1, "dropout_kind": "gaussian"}),
    "SELU": (TracedNetwork, {"activation": "selu", "dropout": 0.05, "dropout_kind": "alpha"}),
    "dense": (TracedNetwork, {"network": "dense"}),
}


def main(data: Data, keep: Keep = None):
    results, rows = Results(keep), []
    for title, (kind, options) in VARIANTS.items():
        with reusing_networks(kind):
            runs = {name: run(results, title, name, data, **options) for name in (*NAMES, "cycle")}
        pairs = [
            [main_figure(name, runs[name], scorer) for scorer in ("lstm_error", "score")] for name in NAMES
        ]
        rows.append(
            [
                title,
                *(f"{alone:.3f}, {score:.3f}" for alone, score in pairs),
                main_figure("cycle", runs["cycle"]),
            ]
        )
    print_table(["variant", *(f"{name}: error, score" for name in NAMES), "cycle"], rows)


if __name__ == "__main__":
    typer.run(main)
