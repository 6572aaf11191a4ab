"""`export` and the parity check of a bundle. PyTorch is imported only where it is needed."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

from sba_export import parity, samples
from sba_infer import backends
from sba_infer.backends.onnx import import_onnxruntime
from sba_infer.bundle import CONFIG, WEIGHTS, Bundle, find_model
from sba_infer.cpus import usable_cpus
from sba_infer.data import ReadOptions, read_every_text
from sba_infer.errors import FormatError, InputError, SbaError, require
from sba_infer.storage import StrPath, as_path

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
    from sba_export.writing import write_bundle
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


@contextmanager
def with_graphs(bundle: Bundle) -> Iterator[Bundle]:
    """The bundle or, if it is compact, its full form in a temporary folder."""
    if not bundle.compact:
        yield bundle
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Bundle(export(bundle.path, Path(folder, bundle.path.name)))


@dataclass(frozen=True)
class ParityReport:
    reference: str
    texts: int
    results: list[parity.Result]
    skipped: list[parity.Skipped]
    uses_int8: bool  # if export did not choose it, a sound bundle may well miss its bounds

    @property
    def passed(self) -> bool:
        return bool(self.results) and not any(map(self.fails, self.results))

    def fails(self, result: parity.Result) -> bool:
        return not result.passed and (self.uses_int8 or result.precision != "int8")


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
    checkpoint = checkpoint or _checkpoint_beside(bundle)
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
        options = backends.LoadOptions("fp32", usable_cpus())
        reference = backends.start("onnx-cpu", bundle, options)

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
    uses_int8 = "int8" in bundle.checked.get("native", ())
    return ParityReport(name, len(sample.names), *compared, uses_int8)


def _checkpoint_beside(bundle: Bundle) -> Path | None:
    """NAME.pt or model.pt in the bundle's folder, if it has the bundle's fingerprint."""
    paths = dict.fromkeys(bundle.path.parent / f"{name}.pt" for name in (bundle.path.stem, "model"))
    for path in filter(Path.is_file, paths):
        try:
            for package in ("torch", "onnx"):
                require(package, "train")
            from sba_export.writing import has_fingerprint_of
            from sba_train.checkpoint import Checkpoint

            trained = Checkpoint.load(path)
        except (SbaError, OSError) as error:
            log.info(f"Not using {path}: {error}")
            continue
        if has_fingerprint_of(trained, bundle):
            log.info(f"Using {path} as the reference: it has the bundle's fingerprint.")
            return path
        log.info(f"Not using {path}: its fingerprint is not the bundle's.")
    return None
