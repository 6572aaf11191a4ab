"""The `cuda` back end: the one kernel of fused.cu, launched through NVIDIA's bindings."""

import ctypes
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver, kernel
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.cuda.kernel import TILE, round_up
from sba_infer.backends.native import NativeBackend
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.errors import SbaError, UnavailableError
from sba_infer.tokenizer import LARGEST_MAX_TOKENS

MOST_UNITS, OLDEST_GPU = 128, 75
LANES = 4  # launches under way at once, so that one's copies overlap the others' compute
TOKENS_PER_TEXT = 32  # what a launch has room for, on average
VECTOR_BOUND, ATTENTION_BOUND = 5e-3, 2e-2  # from native, as in the parity check


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    if (sizes := bundle.config["network"])["hidden"] > MOST_UNITS:
        raise UnavailableError(
            f"The cuda back end takes a hidden size of at most {MOST_UNITS}, and {bundle.name} "
            f"has {sizes['hidden']}. Use the tensorrt, onnx-cuda or native back end."
        )
    gpu = driver.find(options.device)
    if int(gpu.architecture.removeprefix("sm")) < OLDEST_GPU:
        raise UnavailableError(
            f"The cuda back end needs compute capability 7.5 or later, and the {gpu.name} is "
            f"{gpu.architecture}. Use the onnx-cuda or native back end."
        )
    native = NativeBackend(bundle, replace(options, precision="fp32"))  # it checks the weights
    backend = GpuBackend(KernelRunner(bundle, gpu))
    # Every model knows texts of random tokens. These fill a tile, and part of another.
    lengths = np.arange(TILE + 5, dtype=np.int32) % 7
    ids = np.random.default_rng(0).integers(sizes["vocabulary"], size=lengths.sum(), dtype=np.int32)
    results: Any = [each.encode(ids, lengths, True) for each in (backend, native)]
    vector, attention = (np.abs(ours - theirs).max() for ours, theirs in zip(*results, strict=True))
    if not (vector <= VECTOR_BOUND and attention <= ATTENTION_BOUND):  # a NaN fails too
        backend.close()
        raise SbaError(
            f"The cuda back end ({backend.detail}) is off from native by {vector:.1e} in a vector "
            f"and {attention:.1e} in attention, so it will not be used. Choose another back end, "
            "and report this with what `make check-gpu` writes."
        )
    return backend


class Lane:
    """A stream with its own buffers, which serves one launch at a time."""

    def __init__(self, runner: "KernelRunner", sizes: dict[str, int]) -> None:
        self.stream = runner.held("cuStreamCreate", "cuStreamDestroy", 0)
        self.device = {n: runner.held("cuMemAlloc", "cuMemFree", 4 * sizes[n]) for n in sizes}
        self.pinned: dict[str, Any] = {}
        for name in ("batch", "vectors", "attention"):
            address = runner.held("cuMemHostAlloc", "cuMemFreeHost", 4 * sizes[name], 0)
            memory: Any = (ctypes.c_float * sizes[name]).from_address(address)
            self.pinned[name] = np.frombuffer(memory, np.int32 if name == "batch" else np.float32)
        self.outputs: dict[str, Floats] = {}  # where the results that are on their way belong


