"""The `tensorrt` back end: a TensorRT engine, run through pycuda."""

import math

from sba_infer.arrays import Floats
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver, engines, tensorrt_library
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.cuda.stream import StreamRunner
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError

LATENCY_BATCH = 8  # the most texts that the latency profile takes
PROFILES = ("latency", "throughput")


def start(bundle: Bundle, options: LoadOptions) -> GpuBackend:
    return GpuBackend(EngineRunner(bundle, options, driver.find(options.device)), bundle)


class EngineRunner(StreamRunner):
    def __init__(self, bundle: Bundle, options: LoadOptions, gpu: driver.Gpu) -> None:
        # The packages come first: if one is missing, building an engine would be the wrong advice.
        self._library = tensorrt_library.for_gpu(gpu)
        super().__init__(gpu)
        record, engine = engines.find(bundle, options, str(self._library), gpu)
        self.detail, self.batch = f"{self._library} on {gpu.name}", record.max_batch
        self._max_tokens, self._dimension = record.max_tokens, bundle.dimension
        self._rebuild = f"Run: {engines.build_command(bundle, options, self.batch)}"
        self._shapes = self._shapes_for(self.batch, self._max_tokens)
        self._start(lambda: self._allocate(engine))

    def _allocate(self, engine: bytes) -> None:
        library, check, made = self._library, self._library.check, self._objects
        made["runtime"] = library.start(library.api.Runtime, self._gpu)
        made["engine"] = check(
            made["runtime"].deserialize_cuda_engine(engine), "load the engine", self._rebuild
        )
        for name, shape in self._shapes.items():
            dtype = library.api.nptype(made["engine"].get_tensor_dtype(name))
            self._allocate_pair(name, math.prod(shape), dtype)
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

    def upload(self, batch: PaddedBatch) -> None:
        texts, tokens = batch.ids.shape
        if tokens > self._max_tokens:
            raise UnavailableError(
                f"A text has {tokens} tokens, and the engine was built for at most "
                f"{self._max_tokens}. {self._rebuild}"
            )
        self._shapes = self._shapes_for(texts, tokens)
        self._send("ids", batch.ids)
        self._send("lengths", batch.lengths)

    def compute(self) -> None:
        check = self._library.check
        profile = PROFILES[self._shapes["lengths"][0] > LATENCY_BATCH]
        for name in ("ids", "lengths"):
            accepted = self._objects[profile].set_input_shape(name, self._shapes[name])
            check(accepted, f"set the shape of {name}", self._rebuild)
        check(self._objects[profile].execute_async_v3(self._stream.handle), "run the engine")

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        names = ("vectors", "attention")[: 1 + attention]
        received = self._receive({name: self._shapes[name] for name in names})
        return received["vectors"], received.get("attention")

    def _shapes_for(self, texts: int, tokens: int) -> dict[str, tuple[int, ...]]:
        return {
            "ids": (texts, tokens),
            "lengths": (texts,),
            "vectors": (texts, self._dimension),
            "attention": (texts, tokens),
        }
