"""Our network in onnxruntime, in each form that a baseline may be fastest in."""

import logging
import tempfile
from pathlib import Path
from unittest.mock import patch

from sba_bench.speed.tuning import CHANNEL, LENGTHS, PLAIN, Network
from sba_infer.backends.onnx import cpu_session
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.errors import require


def forms(bundle: Bundle) -> dict[str, bytes]:
    """The forms of the ONNX graph, without the output for attention, which nobody is asked for."""
    onnx = require("onnx", "train")
    from sba_export.graph import onnx_graph

    # With the word vectors in FP32, which is faster than a bundle's own graph.
    model = onnx.load_from_string(onnx_graph(bundle.tensors(WEIGHTS), "fp32"))

    def pruned() -> bytes:
        kept = onnx.utils.Extractor(model).extract_model(["ids", "lengths"], ["vectors"])
        return bytes(kept.SerializeToString())

    found = {CHANNEL: pruned()}
    # The usual form: the LSTM is told the lengths, and has no padding channel.
    makers = {output: node for node in model.graph.node for output in node.output}
    lstm = next(node for node in model.graph.node if node.op_type == "LSTM")
    lstm.input[4:] = ["lengths"]
    transpose = makers[lstm.input[0]]
    transpose.input[0] = makers[transpose.input[0]].input[0]
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == lstm.input[1])
    narrowed = onnx.numpy_helper.to_array(weights)[..., :-1]
    weights.CopyFrom(onnx.numpy_helper.from_array(narrowed, weights.name))
    found[LENGTHS] = pruned()
    del lstm.input[4]
    return found | {PLAIN: pruned()}


def session(graph: bytes, threads: int) -> Network:
    run = cpu_session(graph, threads).run
    return lambda ids, lengths: run(["vectors"], {"ids": ids, "lengths": lengths})[0]


def quantized(graph: bytes) -> bytes:
    quantization = require("onnxruntime.quantization", "cpu")
    # It advises on the root logger, and would give that a handler of its own for good.
    silent = patch.object(logging.root, "handlers", [logging.NullHandler()])
    with silent, tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "fp32.onnx").write_bytes(graph)
        target = source.with_name("int8.onnx")
        quantization.quantize_dynamic(source, target, ["LSTM", "MatMul"], per_channel=True)
        return target.read_bytes()
