"""Whole commands and the Python interface, on every core."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import polars as pl

from benchmarks.speed.cluster import PEERS
from benchmarks.speed.figures import ratio, show, spread
from benchmarks.speed.reference import COMMAND, Shape, fleet, history, trained
from stream_detector import Detector
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from stream_detector.model.model import Model
from tests.support.brokers import unique

ROWS = 1_000_000
ROLES = "--stream", "machine", "--label", "failed", "--horizon", 30
"""The options that `history` is trained with."""


def timed(*command, also=0):
    """Seconds and peak megabytes of a process, which must exit with 0 or `also`."""
    start = time.perf_counter()
    timer = ["/usr/bin/time", "--format=%M", *map(str, command)]
    done = subprocess.run(timer, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode in (0, also), done.stderr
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


def sizes(options):
    path = trained(Shape(), options.work) / "model"
    engine = Engine(model := Model.load(path))
    engine.process(read_frame(fleet(Shape(), 20_000), model.schema))
    figures = [
        ("the reference model's file, KiB", f"{path.stat().st_size / 1024:,.0f}"),
        ("a stream's state in a snapshot, KB", f"{len(engine.snapshot()) / Shape().streams / 1000:.1f}"),
    ]
    show("Sizes", ("", ""), figures)


def _against_first(options, title, commands):
    measured = in_turn(options, *commands.values())
    rows = [
        (name, spread(seconds, ".1f"), ratio(seconds, measured[0][0]), spread(megabytes))
        for name, (seconds, megabytes) in zip(commands, measured, strict=True)
    ]
    show(title, ("", "seconds", "÷ first row", "peak MB"), rows)


def _scoring(options, count):
    model = trained(Shape(), options.work) / "model"
    return *COMMAND, "score", model, csv(options, count), "--out", options.work / "scores.csv"


def score(options):
    folder, data = trained(Shape(), options.work), csv(options, ROWS)
    timed(*_scoring(options, 10_000))  # compiles the kernels
    commands = {
        "stream-detector score": _scoring(options, ROWS),
        "pandas and ONNX Runtime": (
            sys.executable,
            PEERS / "pandas_script.py",
            folder,
            data,
            options.work / "peer.csv",
        ),
    }
    _against_first(options, "A CSV of a million rows", commands)


def score_large(options):
    counts = ROWS // 10, ROWS, 10 * ROWS
    _against_first(
        options, "`score` on a CSV", {f"{count:,} rows": _scoring(options, count) for count in counts}
    )


def capture(kafka, options):
    """Each repeat replays to a new topic, and captures that."""
    model, data = trained(Shape(), options.work) / "model", options.work / "fleet.parquet"
    fleet(Shape(), ROWS).write_parquet(data)

    def both():
        where = "--brokers", kafka.brokers, "--topic", unique("replayed")
        replayed = timed(*COMMAND, "replay", data, "--model", model, *where)[0]
        return replayed, timed(*COMMAND, "capture", *where, "--out", options.work / "captured.csv")[0]

    replayed, captured = np.array([both() for _ in range(options.repeats)]).T
    row = spread(replayed, ".1f"), spread(captured, ".1f"), ratio(captured, replayed)
    show("A million rows to a topic and back", ("replay, s", "capture, s", "capture ÷ replay"), [row])


def train(options):
    """Both learn from the first 70% of the rows, and are judged on the rest."""
    rows = pl.read_csv(options.data / "papermill" / "sheet_breaks.csv.gz", infer_schema=False)
    earlier, later, model = (
        options.work / f"papermill{end}" for end in ("-earlier.csv", "-later.csv", ".model")
    )
    rows[: len(rows) * 7 // 10].write_csv(earlier)
    rows[len(rows) * 7 // 10 :].write_csv(later)
    flags = "--label", "y", "--ignore", "x28,x61", "--horizon", 2, "--out", model

    def both():
        ours = timed(*COMMAND, "train", earlier, *flags)[0]
        return ours, *map(float, _output(sys.executable, PEERS / "textbook.py", earlier, later).split())

    ours, theirs, their_auc = np.array([both() for _ in range(options.repeats)]).T
    our_auc = json.loads(_output(*COMMAND, "evaluate", model, later, "--json"))["roc_auc"]
    rows = [
        ("stream-detector train", spread(ours, ".0f"), "", f"{our_auc:.2f}"),
        (
            "the textbook recipe, stopped early",
            spread(theirs, ".0f"),
            ratio(theirs, ours),
            spread(their_auc, ".2f"),
        ),
    ]
    show("Training on papermill", ("", "seconds", "÷ first row", "ROC AUC on later rows"), rows)


def _output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def train_large(options):
    def row(count):
        data = options.work / f"history-{count}"
        data.mkdir(exist_ok=True)
        part = history(Shape(sensors=60), machines=10, rows=10_000)
        for number in range(count // len(part)):
            renamed = part.with_columns(machine=part["machine"] + f"-{number}", x3=part["x3"] + number / 1000)
            renamed.write_parquet(data / f"{number:03}.parquet")
        seconds, megabytes = timed(*COMMAND, "train", data, "--out", options.work / "large.model", *ROLES)
        return f"{count:,}", f"{seconds:.0f}", f"{megabytes:,.0f}"

    show("Training on 60 sensors", ("rows", "seconds", "peak MB"), map(row, (ROWS, 10 * ROWS)))


def others(options):
    model, out = trained(Shape(), options.work) / "model", options.work / "out"
    small, large = options.work / "small.parquet", options.work / "large.parquet"
    for path, machines in ((small, 2), (large, 1000)):
        rows = history(Shape(), machines, 1000)
        rows.with_columns(x3=rows["x3"] + 0.001).write_parquet(path)

    stricter = options.work / "stricter.model"
    timed(*COMMAND, "calibrate", model, "--false-alarms", "0.05%", "--out", stricter)

    def commands(data):
        return {
            "score": ("score", model, data, "--out", out),
            "evaluate": ("evaluate", model, data),
            "evaluate --report": ("evaluate", model, data, "--report", out),
            "compare": ("compare", model, stricter, data),
        }

    def rows():
        for name, command in {"--help": ("--help",), "inspect": ("inspect", model)}.items():
            yield name, spread(in_turn(options, (*COMMAND, *command))[0][0], ".2f"), ""
        sizes = commands(small), commands(large)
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
