"""How the files beside this one were made. It runs only in a checkout of release 0.1.0 (3937a25):

    PYTHONPATH=.:training python write.py FOLDER

For each case it writes the model, simulated rows, a snapshot after the first half of them, and what that release
made of the rows. Every later release must reproduce these, so they are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from stream_detector.inputs.reader import read_frame

from stream_detector import train
from stream_detector.engine.engine import Engine
from tests.support.histories import SENSORS, cycle_faults, cycling, failing, machine, plus, records

TINY = {"units": "4,2", "epochs": 2}


def fleet(make, rows, count, seed):
    offsets = np.random.default_rng(seed).normal(0, 3, (count, len(SENSORS)))
    return pl.concat(
        make(rows, seed + i).with_columns(
            *(pl.col(sensor) + offset for sensor, offset in zip(SENSORS, offsets[i], strict=True)),
            machine=pl.lit(f"m{i}"),
        )
        for i in range(count)
    )


def eventful(frame):
    """A step that spans the snapshot, a stop, a spike, a sensor that goes missing, and a long gap."""
    frame = plus(frame, "temp", np.full(120, 12), start=140)
    frame = plus(frame, "speed", np.full(15, -100), start=330)
    frame = plus(plus(frame, "flow", [500], start=480), "power", np.full(60, np.nan), start=560)
    return pl.concat([frame[:700], frame[760:]]).sort("time", "machine")


def long(frame):
    return frame.unpivot(SENSORS, index=["time", "machine"], variable_name="tag").sort(
        "time", "machine", "tag"
    )


def cases():
    columns = {"time": "time", "stream": "machine", "where": "speed>50"} | TINY
    healthy, later = fleet(machine, 600, 3, 0), eventful(fleet(machine, 400, 2, 10))
    yield "distance", train(healthy, **columns), later
    yield "history", train(healthy, reference="history", **columns), later
    yield "lstm_alone", train(healthy, score="lstm", **columns), later
    yield "pca_alone", train(healthy, score="pca", **columns), later
    labelled = {"label": "failed", "horizon": 15, "score": "risk"} | columns
    wearing = fleet(lambda rows, seed: failing(rows, seed, every=100), 100, 32, 0)
    yield "risk", train(wearing, **labelled), eventful(fleet(failing, 400, 2, 50))
    shaky = pl.concat(failing(200, seed)[:170] if seed % 2 else failing(200, seed) for seed in range(14))
    shaky = shaky.with_columns(time=pl.col("time").first() + pl.duration(minutes=pl.int_range(pl.len()) * 1))
    yield "risk_of_one", train(shaky, **labelled), eventful(fleet(failing, 400, 2, 50))
    yield "records", train(records(800, share=0).drop("odd"), records=True), records(300, 1)
    yield "records_risk", train(records(800), records=True, label="odd", score="risk"), records(300, 1)
    yield "lstm", train(cycling(0.3 * np.arange(1500)), units="16,8"), cycle_faults()["runs backwards"][50:]
    tags = {"time": "time", "stream": "machine", "tag": "tag", "value": "value"} | TINY
    stepped = plus(fleet(machine, 150, 2, 10), "temp", np.full(40, 12), start=60)
    yield "tags", train(long(healthy), **tags), long(stepped)[3:]


def main(folder):
    for name, model, rows in cases():
        rows = rows.with_columns(pl.col(pl.Float64).round(2))
        batch, engine, half = read_frame(rows, model.schema), Engine(model), len(rows) // 2
        first, snapshot = engine.process(batch[:half]), engine.snapshot()
        second = engine.process(batch[half:])
        found = pl.concat([first.frame(), second.frame()]).drop("stream", "time", "threshold", "above")
        alerts = [alert.model_dump(mode="json") for alert in first.alerts + second.alerts]
        model.save(folder / f"{name}.model")
        (folder / f"{name}.snapshot").write_bytes(snapshot)
        rows.hstack(found.select(pl.all().name.prefix("gave_"))).write_parquet(folder / f"{name}.parquet")
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(alert) + "\n" for alert in alerts))
        print(name, model.manifest.decision, len(alerts), "alerts")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
