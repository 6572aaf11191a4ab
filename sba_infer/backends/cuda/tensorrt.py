"""The `tensorrt` back end: a TensorRT engine, run through pycuda."""

import math
from contextlib import AbstractContextManager
from typing import Any

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver, engines, tensorrt_library
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.padding import PaddedBatch, encode_padded
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError

LATENCY_BATCH = 8  # the most texts that the latency profile takes
PROFILES = ("latency", "throughput")


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    return GpuBackend(EngineRunner(bundle, options, driver.find(options.device)))


class EngineRunner:
    """Only its attributes refer to what the device holds, so that `free` decides when that goes."""

    def __init__(self, bundle: Bundle, options: LoadOptions, gpu: driver.Gpu) -> None:
        # The packages come first: if one is missing, building an engine would be the wrong advice.
        self._library = tensorrt_library.for_gpu(gpu)
        self._cuda, self._gpu = driver.pycuda(), gpu
        record, engine = engines.find(bundle, options, str(self._library), gpu)
        self.detail, self.batch = f"{self._library} on {gpu.name}", record.max_batch
        self._max_tokens, self._dimension = record.max_tokens, bundle.dimension
        self._rebuild = f"Run: {engines.build_command(bundle, options, self.batch)}"
        self._shapes = self._shapes_for(self.batch, self._max_tokens)
        self._pinned: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}  # on the device
        self._objects: dict[str, Any] = {}  # TensorRT's, in the order made
        with self.current():
            self._stream = self._cuda.Stream()
            try:
                self._allocate(engine)
                self._stream.synchronize()
            except BaseException:
                self.free()
                raise

    def _allocate(self, engine: bytes) -> None:
        library, check, made = self._library, self._library.check, self._objects
        made["runtime"] = library.start(library.api.Runtime, self._gpu)
        made["engine"] = check(
            made["runtime"].deserialize_cuda_engine(engine), "load the engine", self._rebuild
        )
        for name, shape in self._shapes.items():
            dtype = library.api.nptype(made["engine"].get_tensor_dtype(name))
            self._pinned[name] = self._cuda.pagelocked_empty(math.prod(shape), dtype)
            self._buffers[name] = self._cuda.mem_alloc(self._pinned[name].nbytes)
        # Switching profiles is slow, so each has a context. A new context starts on profile 0.
        for number, profile in reversed(list(enumerate(PROFILES))):
            made[profile] = check(
                made["engine"].create_execution_context(),
                "make an execution context",
                "Free some GPU memory, or build with a smaller --max-batch.",
            )
            selected = library.attempt(
                made[profile].set_optimization_profile_async, number, self._stream.handle
            )
            check(selected, "select a profile", self._rebuild)
            for name in self._buffers:
                bound = made[profile].set_tensor_address(name, int(self._buffers[name]))
                check(bound, f"bind {name}")

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        def run(batch: PaddedBatch) -> tuple[Floats, Floats]:
            try:
                self._enqueue(batch, attention)
            finally:
                self._stream.synchronize()
            return self._host("vectors"), self._host("attention")

        return encode_padded(run, ids, lengths, attention, self.batch, self._dimension)

    def _enqueue(self, batch: PaddedBatch, attention: bool) -> None:
        texts, tokens = batch.ids.shape
        if tokens > self._max_tokens:
            raise UnavailableError(
                f"A text has {tokens} tokens, and the engine was built for at most "
                f"{self._max_tokens}. {self._rebuild}"
            )
        self._shapes = self._shapes_for(texts, tokens)
        for name, values in (("ids", batch.ids), ("lengths", batch.lengths)):
            self._host(name)[:] = values
            self._cuda.memcpy_htod_async(self._buffers[name], self._host(name), self._stream)
        check, profile = self._library.check, PROFILES[texts > LATENCY_BATCH]
        for name in ("ids", "lengths"):
            accepted = self._objects[profile].set_input_shape(name, self._shapes[name])
            check(accepted, f"set the shape of {name}", self._rebuild)
        check(self._objects[profile].execute_async_v3(self._stream.handle), "run the engine")
        for name in ("vectors", "attention")[: 1 + attention]:
            self._cuda.memcpy_dtoh_async(self._host(name), self._buffers[name], self._stream)

    def current(self) -> AbstractContextManager[None]:
        return driver.current(self._gpu)

    def free(self) -> None:
        while self._objects:  # each before what it was made from
            self._objects.popitem()
        self._buffers, self._pinned, self._stream = {}, {}, None

    def _host(self, name: str) -> Any:
        """The part of a pinned buffer that the batch at hand uses."""
        return self._pinned[name][: math.prod(self._shapes[name])].reshape(self._shapes[name])

    def _shapes_for(self, texts: int, tokens: int) -> dict[str, tuple[int, ...]]:
        return {
            "ids": (texts, tokens),
            "lengths": (texts,),
            "vectors": (texts, self._dimension),
            "attention": (texts, tokens),
        }
