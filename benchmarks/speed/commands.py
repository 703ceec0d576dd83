"""Whole commands and the Python interface, on every core."""

import os
import subprocess
import sys
import time

import numpy as np

from benchmarks.speed.cluster import PEERS
from benchmarks.speed.figures import ratio, show, spread
from benchmarks.speed.reference import COMMAND, Shape, fleet, history, trained
from stream_detector import Detector
from tests.support.brokers import unique

ROWS = 1_000_000


def timed(*command):
    """Seconds and peak megabytes of a process."""
    start = time.perf_counter()
    timer = ["/usr/bin/time", "--format=%M", *map(str, command)]
    done = subprocess.run(timer, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def in_turn(options, *commands):
    """For each command, its seconds and its megabytes, a value a repeat."""
    return np.array([[timed(*command) for command in commands] for _ in range(options.repeats)]).transpose(
        1, 2, 0
    )


def csv(options, count):
    path = options.work / f"fleet-{count}.csv"
    if not path.exists():
        with path.open("wb") as file:
            for first in range(0, count, 100_000):
                fleet(Shape(), min(count, 100_000), first).write_csv(file, include_header=first == 0)
        os.sync()
    return path


def score(options):
    folder, data, out = trained(Shape(), options.work), csv(options, ROWS), options.work / "scores.csv"
    commands = {
        "stream-detector score": (*COMMAND, "score", folder / "model", data, "--out", out),
        "pandas and ONNX Runtime": (sys.executable, PEERS / "pandas_script.py", folder, data, out),
        "pandas.read_csv alone": (
            sys.executable,
            "-c",
            "import sys, pandas; pandas.read_csv(sys.argv[1])",
            data,
        ),
        "score, a tenth of the rows": (
            *COMMAND,
            "score",
            folder / "model",
            csv(options, ROWS // 10),
            "--out",
            out,
        ),
        "score, ten times the rows": (
            *COMMAND,
            "score",
            folder / "model",
            csv(options, ROWS * 10),
            "--out",
            out,
        ),
    }
    measured = in_turn(options, *commands.values())
    rows = [
        (name, spread(seconds, ".1f"), ratio(seconds, measured[0][0]), spread(megabytes))
        for name, (seconds, megabytes) in zip(commands, measured, strict=True)
    ]
    show("A CSV of a million rows", ("", "seconds", "÷ first row", "peak MB"), rows)


def train(options):
    data = options.data / "papermill" / "sheet_breaks.csv.gz"
    flags = "--label", "y", "--ignore", "x28,x61", "--horizon", 2, "--out", options.work / "papermill.model"
    ((ours, _),) = in_turn(options, (*COMMAND, "train", data, *flags))
    textbook, _ = timed(sys.executable, PEERS / "textbook.py", data)
    rows = [
        ("stream-detector train", spread(ours, ".0f"), ""),
        ("the textbook recipe in Keras, 200 epochs", f"{textbook:.0f}", spread(textbook / ours, ".1f")),
    ]
    show("Training on papermill", ("", "seconds", "÷ first row"), rows)


def train_large(options):
    def row(count):
        data = options.work / f"history-{count}"
        data.mkdir(exist_ok=True)
        part = history(Shape(sensors=60), machines=10, rows=10_000)
        for number in range(count // len(part)):
            renamed = part.with_columns(machine=part["machine"] + f"-{number}", x3=part["x3"] + number / 1000)
            renamed.write_parquet(data / f"{number:03}.parquet")
        flags = (
            "--stream",
            "machine",
            "--label",
            "failed",
            "--horizon",
            30,
            "--out",
            options.work / "large.model",
        )
        seconds, megabytes = timed(*COMMAND, "train", data, *flags)
        return f"{count:,}", f"{seconds:.0f}", f"{megabytes:,.0f}"

    show("Training on 60 sensors", ("rows", "seconds", "peak MB"), map(row, (ROWS, 10 * ROWS)))


def others(kafka, options):
    model, out = trained(Shape(), options.work) / "model", options.work / "out"
    small, large = options.work / "small.parquet", options.work / "large.parquet"
    for path, machines in ((small, 2), (large, 1000)):
        rows = history(Shape(), machines, 1000)
        rows.with_columns(x3=rows["x3"] + 0.001).write_parquet(path)

    def commands(data, count):
        where = "--brokers", kafka.brokers, "--topic", unique("replayed")
        return {
            "score": ("score", model, data, "--out", out),
            "evaluate": ("evaluate", model, data),
            "evaluate --report": ("evaluate", model, data, "--report", out),
            "replay": ("replay", data, "--model", model, *where),
            "capture": (
                "capture",
                *where,
                "--out",
                out.with_suffix(".csv"),
                "--max-rows",
                count,
            ),
        }

    def rows():
        for name, command in {"--help": ("--help",), "inspect": ("inspect", model)}.items():
            yield name, spread(in_turn(options, (*COMMAND, *command))[0][0], ".2f"), ""
        sizes = commands(small, 2000), commands(large, ROWS)
        for name in sizes[0]:
            measured = in_turn(options, *((*COMMAND, *size[name]) for size in sizes))
            yield name, *(spread(seconds, ".1f") for seconds, _ in measured)

    show("Commands, in seconds", ("", "2,000 rows", "a million rows"), rows())


def python(options):
    model, frame = trained(Shape(), options.work) / "model", fleet(Shape(), ROWS)
    frame = frame.with_columns(frame["time"].str.to_datetime(time_zone="UTC"))

    def seconds(frames):
        detector = Detector.load(model)
        detector.process(frames[0][:10])
        start = time.perf_counter()
        for each in frames:
            detector.process(each)
        return (time.perf_counter() - start) / len(frames)

    def row(name, whole):
        single = [whole[at : at + 1] for at in range(0, 500_000, 1000)]
        repeats = range(options.repeats)
        return (
            name,
            spread((1000 * seconds(single) for _ in repeats), ".2f"),
            spread((seconds([whole]) for _ in repeats), ".1f"),
        )

    show(
        "Detector.process",
        ("", "one row, ms", "a million rows, s"),
        [row("polars", frame), row("pandas", frame.to_pandas())],
    )
