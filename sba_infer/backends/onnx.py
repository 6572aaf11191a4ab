"""The exported graph in onnxruntime, on the CPU."""

from typing import Any

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Settings
from sba_infer.backends.padding import Outputs, padded_batches
from sba_infer.bundle import GRAPH, Bundle
from sba_infer.errors import require

BATCH = 16  # larger batches gain less in the products than they lose to padding


def cpu_session(graph: bytes, threads: int) -> Any:
    onnxruntime = require("onnxruntime", "cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning between calls would take the CPUs that tokenize the next texts.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxCpuBackend:
    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self.detail = f"onnxruntime {require('onnxruntime', 'cpu').__version__}"
        self._session = cpu_session(bundle.read(GRAPH), settings.threads)
        self._dimension = bundle.dimension

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        outputs = Outputs(ids, lengths, self._dimension, attention)
        for batch in padded_batches(ids, lengths, BATCH):
            feed = {"ids": batch.ids, "lengths": batch.lengths}
            outputs.put(batch, *self._session.run(["vectors", "attention"], feed))
        return outputs.result()

    def close(self) -> None:
        """The session goes with the last reference, so a call in another thread can finish."""
