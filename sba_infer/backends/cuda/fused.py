"""The `cuda` back end: the one kernel of fused.cu, launched through NVIDIA's bindings."""

import ctypes
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
LANES = 2  # launches under way at once, so that one's copies overlap the other's compute
TOKENS_PER_TEXT = 32  # what a launch has room for, on average
VECTOR_BOUND, ATTENTION_BOUND = 5e-3, 2e-2  # from native, as in the parity check


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    if (hidden := bundle.config["network"]["hidden"]) > MOST_UNITS:
        raise UnavailableError(
            f"The cuda back end takes a hidden size of at most {MOST_UNITS}, and {bundle.name} "
            f"has {hidden}. Use the tensorrt, onnx-cuda or native back end."
        )
    gpu = driver.find(options.device)
    if int(gpu.architecture.removeprefix("sm")) < OLDEST_GPU:
        raise UnavailableError(
            f"The cuda back end needs compute capability 7.5 or later, and the {gpu.name} is "
            f"{gpu.architecture}. Use the onnx-cuda or native back end."
        )
    native = NativeBackend(bundle, replace(options, precision="fp32"))  # it checks the weights
    backend = FusedBackend(KernelRunner(bundle, gpu), bundle)
    # Every model knows texts of random tokens. These fill a tile, and part of another.
    lengths, vocabulary = (
        np.arange(TILE + 5, dtype=np.int32) % 7,
        bundle.config["network"]["vocabulary"],
    )
    ids = np.random.default_rng(0).integers(vocabulary, size=lengths.sum(), dtype=np.int32)
    results: Any = zip(
        *(each.encode(ids, lengths, True) for each in (backend, native)), strict=True
    )
    vector, attention = (np.abs(found - expected).max() for found, expected in results)
    if not (vector <= VECTOR_BOUND and attention <= ATTENTION_BOUND):  # a NaN fails too
        backend.close()
        raise SbaError(
            f"The cuda back end ({backend.detail}) is off from native by {vector:.1e} in a vector "
            f"and {attention:.1e} in attention, so it will not be used. Choose another back end, "
            "and report this with what `make check-gpu` writes."
        )
    return backend


