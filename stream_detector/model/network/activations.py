"""Keras's activation functions, on blocks."""

from stream_detector.model.jit import inlined
from stream_detector.model.network.vector import Block, fma, where_above

NAMES = ("linear", "tanh", "relu", "selu")
LINEAR, TANH, RELU, SELU = range(len(NAMES))

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


@inlined
def tanh(x: Block) -> Block:
    """A minimax rational fit on [-7, 7], within 1e-6 everywhere."""
    x = where_above(7.0, x, x, 7.0)
    x = where_above(x, -7.0, x, -7.0)
    s = x * x
    top = fma(fma(fma(3.92994884e-06, s, 0.00227697571), s, 0.123021684), s, 0.999995687)
    bottom = fma(fma(fma(0.000142349392, s, 0.0210721189), s, 0.456340168), s, 1.0)
    return x * top / bottom


@inlined
def sigmoid_of_double(half: Block) -> Block:
    """sigmoid(2 * half). A gate's weights are halved when they are packed."""
    return fma(tanh(half), 0.5, 0.5)


@inlined
def activate(x: Block, activation: int) -> Block:
    if activation == TANH:
        return tanh(x)
    if activation == RELU:
        return where_above(x, 0.0, x, 0.0)
    if activation == SELU:
        t = tanh(where_above(x, 0.0, 0.0, x) * 0.5)  # exp(x) - 1 = 2t / (1 - t)
        return fma(t / (1.0 - t), 2 * _SELU_ALPHA, where_above(x, 0.0, x, 0.0)) * _SELU_SCALE
    return x
