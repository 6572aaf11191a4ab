"""The `cuda` back end: the one kernel of fused.cu, compiled by nvcc and launched by pycuda."""

import functools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats, Ints, Tensors
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.cuda.stream import StreamRunner
from sba_infer.backends.native import NativeBackend
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.errors import SbaError, UnavailableError, one_line

SOURCE = Path(__file__).with_suffix(".cu")
TILE, UNITS, THREADS = 16, 128, 256  # as in the kernel
# The most in one launch. A quarter of a model's block of texts, so that tokenizing runs ahead.
TEXTS, TOKENS = 1024, 1 << 16
OLDEST_GPU = 75
VECTOR_BOUND, ATTENTION_BOUND = 5e-3, 2e-2  # from native, as in the parity check


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    for name in ("hidden", "attention")[: 1 if bundle.labels else 2]:
        if (size := bundle.config["network"][name]) > UNITS:
            raise UnavailableError(
                f"The cuda back end takes at most {UNITS} units a layer, and {bundle.name} has "
                f"{name} size {size}. Use the tensorrt, onnx-cuda or native back end."
            )
    gpu = driver.find(options.device)
    native = NativeBackend(bundle, replace(options, precision="fp32"))  # it checks the weights
    backend = FusedBackend(KernelRunner(bundle, gpu), bundle)
    try:
        _check_against(native, backend, bundle.config["network"]["vocabulary"])
    except BaseException:
        backend.close()
        raise
    return backend


def _check_against(native: NativeBackend, backend: GpuBackend, vocabulary: int) -> None:
    """On texts of random tokens, which every model knows: a full tile, and part of another."""
    lengths = np.arange(TILE + 5, dtype=np.int32) % 7
    ids = np.random.default_rng(0).integers(vocabulary, size=lengths.sum(), dtype=np.int32)
    vector, attention = (
        np.abs(np.subtract(found, expected)).max()  # type: ignore[arg-type]
        for found, expected in zip(
            backend.encode(ids, lengths, True), native.encode(ids, lengths, True), strict=True
        )
    )
    if not (vector <= VECTOR_BOUND and attention <= ATTENTION_BOUND):  # a NaN fails too
        raise SbaError(
            f"The cuda back end ({backend.detail}) is off from native by {vector:.1e} in a vector "
            f"and {attention:.1e} in attention, so it will not be used. Choose another back end, "
            "and report this with what `make check-gpu` writes."
        )


class PackedBatch(NamedTuple):
    ids: Ints  # without padding
    lengths: Ints


class FusedBackend(GpuBackend):
    pads = False  # so a batch need not be of texts of like length

    def batches(self, ids: Ints, lengths: Ints) -> Iterator[PackedBatch]:
        """Consecutive texts, as many as the buffers hold."""
        ends = np.cumsum(lengths)
        text = token = 0
        while text < len(lengths):
            last = min(text + self.batch, int(ends.searchsorted(token + TOKENS, "right")))
            yield PackedBatch(ids[token : ends[last - 1]], lengths[text:last])
            text, token = last, ends[last - 1]

    def _encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        results = [self._run(batch, attention) for batch in self.batches(ids, lengths)]
        if len(results) == 1:
            return results[0]
        none = np.empty((0, self._dimension), np.float32), np.empty(0, np.float32)
        vectors, weights = zip(none, *results, strict=True)
        return np.concatenate(vectors), np.concatenate(weights) if attention else None


