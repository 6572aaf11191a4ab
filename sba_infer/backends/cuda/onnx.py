"""The `onnx-cuda` back end: the exported graph in onnxruntime, on a GPU."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from sba_infer.arrays import Floats
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import BATCH, GpuBackend
from sba_infer.backends.onnx import OUTPUTS, import_onnxruntime
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import GRAPHS, Bundle
from sba_infer.errors import UnavailableError, how_to_install, one_line

PROVIDER, MEMORY = "CUDAExecutionProvider", "cuda"


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    gpu = driver.find(options.device)
    return GpuBackend(SessionRunner(bundle.read(GRAPHS[options.precision]), gpu), bundle)


class SessionRunner:
    def __init__(self, graph: bytes, gpu: driver.Gpu) -> None:
        onnxruntime = import_onnxruntime(gpu.extra("onnx"))
        self.detail, self.batch = f"onnxruntime {onnxruntime.__version__} on {gpu.name}", BATCH
        self._gpu = gpu
        self._session: Any = _cuda_session(onnxruntime, graph, gpu)
        self._binding: Any = None

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # onnxruntime's errors have no common base
            raise self._gpu.failure(error) from error

    def upload(self, batch: PaddedBatch) -> None:
        # A binding keeps its last outputs, and with them their shapes, so each batch has a new one.
        self._binding = self._session.io_binding()
        self._binding.bind_cpu_input("ids", batch.ids)  # this copies it to the device
        self._binding.bind_cpu_input("lengths", batch.lengths)
        for name in OUTPUTS:
            self._binding.bind_output(name, MEMORY, self._gpu.number)

    def compute(self) -> None:
        self._binding.synchronize_inputs()  # a run does not wait for them by itself
        self._session.run_with_iobinding(self._binding)

    def wait(self) -> None:
        self._binding.synchronize_inputs()
        self._binding.synchronize_outputs()

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        self._binding.synchronize_outputs()
        vectors, weights = self._binding.copy_outputs_to_cpu()
        return vectors, weights if attention else None

    def free(self) -> None:
        self._binding = self._session = None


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
    if PROVIDER not in session.get_providers():
        raise unusable("its CUDA provider did not start")
    placed = {
        part.ep_name
        for part in session.get_provider_graph_assignment_info()
        if any(node.op_type == "LSTM" for node in part.get_nodes())
    }
    if placed != {PROVIDER}:
        raise UnavailableError(
            f"onnxruntime {onnxruntime.__version__} would run the LSTM on the CPU. "
            "Use another version of onnxruntime-gpu, or the tensorrt back end."
        )
    return session
