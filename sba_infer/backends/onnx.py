"""The exported graph in onnxruntime, on the CPU."""

import importlib
import os
from contextlib import suppress
from typing import Any

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend, LoadOptions
from sba_infer.backends.padding import PaddedBatch, encode_padded
from sba_infer.bundle import GRAPH, Bundle
from sba_infer.errors import FormatError, UnavailableError, how_to_install, one_line

OUTPUTS = ("vectors", "attention")


def import_onnxruntime(extra: str = "cpu") -> Any:
    """Imports either of its two packages. They share files, so uninstalling one breaks both."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report by default
    with suppress(ModuleNotFoundError):
        onnxruntime = importlib.import_module("onnxruntime")
        if hasattr(onnxruntime, "InferenceSession"):  # else it is what an uninstall left behind
            return onnxruntime
    raise UnavailableError(
        f"onnxruntime is not installed. {how_to_install(extra)}. If pip lists onnxruntime-gpu, "
        "it has lost files: run pip install --force-reinstall --no-deps onnxruntime-gpu"
    )


def cpu_session(graph: bytes, threads: int) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning between calls would take the CPUs that tokenize the next texts.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxCpuBackend(Backend):
    _batch = 16  # larger batches gain less in the products than they lose to padding

    def __init__(self, bundle: Bundle, options: LoadOptions, graph: str = GRAPH) -> None:
        self.detail = f"onnxruntime {import_onnxruntime().__version__}"
        stored = bundle.read(graph)
        try:
            self._session = cpu_session(stored, options.threads)
        except Exception as error:  # onnxruntime's errors have no common base
            raise FormatError(
                f"{self.detail} cannot load {bundle.path / graph}: {one_line(error)}."
            ) from error
        self._dimension = bundle.dimension

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return encode_padded(self._run, ids, lengths, attention, self._batch, self._dimension)

    def _run(self, batch: PaddedBatch) -> Any:
        return self._session.run(OUTPUTS, {"ids": batch.ids, "lengths": batch.lengths})
