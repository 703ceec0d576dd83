"""The made-up fleet that speed is measured on, and models trained on it with every feature on."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.graphs import to_onnx
from stream_detector.kafka.client.clients import _CONSUMER, _SHARED
from stream_detector.model.model import Model
from stream_detector.model.network.network import Layer

COMMAND = (sys.executable, "-m", "stream_detector")
START = np.datetime64("2026-03-01T00:00:00", "us")
SPIKE = 60.0
VARIANTS = {
    "lstm": ["--network", "lstm", "--activation", "tanh", "--units", "32,16"],
    "conv": ["--network", "conv"],
    "selu": ["--activation", "selu", "--dropout", 0.05, "--dropout-kind", "alpha"],
    "relu": ["--activation", "relu", "--dropout", 0.1],
    "dense": ["--network", "dense"],
}


@dataclass(frozen=True)
class Shape:
    """The defaults are the reference: its messages are about 1 KB."""

    sensors: int = 59
    lookback: int = 5
    streams: int = 1000
    network: str = "lstm"
    records: bool = False

    @property
    def names(self):
        return [f"x{i + 1}" for i in range(self.sensors)]


def readings(count, sensors, rng):
    """(count, sensors): correlated, around 100 with a spread of 1."""
    mixing = np.random.default_rng(sensors).normal(size=(8, sensors)) / 3
    return 100 + rng.normal(size=(count, 8)) @ mixing + rng.normal(size=(count, sensors)) / 3


def table(shape, machines, seconds, values):
    frame = pl.DataFrame(values.round(6), shape.names, orient="row")
    time = pl.Series("time", START + seconds.astype("m8[s]")).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return frame.insert_column(0, time).insert_column(0, pl.Series("machine", machines))


def fleet(shape, count, first=0):
    """Rows `first` onwards, in which the streams take turns, each a row a second."""
    number, rng = np.arange(first, first + count), np.random.default_rng(first)
    machines = "pump-" + pl.Series(number % shape.streams).cast(pl.String)
    return table(shape, machines, number // shape.streams, readings(count, shape.sensors, rng))


def probe(shape, name, normal=300, spiked=10):
    """One stream that is normal and then far off, so that every detector ends it with an alert."""
    values = readings(normal + spiked, shape.sensors, np.random.default_rng(1))
    values[normal:, 0] += SPIKE
    return table(shape, [name] * len(values), np.arange(len(values)), values)


def history(shape, machines=24, rows=600):
    """Each machine drifts on two sensors, and fails at its last row."""
    values, age = (
        readings(machines * rows, shape.sensors, np.random.default_rng(2)),
        np.arange(machines * rows) % rows,
    )
    values[:, :2] += 3 * (np.clip(age - rows + 40, 0, None) / 40)[:, None]
    names = [f"old-{i // rows}" for i in range(len(age))]
    return table(shape, names, age, values).with_columns(failed=(age == rows - 1).astype(int))


def trained(shape, work: Path):
    """A folder with the product's `model`, and the same network and scaler for the peers."""
    folder = work / f"{shape.sensors}-{shape.lookback}-{'records' if shape.records else shape.network}"
    if not (folder / "peer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        history(shape).write_parquet(folder / "history.parquet")
        windows = ["--horizon", 30, "--lookback", shape.lookback, *VARIANTS[shape.network]]
        flags = ["--time", "time", "--stream", "machine", "--label", "failed", "--false-alarms", "0.1%"]
        flags += ["--records"] if shape.records else [*windows, "--epochs", 3]
        command = [*COMMAND, "train", folder / "history.parquet", "--out", folder / "model", *flags]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        _write_bundle(Model.load(folder / "model"), folder)
    return folder


def _write_bundle(model, folder):
    count, lookback = len(model.schema.sensors), model.manifest.lookback
    layers, arrays = (model.manifest.layers, model.arrays) if model.network else _pca(model)
    (folder / "network.onnx").write_bytes(to_onnx(layers, arrays, lookback, count, unrolled=True))
    facts = {
        "sensors": model.schema.sensors,
        "lookback": lookback,
        "threshold": 1.2 + SPIKE**2 / (10 * count),
        "centre": model.channels.centre.tolist(),
        "scale": model.channels.scale.tolist(),
        "client": {**_SHARED, **_CONSUMER},
    }
    (folder / "peer.json").write_text(json.dumps(facts))


def _pca(model, components=8):
    """For records, the peers' network is PCA as two dense layers."""
    count = len(model.schema.sensors)
    scaled = (readings(5000, count, np.random.default_rng(3)) - model.channels.centre) / model.channels.scale
    basis = np.linalg.svd(scaled, full_matrices=False).Vh[:components].astype(np.float32)
    arrays = {}
    for index, kernel in enumerate((basis.T, basis)):
        arrays |= {
            f"network/{index}/kernel": kernel,
            f"network/{index}/bias": np.zeros(kernel.shape[1], np.float32),
        }
    return [Layer(kind="dense", units=len(basis)), Layer(kind="dense", units=count)], arrays
