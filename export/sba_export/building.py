"""`build`: from a bundle to a TensorRT engine. Nothing here imports PyTorch."""

import hashlib
import logging
import tempfile
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from sba_export import parity, samples
from sba_export.tensorrt_compiler import compile_engine
from sba_infer import backends
from sba_infer.backends.cuda import driver, engines, tensorrt_library
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.cuda.tensorrt_library import RTX, TensorRt
from sba_infer.bundle import GRAPHS, Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError, SbaError, UnavailableError, how_to_install
from sba_infer.model import whole_number
from sba_infer.storage import StrPath, as_path, unwritable_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    """An engine's path, and the precision to load it with."""

    path: Path
    precision: str
    _parity: parity.Result | None = field(repr=False)  # None if there was no GPU to run it on


def build(
    bundle: StrPath = "model.sba",
    *,
    precision: str = "auto",
    max_batch: int = BATCH,
    max_tokens: int | None = None,
    device: int = 0,
    engine_dir: StrPath | None = None,
) -> Built:
    """Builds the engine for `backend="tensorrt"`. With a GPU, it is kept only if it passes parity.

    "auto" is the precision that `load` would choose. Larger batches than `max_batch` are split
    when they come, but a text of more than `max_tokens`, by default the model's, is refused.
    The engine goes into `engine_dir`, or else into the bundle.
    """
    source = Bundle(as_path(bundle, "bundle"))
    _, precision = backends.choose(source, "tensorrt", precision)
    max_batch = whole_number(max_batch, "max_batch", 1)
    longest = source.vocabulary().max_tokens
    if max_tokens is not None:
        longest = min(longest, whole_number(max_tokens, "max_tokens", 1))
    options = backends.LoadOptions(
        precision,
        usable_cpus(),
        whole_number(device, "device", 0),
        None if engine_dir is None else as_path(engine_dir, "engine_dir"),
    )
    folder = engines.folder_of(source, options.engine_dir)
    if unfit := unwritable_folder(folder):
        raise InputError(
            f"{unfit} is not a writable folder. Name one for the engine with --engine-dir."
        )
    graph = source.read(GRAPHS[precision])
    library, gpu = _tools(options.device)
    if precision == "fp16" and precision not in source.checked.get("tensorrt", ()):
        log.warning("In fp16 this model did not pass export's check.")

    architectures = library.architectures(gpu)
    log.info(f"Building an {precision} engine for {', '.join(architectures)}, with {library}.")
    with driver.current(gpu) if gpu else nullcontext():
        engine = compile_engine(library, graph, max_batch, longest, gpu)
    record = engines.Record(
        graph=source.graph_hash(precision),
        precision=precision,
        library=str(library),
        system=engines.SYSTEM,
        architectures=architectures,
        max_batch=max_batch,
        max_tokens=longest,
        sha256=hashlib.sha256(engine).hexdigest(),
    )
    result = _check(source, options, record, engine) if gpu else None
    if not gpu:
        log.warning(
            "There is no GPU here, so the engine has not been run. It needs one of those GPUs, "
            f"{library} and pycuda. Copy it to such a machine, and run sba-parity there."
        )
    return Built(engines.save(folder, record, engine), precision, result)


def _tools(device: int) -> tuple[TensorRt, driver.Gpu | None]:
    try:
        gpu = driver.find(device)
    except driver.NoGpuError as error:
        if find_spec(RTX):
            return tensorrt_library.load(RTX), None
        if engines.SYSTEM != "linux x86_64":  # for which alone NVIDIA publishes it
            raise
        raise UnavailableError(
            f"{error} To build without a GPU takes tensorrt_rtx. {how_to_install('rtx')}"
        ) from error
    return tensorrt_library.for_gpu(gpu), gpu


def _check(
    bundle: Bundle, options: backends.LoadOptions, record: engines.Record, engine: bytes
) -> parity.Result:
    """Loads the engine as a user would, from a folder that no user will look in."""
    reference = backends.start("native", bundle, replace(options, precision="fp32"))
    sample = samples.standard(bundle.tokenizer()).cut_at(record.max_tokens)
    with tempfile.TemporaryDirectory() as scratch:
        engines.save(Path(scratch), record, engine)
        backend = backends.start("tensorrt", bundle, replace(options, engine_dir=Path(scratch)))
    with closing(backend):
        label = ("tensorrt", record.precision, backend.detail)
        expected, found = sample.through(reference), sample.through(backend)
    result = parity.measure(label, sample, expected, found, bundle)
    if not result.passed:
        other = "--precision fp32" if record.precision == "fp16" else "the onnx-cuda back end"
        raise SbaError(f"The engine was not kept. Against the CPU, {result}. Try {other}.")
    log.info("The engine agrees with the CPU: scores within %.1e.", result.score_error)
    return result