class FusedBackend(GpuBackend):
    pads = False  # so a batch need not be of texts of like length
    _runner: "KernelRunner"

    def batches(self, ids: Ints, lengths: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yields the ids and lengths of consecutive texts, as many as one launch takes."""
        ends, runner = np.cumsum(lengths), self._runner
        text = token = 0
        while text < len(lengths):
            last = min(text + runner.texts, int(ends.searchsorted(token + runner.tokens, "right")))
            yield ids[token : ends[last - 1]], lengths[text:last]
            text, token = last, ends[last - 1]

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        vectors = np.empty((len(lengths), self._dimension), np.float32)
        weights = np.empty(len(ids) * attention, np.float32)
        runner, text, token = self._runner, 0, 0
        with self.claimed():
            for batch in self.batches(ids, lengths):
                runner.upload(batch)
                runner.compute()
                first_text, first_token = text, token
                text, token = text + len(batch[1]), token + len(batch[0])
                runner.fetch(vectors[first_text:text], weights[first_token:token])
            runner.wait()
        return vectors, weights if attention else None


class Lane:
    """A stream with its own buffers, which serves one launch at a time."""

    def __init__(self, runner: "KernelRunner", sizes: dict[str, int]) -> None:
        self.stream = runner.held("cuStreamCreate", "cuStreamDestroy", 0)
        self.device = {n: runner.held("cuMemAlloc", "cuMemFree", 4 * sizes[n]) for n in sizes}
        self.pinned: dict[str, Any] = {}
        for name in ("batch", "vectors", "attention"):
            address = runner.held("cuMemHostAlloc", "cuMemFreeHost", 4 * sizes[name], 0)
            memory = (ctypes.c_float * sizes[name]).from_address(address)
            self.pinned[name] = np.frombuffer(memory, np.int32 if name == "batch" else np.float32)
        self.outputs: dict[str, Floats] = {}  # where the results that are on their way belong


class KernelRunner:
    def __init__(self, bundle: Bundle, gpu: driver.Gpu) -> None:
        units = round_up(bundle.config["network"]["hidden"], TILE)
        weights = kernel.laid_out(bundle.tensors(WEIGHTS), units)
        compiler, cubin = kernel.compiled(gpu, units, len(weights["context"]))
        self.detail, self._gpu = f"{compiler} on {gpu.name}", gpu
        self._cuda, self._held = driver.import_library("cuda.bindings.driver"), ExitStack()
        self._threads, self._dimension = 2 * units, bundle.dimension
        self._classifier, self._lanes = int(bool(bundle.labels)), deque[Lane]()
        # The primary context is shared with other libraries, and lasts as the process does.
        self._context = self._call(
            "cuDevicePrimaryCtxRetain", self._call("cuDeviceGet", gpu.number)
        )
        try:
            with self.current():
                module = self.held("cuModuleLoadData", "cuModuleUnload", cubin)
                self._kernel = self._call("cuModuleGetFunction", module, b"encode")
                self._allocate(list(weights.values()), units)
        except BaseException:
            self.free()
            raise

    def _allocate(self, weights: list[Any], units: int) -> None:
        self._weights = [self.held("cuMemAlloc", "cuMemFree", each.nbytes) for each in weights]
        for address, each in zip(self._weights, weights, strict=True):
            self._call("cuMemcpyHtoD", address, each.ctypes.data, each.nbytes)
        # A launch has a block for every multiprocessor, or more if the lanes would not fill them.
        fit = self._call(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", self._kernel, self._threads, 0
        )
        self.texts = texts = TILE * self._gpu.multiprocessors * max(fit // LANES, 1)
        self.tokens = tokens = max(texts * TOKENS_PER_TEXT, LARGEST_MAX_TOKENS)
        self.batch = LANES * texts
        # These are in the order of the kernel's parameters, and count units of four bytes.
        sizes = {"batch": 2 * texts + 1 + tokens, "states": tokens * units, "logits": tokens}
        sizes |= {"vectors": texts * self._dimension, "attention": tokens}
        self._lanes.extend(Lane(self, sizes) for _ in range(LANES))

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
        except BaseException:
            for lane in self._lanes:  # the next batch must not write to buffers that are in use
                lane.outputs = {}
                self._cuda.cuStreamSynchronize(lane.stream)
            raise
        finally:
            self._cuda.cuCtxPopCurrent()

    def upload(self, batch: tuple[Ints, Ints]) -> None:
        self._lanes.rotate()
        self._finish(lane := self._lanes[0])
        ids, lengths = batch
        self._count, self._token_count = len(lengths), len(ids)
        # Texts of like length share a tile, and the longest start first.
        parts = (np.argsort(-lengths), [0], np.cumsum(lengths), ids)
        size, pinned = sum(map(len, parts)), lane.pinned["batch"]
        np.concatenate(parts, out=pinned[:size])
        self._call(
            "cuMemcpyHtoDAsync", lane.device["batch"], pinned.ctypes.data, 4 * size, lane.stream
        )

    def compute(self) -> None:
        lane = self._lanes[0]
        addresses = [int(each) for each in (*self._weights, *lane.device.values())]
        values = (*addresses, self._count, self._dimension, self._classifier)
        types = (ctypes.c_void_p,) * len(addresses) + (ctypes.c_int,) * 3
        shape = (-(-self._count // TILE), 1, 1, self._threads, 1, 1)
        self._call("cuLaunchKernel", self._kernel, *shape, 0, lane.stream, (values, types), 0)

    def fetch(self, vectors: Floats, attention: Floats) -> None:
        """Queues the copy of the last launch's results. After `wait` they are in these arrays."""
        lane = self._lanes[0]
        lane.outputs = {n: a for n, a in (("vectors", vectors), ("attention", attention)) if a.size}
        for name, array in lane.outputs.items():
            pinned = lane.pinned[name].ctypes.data
            self._call("cuMemcpyDtoHAsync", pinned, lane.device[name], array.nbytes, lane.stream)

    def _finish(self, lane: Lane) -> None:
        self._call("cuStreamSynchronize", lane.stream)
        while lane.outputs:
            name, array = lane.outputs.popitem()
            array[:] = lane.pinned[name][: array.size].reshape(array.shape)

    def wait(self) -> None:
        for lane in reversed(self._lanes):  # the oldest launch first
            self._finish(lane)

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        vectors = np.empty((self._count, self._dimension), np.float32)
        self.fetch(vectors, weights := np.empty(self._token_count * attention, np.float32))
        self.wait()
        return vectors, weights if attention else None

    def free(self) -> None:
        self._lanes.clear()
        with suppress(SbaError), self.current():  # a lost GPU has nothing to give back
            self._held.close()
