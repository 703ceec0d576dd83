"""The Keras autoencoders, and their export to the layers that the kernel runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.network.network import Layer
from stream_detector.settings.models.training import Autoencoder
from stream_detector_training.fit.network.quiet_tensorflow import keras

_DROPOUTS = {
    "plain": keras.layers.Dropout,
    "gaussian": keras.layers.GaussianDropout,
    "alpha": keras.layers.AlphaDropout,
}
_UNROLLED = 12  # a longer window takes longer to trace than unrolling saves


def layers_of(settings: Autoencoder, sensors: int) -> tuple[Layer, ...]:
    """The encoder, its mirror image, and a dense layer back to the sensors."""
    units, activation = settings.units, settings.activation
    if settings.network == "dense":
        hidden = [Layer(kind="dense", units=size, activation=activation) for size in (*units, *units[-2::-1])]
    else:
        hidden = [
            Layer(kind="lstm", units=size, activation=activation, sequences=index != len(units) - 1)
            for index, size in enumerate((*units, *units[::-1]))
        ]
    if settings.network == "conv":
        hidden.insert(0, Layer(kind="conv", units=units[0], activation=activation, taps=3))
    return (*hidden, Layer(kind="dense", units=sensors))


def build(
    layers: Sequence[Layer], lookback: int, sensors: int, dropout: float = 0, kind: str = "plain"
) -> Any:
    """The Keras model of these layers."""
    network = keras.Sequential([keras.Input((lookback, sensors))])
    for index, layer in enumerate(layers):
        if dropout and index:
            network.add(_DROPOUTS[kind](dropout))
        start = {"kernel_initializer": "lecun_normal" if layer.activation == "selu" else "glorot_uniform"}
        if layer.kind == "dense":
            network.add(keras.layers.Dense(layer.units, layer.activation, **start))
        elif layer.kind == "conv":
            network.add(
                keras.layers.Conv1D(
                    layer.units, layer.taps, padding="causal", activation=layer.activation, **start
                )
            )
        else:
            steps = {"return_sequences": layer.sequences, "unroll": lookback <= _UNROLLED}
            network.add(keras.layers.LSTM(layer.units, layer.activation, **steps, **start))
            if not layer.sequences:
                network.add(keras.layers.RepeatVector(lookback))
    return network


def export(network: Any) -> dict[str, Float32]:
    """The weights under the model file's names. Layers without weights, such as dropout, do nothing in serving."""
    arrays: dict[str, Float32] = {}
    for index, layer in enumerate(layer for layer in network.layers if layer.weights):
        weights = layer.get_weights()
        names = ("kernel", "recurrent", "bias") if len(weights) == 3 else ("kernel", "bias")
        arrays |= {
            f"network/{index}/{n}": np.asarray(w, np.float32) for n, w in zip(names, weights, strict=True)
        }
    return arrays
