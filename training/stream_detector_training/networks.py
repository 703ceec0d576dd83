"""The Keras autoencoders, and their export to the layers that the kernel runs."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.network import Layer


def build(layers: Sequence[Layer], lookback: int, sensors: int) -> Any:
    """The Keras model of these layers."""
    network = keras.Sequential([keras.Input((lookback, sensors))])
    for layer in layers:
        if layer.kind == "dense":
            network.add(keras.layers.Dense(layer.units, layer.activation))
        elif layer.kind == "conv":
            network.add(
                keras.layers.Conv1D(layer.units, layer.taps, padding="causal", activation=layer.activation)
            )
        else:
            network.add(
                keras.layers.LSTM(
                    layer.units, layer.activation, return_sequences=layer.sequences, unroll=True
                )
            )
            if not layer.sequences:
                network.add(keras.layers.RepeatVector(lookback))
    return network


def export(network: Any) -> dict[str, Float32]:
    """The weights under the model file's names. Layers without weights, such as dropout, do nothing in serving."""
    arrays = {}
    for index, layer in enumerate(layer for layer in network.layers if layer.weights):
        weights = layer.get_weights()
        names = ("kernel", "recurrent", "bias") if len(weights) == 3 else ("kernel", "bias")
        arrays |= {
            f"network/{index}/{n}": np.asarray(w, np.float32) for n, w in zip(names, weights, strict=True)
        }
    return arrays
