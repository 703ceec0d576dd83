"""Running protocols, and printing their figures as Markdown."""

import hashlib
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

from benchmarks.detection.protocols import PROTOCOLS
from stream_detector import train
from stream_detector_training.fit.network import autoencoder


@contextmanager
def reusing_networks(kind=autoencoder.TracedNetwork):
    """Trace each design of network once, and train it once on each table. No figure changes."""
    trained = {}

    class Reused(kind):
        def fit(self, table, training, validation, *rest):
            windows = table[training].tobytes() + training.tobytes() + validation.tobytes()
            key = self, hashlib.sha256(windows).digest(), rest[1:]
            if key not in trained:
                trained[key] = super().fit(table, training, validation, *rest)
            return trained[key]

    with patch.object(autoencoder, "TracedNetwork", cache(Reused)):
        yield


def run(results, title, name, data, wanted=lambda _: True, **options):
    """{series: figures} of one protocol's wanted runs."""
    series = {}
    for each in (each for each in PROTOCOLS[name].runs(data) if wanted(each.name)):
        label = " ".join([title, name, each.name, *(f"{key}={value}" for key, value in options.items())])
        series |= results.get(label, each.measure, partial(train, **options))
    return series


def brief(name):
    """For comparing designs: of a history that is cut by time, one cut; of the behaviours, one seed."""
    if "/" in name:
        return name.startswith("0/")
    return not name[-1].isdigit() or " " not in name.removeprefix("aside ") or name.endswith(" 1")


def main_figure(name, series, scorer="score"):
    return next(iter(PROTOCOLS[name].parts(series)["all"].values())).get(scorer)


def print_table(header, rows):
    def cell(value):
        if value is None or isinstance(value, str):
            return value or ""
        return f"{value:.0f}" if value >= 2 or value == 0 else f"{value:.3f}"

    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")
    print()
