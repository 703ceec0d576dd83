import os
import subprocess
import sys

import numpy as np
import pytest

from stream_detector.model.network.network import Affine, Layer, Network
from stream_detector.model.network.vector import LANES
from tests.support.models import lstm_layers, random_weights


def random_layers(rng, sensors):
    def layer(kind, **more):
        activation = str(rng.choice(["tanh", "relu", "selu"]))
        return Layer(kind=kind, units=int(rng.integers(1, 70)), activation=activation, **more)

    if rng.random() < 0.2:
        body = [layer("dense") for _ in range(rng.integers(1, 4))]
    else:
        front = [layer("conv", taps=int(rng.integers(1, 6)))] * int(rng.random() < 0.5)
        encoder = [layer("lstm")] * int(rng.integers(2))
        body = [
            *front,
            *encoder,
            layer("lstm", sequences=False),
            *(layer("lstm") for _ in range(rng.integers(3))),
        ]
    return [*body, Layer(kind="dense", units=sensors)]


@pytest.mark.parametrize("seed", range(16))
def test_the_kernel_matches_keras(seed):
    from stream_detector_training.fit.network.networks import build, export

    rng = np.random.default_rng(seed)
    sensors, lookback = int(rng.integers(1, 80)), int(rng.integers(1, 12))
    layers = random_layers(rng, sensors)
    keras_model = build(layers, lookback, sensors)
    weights = keras_model.get_weights()
    keras_model.set_weights([rng.normal(0, 1 / np.sqrt(w.size / w.shape[-1] + 8), w.shape) for w in weights])
    rows = rng.normal(0, 1.5, (200, sensors)).astype(np.float32)
    ends = np.r_[np.arange(lookback - 1, 70), rng.integers(lookback - 1, 200, rng.integers(60))]
    windows = rows[ends[:, None] + np.arange(1 - lookback, 1)]
    wanted = windows - keras_model(windows).numpy()

    errors, residuals = Network(layers, export(keras_model), sensors, lookback).run(rows, ends)
    np.testing.assert_allclose(errors, (wanted**2).mean(axis=(1, 2)), rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(residuals, wanted[:, -1], rtol=0, atol=1e-4)


def reference_errors():
    rng, layers = np.random.default_rng(0), lstm_layers(21, 20, 7)
    network = Network(layers, random_weights(layers, 21, rng), 21, 5)
    return network.run(rng.normal(size=(120, 21)).astype(np.float32), np.arange(4, 120))[0]


@pytest.mark.skipif(LANES == 4, reason="needs a processor with AVX2")
def test_avx2_gives_the_same_bits(tmp_path):
    code = f"from {__name__} import reference_errors; print(reference_errors().tobytes().hex())"
    avx2 = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    output = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **avx2}, text=True)
    assert output.strip() == reference_errors().tobytes().hex()


def test_windows_outside_the_rows_are_refused():
    layers = lstm_layers(3)
    network = Network(layers, random_weights(layers, 3, np.random.default_rng(0)), 3, 5)
    for end in (3, 10):
        with pytest.raises(ValueError, match="within the rows"):
            network.run(np.zeros((10, 3), np.float32), np.array([end]))


def test_a_product_gives_a_row_the_same_bits_in_any_batch():
    rng = np.random.default_rng(0)
    rows, kernel = rng.normal(size=(100, 70)).astype(np.float32), rng.normal(size=(70, 67)).astype(np.float32)
    product = Affine(kernel)
    np.testing.assert_allclose(product(rows)[:, :67], rows @ kernel, atol=1e-4)
    assert (np.vstack([product(row[None]) for row in rows]) == product(rows)).all()
