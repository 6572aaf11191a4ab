"""The network as an ONNX graph, with dynamic batch and sequence axes."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sba_infer.arrays import Tensors
from sba_infer.bundle import SCALE
from sba_train.network import MASKED

OPSET = 17  # later ones have moved CUDA nodes onto the CPU
FLOAT, INT32 = TensorProto.FLOAT, TensorProto.INT32


def onnx_graph(weights: Tensors, precision: str) -> bytes:
    """Builds the graph from a bundle's weights file. Only the LSTM computes in `precision`."""
    dimension, declare = len(weights["dense.bias"]), helper.make_tensor_value_info
    inputs = [declare("ids", INT32, ["batch", "tokens"]), declare("lengths", INT32, ["batch"])]
    graph = helper.make_graph([], "sba", inputs, [declare("vectors", FLOAT, ["batch", dimension])])
    graph.output.append(declare("attention", FLOAT, ["batch", "tokens"]))

    def op(kind: str, *operands: Any, out: str = "", **attributes: Any) -> str:
        """Adds a node and returns its output's name. An operand that is no name is a constant."""
        node = f"{kind}{len(graph.node)}"
        names = [x if isinstance(x, str) else f"{node}.{i}" for i, x in enumerate(operands)]
        for name, operand in zip(names, operands, strict=True):
            if not isinstance(operand, str):
                constant = np.asarray(operand, getattr(operand, "dtype", np.int64))
                graph.initializer.append(numpy_helper.from_array(constant, name))
        graph.node.append(helper.make_node(kind, names, [out or node], node, **attributes))
        return out or node

    width = op("Cast", op("Gather", op("Shape", "ids"), 1), to=INT32)
    steps = op("Range", np.int32(0), width, np.int32(1))
    real = op("Less", steps, op("Unsqueeze", "lengths", [1]))
    mask = op("Cast", real, to=FLOAT)

    dtype = np.dtype(np.float16 if precision == "fp16" else np.float32)
    if SCALE in weights:  # TensorRT takes an int8 constant only to dequantize all of it
        rows = op("Gather", weights["embedding"].view(np.uint8) ^ np.uint8(128), "ids")
        rows = op("Sub", op("Cast", rows, to=FLOAT), np.float32(128))
        words = op("Mul", rows, op("Gather", weights[SCALE][:, None], "ids"))
    else:
        words = op("Gather", weights["embedding"].astype(dtype), "ids")
    padding = op("Unsqueeze", op("Sub", np.float32(1), mask), [2])
    to = helper.np_dtype_to_tensor_dtype(dtype)
    words, padding = op("Cast", words, to=to), op("Cast", padding, to=to)

    # FP16 TensorRT cannot give the LSTM the lengths. So one more input is 1 on padding, and its
    # weight shuts the input gate. Copies of it make the width a multiple of 8, for tensor cores.
    w, r, bias = (weights[f"lstm.{name}"].astype(dtype) for name in ("input", "recurrent", "bias"))
    hidden, channels = r.shape[2], 8 - w.shape[2] % 8 if precision == "fp16" else 1
    w = np.pad(w, ((0, 0), (0, 0), (0, channels)))
    w[:, :hidden, -channels] = MASKED
    gates = np.arange(4 * hidden).reshape(4, -1)[[0, 3, 1, 2]].ravel()  # in ONNX's order
    lstm = (w[:, gates], r[:, gates], np.hstack([bias[:, gates], np.zeros_like(bias)]))
    x = op("Transpose", op("Concat", words, *[padding] * channels, axis=2), perm=[1, 0, 2])
    states = op("LSTM", x, *lstm, direction="bidirectional", hidden_size=hidden)
    # The cast comes first, since Transpose, Cast, MatMul crashes onnxruntime 1.32's optimizer.
    states = op("Transpose", op("Cast", states, to=FLOAT), perm=[2, 0, 1, 3])

    if for_pairs := "attention.weight" in weights:
        h = op("Reshape", states, [0, 0, 2 * hidden])
        u = op("Add", op("MatMul", h, weights["attention.weight"].T), weights["attention.bias"])
    else:
        h = u = op("ReduceSum", states, [2], keepdims=0)
    logits = op("Squeeze", op("MatMul", op("Tanh", u), weights["attention.context"][:, None]), [2])
    shares = op("Softmax", op("Where", real, logits, np.float32(MASKED)), axis=1)
    alpha = op("Mul", shares, mask, out="attention")
    summary = op("Squeeze", op("MatMul", op("Unsqueeze", alpha, [1]), h), [1])
    dense = (weights["dense.weight"], weights["dense.bias"])
    if for_pairs:
        v = op("Gemm", summary, *dense, transB=1)
        v = op("Sub", v, op("ReduceMean", v, axes=[1]))
        v = op("Div", v, op("Max", op("ReduceL2", v, axes=[1]), np.float32(1e-12)))
    else:
        v = op("Softmax", op("Gemm", op("Tanh", summary), *dense, transB=1), axis=1)
    op("Mul", v, op("Gather", mask, [0], axis=1), out="vectors")  # no tokens give the zero vector
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(model.SerializeToString())
