"""TensorRT's parser and builder: an ONNX graph in, a serialized engine out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sba_infer.backends.cuda.driver import Gpu
from sba_infer.backends.cuda.tensorrt import LATENCY_BATCH
from sba_infer.backends.cuda.tensorrt_library import RTX, TensorRt
from sba_infer.errors import SbaError
from sba_infer.storage import new_file

TYPICAL_TOKENS = 16  # the length that kernels are chosen for


def compile_engine(
    library: TensorRt, graph: bytes, max_batch: int, max_tokens: int, gpu: Gpu | None, folder: Path
) -> bytes:
    """With a GPU, its context must be current. The timing cache is kept in `folder`."""
    api, check = library.api, library.check
    builder = library.start(api.Builder, gpu)
    # TensorRT 11 has no FP16 flag: the types in the graph decide.
    strongly_typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = check(builder.create_network(strongly_typed), "make a network")
    parser = api.OnnxParser(network, library.logger)
    if not parser.parse(graph):
        errors = (str(parser.get_error(index)) for index in range(parser.num_errors))
        raise SbaError("\n".join([f"{library} could not parse the graph:", *errors]))

    config = check(builder.create_builder_config(), "make a configuration")
    config.clear_flag(api.BuilderFlag.TF32)  # it would round FP32 products as FP16 does
    for usual, most in ((1, min(LATENCY_BATCH, max_batch)), (max_batch, max_batch)):
        profile = builder.create_optimization_profile()
        tokens = min(TYPICAL_TOKENS, max_tokens)
        profile.set_shape("ids", (1, 1), (usual, tokens), (most, max_tokens))
        profile.set_shape("lengths", (1,), (usual,), (most,))
        check(config.add_optimization_profile(profile) >= 0, "add a profile")

    cache = cache_path = None
    if gpu and library.name != RTX:  # which times nothing
        cache_path = folder / f"timing-{library.name}-{library.version}-{gpu.architecture}.cache"
        cache = _attach_timing_cache(library, config, cache_path)

    with _progress(api) as monitor:
        config.progress_monitor = monitor
        engine = builder.build_serialized_network(network, config)
    remedy = "If memory ran out, build with a smaller --max-batch or --max-tokens."
    engine = bytes(check(engine, "build the engine", remedy))
    if cache_path and cache is not None:
        with new_file(cache_path) as file:
            file.write(bytes(check(cache.serialize(), "save its timings")))
    return engine


def _attach_timing_cache(library: TensorRt, config: Any, path: Path) -> Any:
    """The earlier builds' timings, or none if they are damaged or are another card's."""
    cache = config.create_timing_cache(path.read_bytes() if path.exists() else b"")
    if cache is None or not config.set_timing_cache(cache, False):
        cache = library.check(config.create_timing_cache(b""), "make a timing cache")
        library.check(config.set_timing_cache(cache, False), "use a timing cache")
    return cache


@contextmanager
def _progress(api: Any) -> Iterator[Any]:
    """A monitor that shows the steps of a build, and stops it on Ctrl-C."""
    bar = tqdm(unit=" steps", delay=1, leave=False, disable=None)
    interrupted = threading.Event()

    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            bar.set_description_str(phase_name, refresh=False)

        def step_complete(self, phase_name: str, step: int) -> bool:
            bar.update()
            return not interrupted.is_set()

        def phase_finish(self, phase_name: str) -> None:
            """The bar names the phase that started last."""

    # KeyboardInterrupt would be raised inside one of TensorRT's callbacks, which swallows it.
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield Monitor()
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        bar.close()
    if interrupted.is_set():
        raise KeyboardInterrupt
