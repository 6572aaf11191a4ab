"""General runtimes on our network. They use our tokenizer, so that only the encoder differs."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sba_bench.speed import tuning
from sba_bench.speed.contenders import Contender, Tokens
from sba_bench.speed.tuning import CHANNEL, LENGTHS, PLAIN, Network
from sba_bench.texts import Batch
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import GRAPH, Bundle
from sba_infer.errors import require

SIZES = (8, 16, 32, 64, 256)


class Runtimes:
    def __init__(self, bundle: Bundle, threads: int, warm_up: list[Batch]) -> None:
        self._bundle, self._threads, self._warm_up = bundle, threads, warm_up
        self._tokenizer = bundle.tokenizer()

    def pytorch(self) -> Iterator[Contender]:
        """The caller sets PyTorch's threads, which belong to the whole process."""
        torch = require("torch", "train")
        require("onnx", "train")
        from sba_export.graph import for_export
        from sba_train.checkpoint import Checkpoint

        def started(module: Any) -> Network:
            def network(ids: Ints, lengths: Ints) -> Floats:
                with torch.inference_mode():
                    vectors: Floats = module(*map(torch.from_numpy, (ids, lengths)))[0].numpy()
                return vectors

            return network

        trained = Checkpoint.of_bundle(self._bundle).network()
        modules = {"the trained module": trained, CHANNEL: for_export(trained, torch.float32)}
        forms = {name: started(module) for name, module in modules.items()}
        yield self._best("pytorch", "fp32", f"PyTorch {torch.__version__}", forms)

    def onnxruntime(self, precision: str) -> Iterator[Contender]:
        detail, found = f"onnxruntime {import_onnxruntime().__version__}", graphs(self._bundle)
        if precision == "int8":  # the padding channel's huge weight would take its whole range
            detail += ", dynamically quantized,"
            found = {name: _quantized(found[name]) for name in (LENGTHS, PLAIN)}
        forms = {name: session(graph, self._threads) for name, graph in found.items()}
        yield self._best("onnxruntime", precision, detail, forms)

    def openvino(self) -> Iterator[Contender]:
        """In FP32, and in the precision that it chooses for this CPU if that is another."""
        openvino = import_openvino()
        core, found, hint = openvino.Core(), graphs(self._bundle), "INFERENCE_PRECISION_HINT"
        # Given sequence_lens, it still reads the padding, and scores come out wrong by 0.05.
        models = {name: core.read_model(found[name]) for name in (CHANNEL, PLAIN)}
        for precision in dict.fromkeys(("f32", core.get_property("CPU", hint).get_type_name())):
            config = {
                hint: precision,
                "PERFORMANCE_HINT": "LATENCY",
                "INFERENCE_NUM_THREADS": self._threads,
                "ENABLE_CPU_PINNING": False,  # it would pin the thread that all contenders share
            }
            compiled = {n: core.compile_model(model, "CPU", config) for n, model in models.items()}
            forms = {name: _inferring(openvino, model) for name, model in compiled.items()}
            name = precision.replace("f", "fp") if precision[0] == "f" else precision
            detail = f"OpenVINO {openvino.__version__.split('-')[0]}"
            best = self._best("openvino", name, detail, forms)
            best.whole.turn(self._warm_up)  # it compiles each shape when it first meets it
            yield best

    def _tokenize(self, texts: Batch) -> Tokens:
        return self._tokenizer.ids(tuple(texts), self._threads)[:2]

    def _best(self, name: str, precision: str, detail: str, forms: dict[str, Network]) -> Contender:
        best = tuning.tuned(forms, SIZES, self._tokenize, self._warm_up)
        return best.contender(name, precision, detail, self._tokenize, our_tokens=True)


def graphs(bundle: Bundle) -> dict[str, bytes]:
    """The forms of the ONNX graph, without the output for attention, which nobody is asked for."""
    onnx = require("onnx", "train")
    model = onnx.load_from_string(bundle.read(GRAPH))

    def pruned() -> bytes:
        kept = onnx.utils.Extractor(model).extract_model(["ids", "lengths"], ["vectors"])
        return bytes(kept.SerializeToString())

    forms = {CHANNEL: pruned()}
    # The usual form: the LSTM is told the lengths, and has no padding channel.
    makers = {output: node for node in model.graph.node for output in node.output}
    lstm = next(node for node in model.graph.node if node.op_type == "LSTM")
    lstm.input[4] = "lengths"
    del lstm.input[5:]  # the first state is zero by default
    transpose = makers[lstm.input[0]]
    transpose.input[0] = makers[transpose.input[0]].input[0]
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == lstm.input[1])
    narrowed = onnx.numpy_helper.to_array(weights)[..., :-1]
    weights.CopyFrom(onnx.numpy_helper.from_array(narrowed, weights.name))
    forms[LENGTHS] = pruned()
    del lstm.input[4]
    return forms | {PLAIN: pruned()}


def session(graph: bytes, threads: int) -> Network:
    run = cpu_session(graph, threads).run
    return lambda ids, lengths: run(["vectors"], {"ids": ids, "lengths": lengths})[0]


def import_openvino() -> Any:
    """Without its model converter, whose import reports to Intel and writes in the home folder.

    The package tolerates a converter that cannot be imported, and reads ONNX without it.
    """
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    return require("openvino", "peers")


def _inferring(openvino: Any, compiled: Any) -> Network:
    """Tensors that share the arrays' memory skip the checks that infer() makes of a dict."""
    tensor, request = openvino.Tensor, compiled.create_infer_request()

    def network(ids: Ints, lengths: Ints) -> Floats:
        request.set_input_tensor(0, tensor(ids, shared_memory=True))
        request.set_input_tensor(1, tensor(lengths, shared_memory=True))
        vectors: Floats = request.infer(share_outputs=True)[0].copy()
        return vectors

    return network


def _quantized(graph: bytes) -> bytes:
    quantization = require("onnxruntime.quantization", "cpu")
    # It advises on the root logger, and would give that a handler of its own for good.
    silent = patch.object(logging.root, "handlers", [logging.NullHandler()])
    with silent, tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "fp32.onnx").write_bytes(graph)
        target = source.with_name("int8.onnx")
        quantization.quantize_dynamic(source, target, ["LSTM", "MatMul"], per_channel=True)
        return target.read_bytes()
