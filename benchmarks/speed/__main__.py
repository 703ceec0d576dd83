"""Measures the product beside its peers, and prints the tables of docs/benchmarks.md. It needs Linux."""

import argparse
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from benchmarks.speed import commands, latency, network, throughput
from benchmarks.speed.figures import CORES, on_cores
from benchmarks.speed.reference import Shape
from tests.support.apache_kafka import FAST, ApacheKafka

SHAPES = {
    "3 sensors": Shape(sensors=3),
    "500 sensors": Shape(sensors=500),
    "lookback 2": Shape(lookback=2),
    "lookback 60": Shape(lookback=60),
    "1 stream": Shape(streams=1),
    "100,000 streams": Shape(streams=100_000),
    "records": Shape(records=True),
    **{name: Shape(network=name) for name in ("conv", "selu", "relu", "dense")},
}


def main():
    parts = {
        "network": lambda: network.reference(options),
        "network-avx2": lambda: network.with_avx2(options),
        "throughput": lambda: vars(options).update(peak=throughput.reference(kafka(), options)),
        "latency": lambda: latency.reference(kafka(), options, options.peak),
        "score": lambda: commands.score(options),
        "train": lambda: commands.train(options),
        "network-shapes": lambda: network.shapes(options, SHAPES),
        "worker-shapes": lambda: throughput.shapes(kafka(), options, SHAPES),
        "features": lambda: throughput.features(kafka(), options),
        "commands": lambda: commands.others(kafka(), options),
        "python": lambda: commands.python(options),
        "train-large": lambda: commands.train_large(options),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, help="folder with papermill/sheet_breaks.csv.gz, for `train`")
    parser.add_argument(
        "--work", type=Path, default=Path(".cache/speed"), help="keeps models and files; 25 GB"
    )
    parser.add_argument("--quix-python", default=".venv-quix/bin/python", help="a Python with Quix Streams")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--messages", type=int, default=2_000_000)
    parser.add_argument("--peak", type=float, help="messages/s, for `latency` without `throughput`")
    options = parser.parse_args()
    if "train" in options.only and not options.data:
        parser.error("`train` needs --data")
    if "latency" in options.only and not ("throughput" in options.only or options.peak):
        parser.error("`latency` needs `throughput` or --peak")
    options.work.mkdir(parents=True, exist_ok=True)

    @cache
    def kafka():
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=options.work))
        with on_cores(CORES[:-1] or CORES):
            return stack.enter_context(
                ApacheKafka(Path(folder).resolve(), jvm=FAST, settings=PROMPT_DELETION)
            )

    with ExitStack() as stack:
        for name, part in parts.items():
            if name in options.only:
                part()


PROMPT_DELETION = {"log.segment.delete.delay.ms": 0}

if __name__ == "__main__":
    main()