class KernelRunner(StreamRunner):
    def __init__(self, bundle: Bundle, gpu: driver.Gpu) -> None:
        super().__init__(gpu)
        compiler, cubin = compile_for(gpu)
        self.detail, self.batch = f"{compiler} on {gpu.name}", TEXTS
        self._dimension, self._classifier = bundle.dimension, int(bool(bundle.labels))
        self._texts = self._tokens = 0  # of the batch at hand
        weights = laid_out(bundle.tensors(WEIGHTS))
        self._start(lambda: self._allocate(cubin, weights))
        self._addresses = [int(buffer) for buffer in self._buffers.values()]

    def _allocate(self, cubin: bytes, weights: Tensors) -> None:
        """The buffers are made in the order of the kernel's parameters."""
        cuda, made = self._cuda, self._objects
        for name, values in weights.items():
            self._buffers[name] = cuda.mem_alloc(values.nbytes)
            cuda.memcpy_htod(self._buffers[name], values)
        self._allocate_pair("batch", 2 * TEXTS + 1 + TOKENS, np.int32)
        self._buffers["states"] = cuda.mem_alloc(TOKENS * 2 * UNITS * 2)  # in FP16
        self._buffers["logits"] = cuda.mem_alloc(TOKENS * 4)  # in FP32
        self._allocate_pair("vectors", TEXTS * self._dimension, np.float32)
        self._allocate_pair("attention", TOKENS, np.float32)
        made["module"] = cuda.module_from_buffer(cubin)
        made["kernel"] = made["module"].get_function("encode")
        made["kernel"].prepare("P" * len(self._buffers) + "iii")

    def upload(self, batch: PackedBatch) -> None:
        self._texts, self._tokens = len(batch.lengths), len(batch.ids)
        # Texts of like length share a tile, and the longest start first.
        parts = (np.argsort(-batch.lengths), [0], np.cumsum(batch.lengths), batch.ids)
        self._send("batch", np.concatenate(parts, dtype=np.int32))

    def compute(self) -> None:
        grid = (-(-self._texts // TILE), 1)
        sizes = (self._texts, self._dimension, self._classifier)
        self._objects["kernel"].prepared_async_call(
            grid, (THREADS, 1, 1), self._stream, *self._addresses, *sizes
        )

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        received = self._receive(
            {"vectors": (self._texts, self._dimension), "attention": (self._tokens * attention,)}
        )
        return received["vectors"], received["attention"] if attention else None


def laid_out(weights: Tensors) -> Tensors:
    """The kernel's constant arguments. Layers are padded with zeros, and such a unit stays zero."""
    hidden = weights["lstm.recurrent"].shape[-1]
    dense = weights["dense.weight"]
    if "attention.weight" in weights:
        attention, bias = weights["attention.weight"], weights["attention.bias"]
    else:  # a classifier adds up the two directions, as this layer does
        attention, bias = np.tile(np.eye(hidden), 2), np.zeros(0, np.float32)

    def on_states(matrix: NDArray[Any]) -> NDArray[np.float16]:
        outputs = -(-len(matrix) // UNITS) * UNITS
        by_direction = matrix.reshape(len(matrix), -1, hidden)
        return _squares(_padded(by_direction, outputs, 2, UNITS).reshape(outputs, -1))

    recurrent = _padded(weights["lstm.recurrent"].reshape(8, hidden, hidden), 8, UNITS, UNITS)
    with np.errstate(over="ignore"):  # beyond FP16 a gate saturates, or the check on loading fails
        return {
            "table": _projections(weights, hidden),
            "recurrent": _squares(recurrent.reshape(-1, UNITS)),
            "attention_matrix": on_states(attention),
            "attention_bias": _padded(bias, UNITS),
            "context": _padded(weights["attention.context"], UNITS),
            "dense_matrix": on_states(dense),
            "dense_bias": weights["dense.bias"],
        }


def _projections(weights: Tensors, hidden: int) -> NDArray[np.float16]:
    """Each token's word vector after the input layer, by direction, unit and gate."""
    words = weights["embedding"]
    matrix = weights["lstm.input"].reshape(2, 4, hidden, -1).swapaxes(1, 2).reshape(8 * hidden, -1)
    bias = weights["lstm.bias"].reshape(2, 4, hidden).swapaxes(1, 2)
    table = np.zeros((len(words), 2, UNITS, 4), np.float16)
    for first in range(0, len(words), 4096):  # in parts, so that it is never whole in FP32
        rows = slice(first, first + 4096)
        table[rows, :, :hidden] = (words[rows] @ matrix.T).reshape(-1, *bias.shape) + bias
    return table


def _padded(values: NDArray[Any], *shape: int) -> NDArray[Any]:
    return np.pad(values, [(0, new - old) for new, old in zip(shape, values.shape, strict=True)])


def _squares(matrix: NDArray[Any]) -> NDArray[np.float16]:
    """In squares of a tensor core's size, so that a warp reads each from one place."""
    squares = matrix.reshape(len(matrix) // TILE, TILE, -1, TILE).swapaxes(1, 2)
    return np.ascontiguousarray(squares, np.float16)


def compile_for(gpu: driver.Gpu) -> tuple[str, bytes]:
    """The compiler's name, and the kernel's machine code."""
    if int(gpu.architecture.removeprefix("sm")) < OLDEST_GPU:
        raise UnavailableError(
            f"The cuda back end needs compute capability 7.5 or later, and the {gpu.name} is "
            f"{gpu.architecture}. Use the onnx-cuda or native back end."
        )
    version = "".join(re.findall(r"release (\d+\.\d+)", nvcc("--version")))
    gpu.check_driver(f"nvcc {version}", version, f"put CUDA {gpu.cuda[0]}'s nvcc on PATH")
    return f"nvcc {version}", compile_kernel(gpu.architecture)[0]


@functools.cache
def compile_kernel(architecture: str) -> tuple[bytes, str]:
    """The machine code, and nvcc's account of its registers and memory."""
    with tempfile.TemporaryDirectory() as folder:
        cubin, target = Path(folder, "fused.cubin"), architecture.replace("sm", "sm_")
        options = ("--cubin", "--std=c++17", "--ftz=true", "--resource-usage")
        printed = nvcc(*options, f"--gpu-architecture={target}", "-o", str(cubin), str(SOURCE))
        return cubin.read_bytes(), printed


def nvcc(*arguments: str) -> str:
    if not (program := shutil.which("nvcc")):
        raise UnavailableError(
            "nvcc is not on PATH, and the cuda back end compiles its kernel with it. "
            "Install the CUDA toolkit, and add its bin folder (often /usr/local/cuda/bin) to PATH."
        )
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UnavailableError(
            f"{program} cannot compile the kernel: {one_line(done.stderr or done.stdout)[:500]}. "
            "It needs CUDA 12 or later, in a version that knows this GPU, and g++."
        )
    return done.stdout + done.stderr
