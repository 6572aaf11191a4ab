"""The `onnx-cuda` back end: the exported graph in onnxruntime, on a GPU."""

import io
import re
from contextlib import redirect_stdout
from typing import Any

from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.onnx import OnnxCpuBackend, import_onnxruntime
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import GRAPHS, Bundle
from sba_infer.errors import InputError, UnavailableError, how_to_install, one_line

PROVIDER = "CUDAExecutionProvider"


class OnnxCudaBackend(OnnxCpuBackend):
    def __init__(self, bundle: Bundle, options: LoadOptions) -> None:
        self._gpu = gpu = driver.find(options.device)
        onnxruntime = import_onnxruntime(gpu.extra("onnx"))
        self.detail = f"onnxruntime {onnxruntime.__version__} on {gpu.name}"
        self._session = _cuda_session(onnxruntime, bundle.read(GRAPHS[options.precision]), gpu)
        self._dimension, self._batch, self.batch = bundle.dimension, BATCH, BATCH

    def _run(self, batch: PaddedBatch) -> Any:
        driver.refuse_after_fork()
        if self._session is None:
            raise InputError("This model is closed. Load it again.")
        try:
            return super()._run(batch)
        except Exception as error:  # onnxruntime's errors have no common base
            raise self._gpu.failure(error) from error

    def close(self) -> None:
        if not driver.forked():  # or it is the parent's
            self._session = None


def _cuda_session(onnxruntime: Any, graph: bytes, gpu: driver.Gpu) -> Any:
    """Wherever onnxruntime would fall back on the CPU, this raises."""
    extra = gpu.extra("onnx")
    if PROVIDER not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "The installed onnxruntime is for the CPU, and onnx-cuda needs onnxruntime-gpu. "
            f"{how_to_install(extra)}"
        )
    library = f"onnxruntime-gpu {onnxruntime.__version__}"
    gpu.check_driver(library, onnxruntime.cuda_version, f"install the '{extra}' extra")

    def unusable(cause: object) -> UnavailableError:
        return UnavailableError(
            f"{library} cannot use the {gpu.name}: {one_line(cause)}. It needs free memory there, "
            f'CUDA and cuDNN 9. For those, in the sba-infer checkout run: pip install ".[{extra}]"'
        )

    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip installed
    # If one that the provider links is missing it only prints, and a session would log a page.
    if missing := re.search(r"^Failed to load (lib\S+):", printed.getvalue(), re.MULTILINE):
        raise unusable(f"{missing[1]} does not load")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the CPU gets only the arithmetic on shapes
    options.log_severity_level = 3  # which it would warn of
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # TF32, the default, would round FP32 products to the precision of FP16.
    provider = (PROVIDER, {"device_id": gpu.number, "use_tf32": 0})
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers=[provider], enable_fallback=0
        )
    except Exception as error:
        raise unusable(error) from error
    session.disable_fallback()
    placed = {
        part.ep_name
        for part in session.get_provider_graph_assignment_info()
        if any(node.op_type == "LSTM" for node in part.get_nodes())
    }
    if placed != {PROVIDER}:
        raise unusable("it would run the LSTM on the CPU")
    return session