class KernelRunner:
    batch = 0

    def __init__(self, bundle: Bundle, gpu: driver.Gpu) -> None:
        units = round_up(bundle.config["network"]["hidden"], TILE)
        weights = kernel.laid_out(bundle.tensors(WEIGHTS), units)
        compiler, cubin = kernel.compiled(gpu, units, len(weights["context"]))
        self.detail, self._gpu = f"{compiler} on {gpu.name}", gpu
        self._cuda, self._held = driver.import_library("cuda.bindings.driver"), ExitStack()
        self._threads, self._dimension = 2 * units, bundle.dimension
        self._classifier = int(bool(bundle.labels))
        self._texts = texts = TILE * gpu.multiprocessors  # a launch has a block for each
        self._tokens = tokens = max(texts * TOKENS_PER_TEXT, LARGEST_MAX_TOKENS)
        # These are in the order of the kernel's parameters, and count units of four bytes.
        sizes = {"batch": 2 * texts + 1 + tokens, "states": tokens * units, "logits": tokens}
        sizes |= {"vectors": texts * self._dimension, "attention": tokens}
        # The primary context is shared with other libraries, and lasts as the process does.
        device = self._call("cuDeviceGet", gpu.number)
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        with self.current(), self._held:  # which releases everything if a step fails
            module = self.held("cuModuleLoadData", "cuModuleUnload", cubin)
            self._kernel = self._call("cuModuleGetFunction", module, b"encode")
            self._weights = [self._on_device(array) for array in weights.values()]
            self._lanes = deque(Lane(self, sizes) for _ in range(LANES))
            self._held = self._held.pop_all()

    def _on_device(self, array: Any) -> Any:
        address = self.held("cuMemAlloc", "cuMemFree", array.nbytes)
        self._call("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)
        return address

    def _call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self._cuda, name)(*arguments)
        if status:
            raise self._gpu.failure(f"{name} gave {status.name}")
        return results[0] if results else None

    def held(self, make: str, release: str, *arguments: object) -> Any:
        """Makes something on the device, which `free` releases."""
        self._held.callback(self._call, release, made := self._call(make, *arguments))
        return made

    @contextmanager
    def current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._cuda.cuCtxPopCurrent()

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        vectors = np.empty((len(lengths), self._dimension), np.float32)
        weights = np.empty(len(ids) * attention, np.float32)
        ends, text, token = np.cumsum(lengths), 0, 0
        try:
            while text < len(lengths):
                # A launch takes consecutive texts, as many as its buffers hold.
                fitting = int(ends.searchsorted(token + self._tokens, "right"))
                texts = slice(text, min(text + self._texts, fitting))
                tokens = slice(token, int(ends[texts.stop - 1]))
                self._lanes.rotate()
                self._finish(lane := self._lanes[0])
                self._launch(lane, ids[tokens], lengths[texts])
                self._fetch(lane, vectors=vectors[texts], attention=weights[tokens])
                text, token = texts.stop, tokens.stop
        finally:
            for lane in reversed(self._lanes):  # the oldest launch first
                self._finish(lane)
        return vectors, weights if attention else None

    def _launch(self, lane: Lane, ids: Ints, lengths: Ints) -> None:
        # Texts of like length share a tile, and the longest start first.
        parts: Any = (np.argsort(-lengths), [0], np.cumsum(lengths), ids)
        batch = np.concatenate(parts, out=lane.pinned["batch"][: sum(map(len, parts))])
        there = lane.device["batch"]
        self._call("cuMemcpyHtoDAsync", there, batch.ctypes.data, batch.nbytes, lane.stream)
        addresses = [int(each) for each in (*self._weights, *lane.device.values())]
        values = (*addresses, len(lengths), self._dimension, self._classifier)
        types = (ctypes.c_void_p,) * len(addresses) + (ctypes.c_int,) * 3
        shape = (-(-len(lengths) // TILE), 1, 1, self._threads, 1, 1)
        self._call("cuLaunchKernel", self._kernel, *shape, 0, lane.stream, (values, types), 0)

    def _fetch(self, lane: Lane, **outputs: Floats) -> None:
        """Queues the copy of a launch's results. After `_finish` they are in these arrays."""
        lane.outputs = {name: array for name, array in outputs.items() if array.size}
        for name, array in lane.outputs.items():
            pinned = lane.pinned[name].ctypes.data
            self._call("cuMemcpyDtoHAsync", pinned, lane.device[name], array.nbytes, lane.stream)

    def _finish(self, lane: Lane) -> None:
        self._call("cuStreamSynchronize", lane.stream)
        while lane.outputs:
            name, array = lane.outputs.popitem()
            array[:] = lane.pinned[name][: array.size].reshape(array.shape)

    def free(self) -> None:
        self._lanes.clear()
        self._held.close()
