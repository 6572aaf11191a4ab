"""A TensorRT engine, run through pycuda."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sba_infer.arrays import Floats
from sba_infer.backends import BackendOptions
from sba_infer.backends.cuda import driver, engines, tensorrt_library
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, UnavailableError

LATENCY_BATCH = 8  # the most texts that the latency profile takes


def start(bundle: Bundle, options: BackendOptions) -> GpuBackend:
    return GpuBackend(EngineRunner(bundle, options, driver.find(options.device)), bundle)


class EngineRunner:
    def __init__(self, bundle: Bundle, options: BackendOptions, gpu: driver.Gpu) -> None:
        # The packages come first: if one is missing, building an engine would be the wrong advice.
        self._library, self._cuda, self._gpu = tensorrt_library.for_gpu(gpu), driver.pycuda(), gpu
        record, engine = engines.find(bundle, options, str(self._library), gpu)
        self.detail, self.batch = f"{self._library} on {gpu.name}", record.max_batch
        self._max_tokens, self._dimension = record.max_tokens, bundle.dimension
        self._rebuild = f"Run: {engines.build_command(bundle, options, self.batch)}"
        self._shapes = self._shapes_for(self.batch, self._max_tokens)
        # Only these attributes refer to what the device holds, so that `free` decides when it goes.
        self._stream: Any = None
        self._runtime: Any = None
        self._engine: Any = None
        self._contexts: dict[int, Any] = {}  # by profile
        self._pinned: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}
        try:
            with driver.current(gpu):
                self._allocate(engine)
        except BaseException:
            self.free()
            raise

    def _allocate(self, engine: bytes) -> None:
        api, check = self._library.api, self._library.check
        self._stream = self._cuda.Stream()
        stream = self._stream.handle
        self._runtime = api.Runtime(self._library.logger)
        self._engine = check(
            self._runtime.deserialize_cuda_engine(engine), "load the engine", self._rebuild
        )
        for name, shape in self._shapes.items():
            dtype = api.nptype(self._engine.get_tensor_dtype(name))
            self._pinned[name] = self._cuda.pagelocked_empty(math.prod(shape), dtype)
            self._buffers[name] = self._cuda.mem_alloc(self._pinned[name].nbytes)
        # Switching profiles is slow, so each has a context. A new context starts on profile 0.
        for profile in (1, 0):
            self._contexts[profile] = check(
                self._engine.create_execution_context(),
                "make an execution context",
                "Free some GPU memory, or build with a smaller --max-batch.",
            )
            selected = self._contexts[profile].set_optimization_profile_async(profile, stream)
            check(selected, "select a profile", self._rebuild)
            for name in self._buffers:
                address = int(self._buffers[name])
                check(self._contexts[profile].set_tensor_address(name, address), f"bind {name}")
        self.wait()

    @contextmanager
    def current(self) -> Iterator[None]:
        with driver.current(self._gpu):
            try:
                yield
            except BaseException:
                self._drain()  # the next batch must not write to buffers that are still in use
                raise

    def upload(self, batch: PaddedBatch) -> None:
        texts, tokens = batch.ids.shape
        if tokens > self._max_tokens:
            raise UnavailableError(
                f"A text has {tokens} tokens, and the engine was built for at most "
                f"{self._max_tokens}. {self._rebuild}"
            )
        self._shapes = self._shapes_for(texts, tokens)
        for name, values in (("ids", batch.ids), ("lengths", batch.lengths)):
            self._host(name)[...] = values
            self._cuda.memcpy_htod_async(self._buffers[name], self._host(name), self._stream)

    def compute(self) -> None:
        check = self._library.check
        profile = int(self._shapes["lengths"][0] > LATENCY_BATCH)
        for name in ("ids", "lengths"):
            accepted = self._contexts[profile].set_input_shape(name, self._shapes[name])
            check(accepted, f"set the shape of {name}", self._rebuild)
        check(self._contexts[profile].execute_async_v3(self._stream.handle), "run the engine")

    def wait(self) -> None:
        self._stream.synchronize()

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        for name in ("vectors", "attention")[: 1 + attention]:
            self._cuda.memcpy_dtoh_async(self._host(name), self._buffers[name], self._stream)
        self.wait()
        # Copies, since a view would keep the pinned memory from being freed.
        return self._host("vectors").copy(), self._host("attention").copy() if attention else None

    def free(self) -> None:
        with suppress(SbaError), driver.current(self._gpu):  # a lost GPU has nothing to give back
            self._drain()
            # Each goes with its last reference, and before what it was made from.
            self._contexts.clear()
            self._engine = self._runtime = None
            self._buffers.clear()
            self._pinned.clear()
            self._stream = None

    def _drain(self) -> None:
        if self._stream is not None:
            with suppress(self._cuda.Error):
                self.wait()

    def _shapes_for(self, texts: int, tokens: int) -> dict[str, tuple[int, ...]]:
        return {
            "ids": (texts, tokens),
            "lengths": (texts,),
            "vectors": (texts, self._dimension),
            "attention": (texts, tokens),
        }

    def _host(self, name: str) -> Any:
        """The start of a pinned buffer, since TensorRT packs a tensor whatever its shape."""
        shape = self._shapes[name]
        return self._pinned[name][: math.prod(shape)].reshape(shape)
