"""Running protocols, and printing their figures as Markdown."""

from functools import partial

from benchmarks.detection.protocols import PROTOCOLS
from stream_detector import train

TINY_NETWORK = {"network": "dense", "units": 1, "epochs": 1}
"""For runs that look only at the score, on which so weak a network has no say."""


def run(results, title, name, data, **options):
    """{measure: {scorer: figure}} of one protocol. The first measure is its main one."""
    label = " ".join([title, name, *(f"{key}={value}" for key, value in options.items())])
    return results.get(label, PROTOCOLS[name], data, partial(train, **options))


def main_figure(figures, scorer):
    return next(iter(figures.values())).get(scorer)


def print_table(header, rows):
    def cell(value):
        return "" if value is None else value if isinstance(value, str) else f"{value:.3f}"

    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |")
    print()
