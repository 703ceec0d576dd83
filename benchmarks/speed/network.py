"""Windows a second on one core: the kernel against ONNX Runtime, numpy and XLA, each at its best batch."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed.figures import AVX2, CORES, on_cores, ratio, show, spread
from benchmarks.speed.graphs import one_core_session, to_onnx
from benchmarks.speed.reference import Shape, trained
from stream_detector.model.model import Model
from stream_detector.model.network.vector import LANES

WINDOWS = 8192
BATCHES = (32, 128, 256, 512, 1024, 4096)


def numpy_network(model):
    """For the reference layers alone."""

    def lstm(x, kernel, bias, recurrent):
        projected, steps = (x.reshape(-1, x.shape[2]) @ kernel + bias).reshape(*x.shape[:2], -1), []
        h = c = np.zeros((x.shape[1], len(recurrent)), np.float32)
        for t in range(model.manifest.lookback):
            z = projected[min(t, len(x) - 1)] + h @ recurrent
            i, f, _, o = np.split(0.5 * np.tanh(0.5 * z) + 0.5, 4, axis=1)
            c = f * c + i * np.tanh(np.split(z, 4, axis=1)[2])
            h = o * np.tanh(c)
            steps.append(h)
        return np.stack(steps)

    def run(windows):
        x = given = np.ascontiguousarray(windows.transpose(1, 0, 2))
        for index, layer in enumerate(model.manifest.layers):
            weights = [
                model.arrays.get(f"network/{index}/{name}") for name in ("kernel", "bias", "recurrent")
            ]
            x = lstm(x, *weights) if layer.kind == "lstm" else x @ weights[0] + weights[1]
            x = x if layer.sequences else x[-1:]
        x -= given
        return np.einsum("tws,tws->w", x, x) / (x.shape[0] * x.shape[2])

    return run


def xla_network(model):
    import tensorflow as tf

    from stream_detector_training.fit.network.networks import build

    network = build(model.manifest.layers, model.manifest.lookback, len(model.schema.sensors))
    parts = ("kernel", "recurrent", "bias")
    names = [f"network/{index}/{part}" for index in range(len(model.manifest.layers)) for part in parts]
    network.set_weights([model.arrays[name] for name in names if name in model.arrays])
    run = tf.function(lambda x: tf.reduce_mean((network(x) - x) ** 2, axis=(1, 2)), jit_compile=True)
    return lambda windows: run(windows).numpy()


def rate(run):
    """The best of a few passes, so that every contender is warm."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return WINDOWS / min(seconds)


def measure(model, repeats, every_peer=False):
    """Each contender's rates. Peers get their windows already cut, and must give the kernel's errors."""
    lookback, sensors = model.manifest.lookback, len(model.schema.sensors)
    rows = np.random.default_rng(0).normal(size=(WINDOWS * lookback, sensors)).astype(np.float32)
    windows, apart = rows.reshape(WINDOWS, lookback, sensors), np.arange(lookback - 1, len(rows), lookback)
    graph = partial(to_onnx, model.manifest.layers, model.arrays, lookback, sensors)
    peers = {
        "ONNX Runtime, LSTM operator": one_core_session(graph()),
        "ONNX Runtime, unrolled": one_core_session(graph(unrolled=True)),
        **({"numpy": numpy_network(model), "Keras with XLA": xla_network(model)} if every_peer else {}),
    }
    runs = {
        "kernel, rolling windows": partial(model.network.run, rows, np.arange(WINDOWS) + lookback - 1),
        "kernel, windows that share no row": partial(model.network.run, rows, apart),
    }

    def in_batches(peer, size):
        return [peer(windows[start : start + size]) for start in range(0, WINDOWS, size)]

    for name, peer in peers.items():
        np.testing.assert_allclose(peer(windows[:256]), model.network.run(rows, apart[:256])[0], rtol=1e-4)
        runs[name] = max((partial(in_batches, peer, size) for size in BATCHES), key=rate)
    rates = np.array([[rate(run) for run in runs.values()] for _ in range(repeats)]).T
    return dict(zip(runs, rates, strict=True)), max(rates[2:], key=np.median)


def reference(options):
    model = Model.load(trained(Shape(), options.work) / "model")
    with on_cores(CORES[:1]), threadpool_limits(1):
        rates, fastest = measure(model, options.repeats, every_peer=True)
    rows = [(name, spread(each), ratio(each, fastest)) for name, each in rates.items()]
    show(f"Network, {32 * LANES}-bit vectors", ("", "windows/s", "against the fastest peer"), rows)


def with_avx2(options):
    flags = "--only", "network", "--work", str(options.work), "--repeats", str(options.repeats)
    subprocess.run([sys.executable, "-m", "benchmarks.speed", *flags], env=os.environ | AVX2, check=True)


def shapes(options, named):
    def row(name, shape):
        model = Model.load(trained(shape, options.work) / "model")
        with on_cores(CORES[:1]):
            rates, fastest = measure(model, options.repeats)
        rolling, apart, *_ = rates.values()
        return name, spread(rolling), ratio(rolling, fastest), ratio(apart, fastest)

    header = "shape", "rolling windows/s", "against ONNX Runtime", "the same, sharing no row"
    wanted = {
        name: shape for name, shape in named.items() if not shape.records and shape.streams == Shape.streams
    }
    show("Network, other shapes", header, (row(*item) for item in wanted.items()))
