"""Models with several members: their quality against separate models, and what they take to train.

python -m benchmarks.members smd DATA
python -m benchmarks.members training

`python -m benchmarks.speed --only throughput` times the model of `many_members` from Kafka to alert.
"""

import argparse
import time
from pathlib import Path

import polars as pl

from benchmarks.detection.measures import alerted, ranked, read, scored, shifted
from benchmarks.speed.cluster import PARTITIONS
from benchmarks.speed.figures import show
from benchmarks.speed.reference import Shape, fleet
from stream_detector import train
from stream_detector.model.file.routes import Routes
from stream_detector.model.model import MixedModel

MEMBERS = 100


def many_members(model, count=MEMBERS, column="type"):
    """Copies of a model, each with weights of its own in memory, for the values type-0, type-1 and so on.

    With the stream's column, they are for the streams pump-0, pump-1 and so on instead.
    """
    schema = model.schema.model_copy(
        update={"columns": model.schema.columns.model_copy(update={"by": column})}
    )
    names = {f"{'pump' if schema.by_stream else 'type'}-{at}": at for at in range(count)}
    values, streams = ({}, names) if schema.by_stream else (names, {})
    routes = Routes(values=values, streams=streams, fallbacks=(0,))
    return MixedModel(schema, [model.but(name=name) for name in names], routes, {}, {})


def with_types(frame, count=MEMBERS):
    """The streams take turns among the types in such a way that every partition has every type."""
    number = pl.col("machine").str.extract(r"(\d+)$").cast(pl.Int64)
    return frame.with_columns(type="type-" + (number // PARTITIONS % count).cast(pl.String))


def smd(options):
    """Four servers, in one model by machine, in a model each, and all in one model without members."""
    paths = {path.name.split("_")[0]: path for path in sorted(options.data.glob("smd/*_train.csv.gz"))}
    histories = {name: read(path) for name, path in paths.items()}
    together = pl.concat(
        [rows.with_columns(machine=pl.lit(name)) for name, rows in histories.items()], how="diagonal_relaxed"
    )
    by, one = train(together, stream="machine", by="machine"), train(together, stream="machine")
    lines = []
    for name, path in paths.items():
        test = read(str(path).replace("_train.", "_test.")).with_columns(machine=pl.lit(name))
        timeline = shifted(test["label"])
        for way, model in {
            "--by machine": by,
            "separate": train(histories[name]),
            "one for all": one,
        }.items():
            scores = scored(model, test)
            figures = ranked("average precision", scores, timeline) | alerted(scores, timeline)
            lines.append((name, way, *(f"{figure['score']:.3f}" for figure in figures.values())))
    show("smd", ("server", "model", *figures), lines)


def training(options):
    """100 machines with 2,000 rows of 20 sensors each, with default settings."""
    rows, lines = fleet(Shape(sensors=20, streams=MEMBERS), MEMBERS * 2000), []
    for by in (None, "machine"):
        start = time.process_time()
        model = train(rows, stream="machine", by=by)
        seconds, size = time.process_time() - start, len(model.to_bytes())
        lines.append((str(len(model.members)), f"{seconds:.0f}", f"{size / 2**20:.1f}"))
    show("Training", ("members", "CPU seconds", "MiB"), lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["smd", "training"])
    parser.add_argument("data", nargs="?", type=Path, help="for smd: the folder that holds smd/")
    options = parser.parse_args()
    if options.part == "smd" and not options.data:
        parser.error("smd needs the folder of data")
    {"smd": smd, "training": training}[options.part](options)


if __name__ == "__main__":
    main()
