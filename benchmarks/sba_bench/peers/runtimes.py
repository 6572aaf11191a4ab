"""General runtimes on our network. They use our tokenizer, so that only the encoder differs."""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sba_bench import stock
from sba_bench.contenders import Contender
from sba_bench.peers import tuning
from sba_bench.peers.tuning import Form, Network
from sba_bench.timing import Batch, time_calls
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import GRAPH, Bundle
from sba_infer.errors import require

SIZES = (8, 16, 32, 64, 256)
CHANNEL, LENGTHS, PLAIN = "the padding channel", "sequence_lens", "a plain LSTM"
_CONVERTER = "openvino.tools.ovc"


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
        forms = [
            Form("the trained module", started(trained)),
            Form(CHANNEL, started(for_export(trained, torch.float32))),
        ]
        yield self._best("pytorch", "fp32", f"PyTorch {torch.__version__}", forms)

    def onnxruntime(self) -> Iterator[Contender]:
        detail = f"onnxruntime {import_onnxruntime().__version__}"
        yield self._best("onnxruntime", "fp32", detail, _forms(self._graphs, self._session))

    def onnxruntime_int8(self) -> Iterator[Contender]:
        detail = f"onnxruntime {import_onnxruntime().__version__}, dynamic quantization"
        # The padding channel's huge weight would take the whole range of int8.
        graphs = {name: _quantized(self._graphs[name]) for name in (LENGTHS, PLAIN)}
        yield self._best("onnxruntime", "int8", detail, _forms(graphs, self._session))

    def openvino(self) -> Iterator[Contender]:
        """In FP32, and in the precision that it chooses for this CPU if that is another."""
        openvino = import_openvino()
        core = openvino.Core()
        # Given sequence_lens, it still reads the padding, and scores come out wrong by 0.05.
        graphs = {name: self._graphs[name] for name in (CHANNEL, PLAIN)}
        hint = "INFERENCE_PRECISION_HINT"
        for precision in dict.fromkeys(("f32", core.get_property("CPU", hint).get_type_name())):
            config = {
                hint: precision,
                "PERFORMANCE_HINT": "LATENCY",
                "INFERENCE_NUM_THREADS": self._threads,
                "ENABLE_CPU_PINNING": False,  # it would pin the thread that all contenders share
            }

            def started(graph: bytes, config: dict[str, Any] = config) -> Network:
                compiled = core.compile_model(core.read_model(graph), "CPU", config)
                return _inferring(openvino, compiled.create_infer_request())

            name = precision.replace("f", "fp") if precision[0] == "f" else precision
            detail = f"OpenVINO {openvino.__version__.split('-')[0]}"
            found = self._best("openvino", name, detail, _forms(graphs, started))
            time_calls(found.whole, self._warm_up)  # it compiles each shape when it first meets it
            yield found

    @cached_property
    def _graphs(self) -> dict[str, bytes]:
        """Each without the output for attention, which no contender is asked for."""
        onnx = require("onnx", "train")
        exported = onnx.load_from_string(self._bundle.read(GRAPH))
        channel = onnx.utils.Extractor(exported).extract_model(["ids", "lengths"], ["vectors"])
        with_lengths = stock.graph_for(self._bundle, stock.Setting(sequence_lens=True, batch=1))
        plain = onnx.load_from_string(with_lengths)
        del next(node for node in plain.graph.node if node.op_type == "LSTM").input[4:]
        return {
            CHANNEL: channel.SerializeToString(),
            LENGTHS: with_lengths,
            PLAIN: plain.SerializeToString(),
        }

    def _session(self, graph: bytes) -> Network:
        run = cpu_session(graph, self._threads).run
        return lambda ids, lengths: run(["vectors"], {"ids": ids, "lengths": lengths})[0]

    def _tokenize(self, texts: Batch) -> tuple[Ints, Ints]:
        return self._tokenizer.ids(tuple(texts), self._threads)[:2]

    def _best(self, name: str, precision: str, detail: str, forms: list[Form]) -> Contender:
        encoder = tuning.tuned(forms, SIZES, self._tokenize, self._warm_up)
        found = tuning.contender(name, precision, detail, self._tokenize, encoder)
        return replace(found, our_tokens=True, general_runtime=True)


def import_openvino() -> Any:
    """Without its model converter, whose import reports to Intel and writes in the home folder.

    The package tolerates a converter that cannot be imported, and reads ONNX without it.
    """
    if "openvino" in sys.modules:
        return require("openvino", "peers")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return require("openvino", "peers")
    finally:
        del sys.modules[_CONVERTER]


def _forms(graphs: dict[str, bytes], start: Callable[[bytes], Network]) -> list[Form]:
    return [Form(name, start(graph), name != PLAIN) for name, graph in graphs.items()]


def _inferring(openvino: Any, request: Any) -> Network:
    """Tensors that share the arrays' memory skip the checks that infer() makes of a dict."""
    tensor = openvino.Tensor

    def network(ids: Ints, lengths: Ints) -> Floats:
        request.set_input_tensor(0, tensor(ids, shared_memory=True))
        request.set_input_tensor(1, tensor(lengths, shared_memory=True))
        vectors: Floats = request.infer(share_outputs=True)[0].copy()
        return vectors

    return network


def _quantized(graph: bytes) -> bytes:
    import_onnxruntime()  # first, since that turns its telemetry off
    quantization = require("onnxruntime.quantization", "cpu")
    # It advises on the root logger, and would give that a handler of its own for good.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder) / "fp32.onnx").write_bytes(graph)
            target = source.with_name("int8.onnx")
            quantization.quantize_dynamic(source, target, ["LSTM", "MatMul"], per_channel=True)
            return target.read_bytes()
    finally:
        logging.root.removeHandler(silent)
