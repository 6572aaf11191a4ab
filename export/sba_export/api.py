"""`export` and the parity check of a bundle. PyTorch is imported only where it is needed."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from sba_export import parity, samples
from sba_infer import backends
from sba_infer.backends.cuda import engines
from sba_infer.backends.onnx import OnnxCpuBackend, import_onnxruntime
from sba_infer.bundle import CONFIG, ENGINES, GRAPHS, WEIGHTS, Bundle, find_model
from sba_infer.cpus import usable_cpus
from sba_infer.data import ReadOptions, read_every_text
from sba_infer.errors import FormatError, InputError, SbaError, UnavailableError, require
from sba_infer.storage import StrPath, as_path, new_folder
from sba_train import pkuseg

if TYPE_CHECKING:
    from sba_train.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def export(
    checkpoint: StrPath = "model.pt",
    out: StrPath | None = None,
    *,
    threshold: float | None = None,
    segmenter: StrPath | None = None,
) -> Path:
    """Writes a checkpoint's bundle, if it gives PyTorch's answers, and returns its path.

    `checkpoint` may also be "base-1", whose full bundle has the graphs for the other back ends.
    `out` is by default the checkpoint's path with the suffix .sba. `threshold` replaces the one
    that training chose. `segmenter` is the folder of the pkuseg model, if that has moved.
    """
    source = as_path(checkpoint, "checkpoint")
    if threshold is not None and not (isinstance(threshold, Real) and -1 <= threshold <= 1):
        raise InputError(f"The threshold is a score, from -1 to 1, not {threshold!r}.")
    for package in ("torch", "onnx"):
        require(package, "train")
    import_onnxruntime()
    from sba_train.checkpoint import Checkpoint

    weights = None
    if (find_model(source) / CONFIG).is_file():
        if not (stored := Bundle(source)).compact:
            raise FormatError(f"{source} is a bundle already. Give the checkpoint of sba-train.")
        # The same file of weights keeps the fingerprint, and so the indexes that go by it.
        trained, weights = Checkpoint.of_bundle(stored), stored.read(WEIGHTS)
    else:
        trained = Checkpoint.load(source)
    if threshold is not None:
        trained = replace(trained, threshold=float(threshold))
    path = source.with_suffix(".sba") if out is None else as_path(out, "out")
    moved = None if segmenter is None else str(as_path(segmenter, "segmenter").absolute())
    write_bundle(trained, source, path, moved, weights)
    return path


def write_bundle(
    trained: "Checkpoint",
    source: Path,
    path: Path,
    segmenter: str | None,
    weights: bytes | None,
    graphs: bool = True,
) -> None:
    """`weights` is the file to store them as, if not the usual one."""
    from sba_export import half
    from sba_export.reference import TorchBackend
    from sba_export.writing import OUTPUT, write_config, write_files

    OUTPUT.check(path)
    if bad := [name for name, value in trained.weights.items() if not value.isfinite().all()]:
        raise FormatError(f"{source} has weights that are not finite, in {bad[0]}. Train again.")
    network = trained.network()
    half.check_range(network, source)
    compiled = pkuseg.compiled_again(trained.segmenter, segmenter) if trained.segmenter else None

    with new_folder(path, OUTPUT) as draft:
        config = write_files(draft, trained, compiled, weights)
        write_config(draft, config)
        config["checked"] = _check_export(
            Bundle(draft), TorchBackend(network), TorchBackend(half.emulated(network))
        )
        _keep_engines(path / ENGINES, Bundle(draft))
        for name in () if graphs else GRAPHS.values():
            (draft / name).unlink()
            del config["files"][name]
        write_config(draft, config)


@contextmanager
def with_graphs(bundle: Bundle) -> Iterator[Bundle]:
    """The bundle or, if it is compact, its full form in a temporary folder."""
    if not bundle.compact:
        yield bundle
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Bundle(export(bundle.path, Path(folder, bundle.path.name)))


def _check_export(
    bundle: Bundle, reference: backends.Backend, emulation: backends.Backend
) -> dict[str, list[str]]:
    """Uses no GPU, so that a bundle is the same wherever it is made."""
    sample = samples.standard(bundle.tokenizer())
    expected = sample.through(reference)
    on_cpu = [each for each in parity.every_backend() if each[0] not in backends.ON_GPU]
    results, skipped = parity.compare(bundle, sample, expected, on_cpu)
    if skipped:
        raise UnavailableError(skipped[0].reason)
    passed: dict[str, list[str]] = {}
    for result in results:
        if result.passed:
            log.info(
                "%s %s agrees with PyTorch: vectors within %.1e, scores within %.1e.",
                *(result.backend, result.precision, result.vector_error, result.score_error),
            )
            passed.setdefault(result.backend, []).append(result.precision)
        elif result.precision == "fp32":
            raise SbaError(f"Nothing was exported. Against PyTorch, {result}.")
        else:
            log.warning(f"Against PyTorch, {result}. {result.backend} will use fp32 by default.")

    # onnxruntime runs the FP16 file, but in FP32 arithmetic. The emulation covers the rest.
    graph = OnnxCpuBackend(bundle, backends.BackendOptions("fp16", usable_cpus()), GRAPHS["fp16"])
    halves = [
        parity.judge((name, "fp16", ""), sample, expected, sample.through(run), bundle)
        for name, run in (("the graph in", graph), ("emulated", emulation))
    ]
    if failed := [result for result in halves if not result.passed]:
        log.warning(f"Against PyTorch, {failed[0]}. The GPU back ends will use fp32 by default.")
    else:
        error = max(result.score_error for result in halves)
        log.info("fp16, emulated on the CPU, agrees with PyTorch: scores within %.1e.", error)
    return passed | {name: ["fp32"] if failed else ["fp16", "fp32"] for name in backends.ON_GPU}


def _keep_engines(earlier: Path, bundle: Bundle) -> None:
    """Carries over the timing caches, and the engines whose graph has not changed."""
    kept = list(earlier.glob("timing-*.cache"))
    for path, record in engines.records(earlier).items():
        if record.graph in map(bundle.graph_hash, GRAPHS) and path.exists():
            kept += [path, path.with_suffix(".json")]
        else:
            log.info(f"The {record.precision} engine was the earlier model's. Run sba-build again.")
    for path in kept:
        (bundle.path / ENGINES).mkdir(exist_ok=True)
        shutil.copy(path, bundle.path / ENGINES)


@dataclass(frozen=True)
class ParityReport:
    reference: str
    texts: int
    results: list[parity.Result]
    skipped: list[parity.Skipped]

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(result.passed for result in self.results)


def check_parity(
    bundle: Bundle,
    data: Path | None,
    checkpoint: Path | None,
    reading: ReadOptions,
    device: int,
    engine_dir: Path | None,
) -> ParityReport:
    """Compares the back ends with PyTorch if there is a checkpoint, and else with onnxruntime."""
    tokenizer = bundle.tokenizer()
    candidates = parity.every_backend()
    reference: backends.Backend
    if checkpoint:
        require("torch", "train")
        from sba_export.reference import TorchBackend
        from sba_train.checkpoint import Checkpoint

        trained = Checkpoint.load(checkpoint)
        if (trained.vocabulary, vars(trained.sizes)) != (
            bundle.vocabulary(),
            bundle.config["network"],
        ):
            raise InputError(
                f"{bundle.name} was not exported from {checkpoint}: their tokens or sizes differ."
            )
        reference = TorchBackend(trained.network())
    else:
        candidates.remove(("onnx-cpu", "fp32"))
        reference = backends.start(
            "onnx-cpu", bundle, backends.BackendOptions("fp32", usable_cpus())
        )

    if data:
        sample = samples.real_texts(tokenizer, read_every_text(data, reading))
        if not sample.names:
            raise InputError(f"{data} has no texts.")
    else:
        log.info("No --data: using the package's example texts, and some of random tokens.")
        sample = samples.standard(tokenizer)
    name = reference.detail if checkpoint else f"onnx-cpu fp32 ({reference.detail})"
    expected = sample.through(reference)
    compared = parity.compare(bundle, sample, expected, candidates, device, engine_dir)
    return ParityReport(name, len(sample.names), *compared)
