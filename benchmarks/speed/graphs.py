"""The model's network for ONNX Runtime, built from the same weights."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu", "selu": "Selu", "linear": "Identity"}


class _Graph:
    """Tensors are time-major, (lookback, windows, width), as ONNX Runtime's LSTM wants them."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        made = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0] if outputs == 1 else made

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x, layer, kernel, bias):
        return self.op(_ACTIVATIONS[layer.activation], self.op("Add", self.op("MatMul", x, kernel), bias))

    def conv(self, x, layer, kernel, bias):
        x = self.op("Transpose", x, perm=[1, 2, 0])
        x = self.op("Conv", x, kernel.transpose(2, 1, 0), bias, pads=[layer.taps - 1, 0])
        return self.op("Transpose", self.op(_ACTIVATIONS[layer.activation], x), perm=[2, 0, 1])

    def fused_lstm(self, x, layer, lookback, kernel, bias, recurrent):
        def gates(matrix):
            i, f, g, o = np.split(matrix, 4, axis=-1)
            return np.concatenate([i, o, f, g], axis=-1).T[None]

        biases = np.concatenate([gates(bias), np.zeros((1, bias.size), np.float32)], axis=1)
        activations = ["Sigmoid", *[_ACTIVATIONS[layer.activation]] * 2]
        weights = gates(kernel), gates(recurrent), biases
        steps, last = self.op(
            "LSTM", x, *weights, outputs=2, hidden_size=layer.units, activations=activations
        )
        return self.op("Squeeze", steps, [1]) if layer.sequences else self.op("Tile", last, [lookback, 1, 1])

    def unrolled_lstm(self, x, layer, lookback, kernel, bias, recurrent):
        activation, steps, h, c = _ACTIVATIONS[layer.activation], [], None, None
        projected = self.op("Add", self.op("MatMul", x, kernel), bias)
        for t in range(lookback):
            z = self.op("Gather", projected, t)
            z = self.op("Gemm", h, recurrent, z) if t else z
            i, f, g, o = self.op("Split", z, outputs=4, axis=1)
            new = self.op("Mul", self.op("Sigmoid", i), self.op(activation, g))
            c = self.op("Add", self.op("Mul", self.op("Sigmoid", f), c), new) if t else new
            h = self.op("Mul", self.op("Sigmoid", o), self.op(activation, c))
            steps.append(self.op("Unsqueeze", h, [0]))
        return self.op("Concat", *(steps if layer.sequences else steps[-1:] * lookback), axis=0)


def to_onnx(layers, arrays, lookback, sensors, *, unrolled=False):
    """Maps `windows` (n, lookback, sensors) to their mean squared errors. Its LSTM operator has no SELU."""
    graph = _Graph()
    x = given = graph.op("Transpose", "windows", perm=[1, 0, 2])
    for index, layer in enumerate(layers):
        weights = [arrays.get(f"network/{index}/{name}") for name in ("kernel", "bias", "recurrent")]
        if layer.kind == "lstm":
            lstm = graph.unrolled_lstm if unrolled or layer.activation == "selu" else graph.fused_lstm
            x = lstm(x, layer, lookback, *weights)
        else:
            x = getattr(graph, layer.kind)(x, layer, *weights[:2])
    residual = graph.op("Sub", given, x)
    by_step = graph.op("ReduceMean", graph.op("Mul", residual, residual), axes=[2], keepdims=0)
    errors = graph.op("ReduceMean", by_step, axes=[0], keepdims=0)
    inputs = [helper.make_tensor_value_info("windows", TensorProto.FLOAT, ["n", lookback, sensors])]
    outputs = [helper.make_tensor_value_info(errors, TensorProto.FLOAT, ["n"])]
    whole = helper.make_graph(graph.nodes, "autoencoder", inputs, outputs, graph.constants)
    return helper.make_model(
        whole, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()


def one_core_session(onnx):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, options)
    return lambda windows: session.run(None, {"windows": windows})[0]
