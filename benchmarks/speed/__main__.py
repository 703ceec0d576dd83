"""Measures the product beside its peers, and prints the tables of docs/benchmarks.md. It needs Linux."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from benchmarks.speed import commands, latency, network, throughput
from benchmarks.speed.figures import CORES, on_cores
from benchmarks.speed.growth import growth
from benchmarks.speed.reference import Shape
from tests.support.apache_kafka import FAST, ApacheKafka

SHAPES = {
    "lookback 2": Shape(lookback=2),
    "lookback 60": Shape(lookback=60),
    "1 stream": Shape(streams=1),
    "100,000 new streams": Shape(streams=100_000),
    "records": Shape(records=True),
    **{name: Shape(network=name) for name in ("conv", "selu", "relu", "dense")},
}
WIDTHS = {"3 sensors": Shape(sensors=3), "500 sensors": Shape(sensors=500)}


def main():
    quick = {
        "sizes": lambda: commands.sizes(options),
        "network": lambda: network.reference(options),
        "network-avx2": lambda: network.with_avx2(options),
        "score": lambda: commands.score(options),
        "train": lambda: commands.train(options),
        "throughput": lambda: vars(options).update(peak=throughput.targets(bench(), options)),
        "capture": lambda: commands.capture(kafka(), options),
    }
    long = {
        "latency": lambda: latency.reference(kafka(), options, options.peak),
        "scale": lambda: throughput.scale(bench()),
        "network-shapes": lambda: network.shapes(options, WIDTHS | SHAPES),
        "worker-shapes": lambda: throughput.shapes(bench(), SHAPES),
        "commands": lambda: commands.others(options),
        "python": lambda: commands.python(options),
        "growth": lambda: growth(options),
        "score-large": lambda: commands.score_large(options),
        "train-large": lambda: commands.train_large(options),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=quick | long, default=list(quick))
    parser.add_argument("--rows", nargs="+", help="only these rows of `throughput` or `worker-shapes`")
    parser.add_argument("--data", type=Path, help="folder with papermill/sheet_breaks.csv.gz, for `train`")
    parser.add_argument(
        "--work", type=Path, default=Path(".cache/speed"), help="keeps models and files; 25 GB"
    )
    parser.add_argument("--quix-python", default=".venv-quix/bin/python", help="a Python with Quix Streams")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--messages", type=int, default=300_000, help="in a run of flat JSON")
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
            return stack.enter_context(ApacheKafka(Path(folder).resolve(), jvm=FAST))

    def bench():
        return throughput.Bench(kafka(), options)

    with ExitStack() as stack:
        for name, part in (quick | long).items():
            if name in options.only:
                start = time.perf_counter()
                part()
                print(f"\n`{name}` took {time.perf_counter() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
