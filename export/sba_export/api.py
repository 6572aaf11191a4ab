"""`export` and the parity check of a bundle. PyTorch is imported only where it is needed."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from sba_export import parity, samples
from sba_infer import backends
from sba_infer.bundle import CONFIG, Bundle, find_model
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

    `checkpoint` may also name a ready-made model, whose full bundle has the ONNX graphs.
    `out` is by default the checkpoint's path with the suffix .sba. `threshold` replaces the one
    that training chose. `segmenter` is the folder of the pkuseg model, if that has moved.
    """
    source = as_path(checkpoint, "checkpoint")
    if threshold is not None and not (isinstance(threshold, Real) and -1 <= threshold <= 1):
        raise InputError(f"The threshold is a score, from -1 to 1, not {threshold!r}.")
    for package in ("torch", "onnx"):
        require(package, "train")
    from sba_export.writing import write_bundle
    from sba_train.checkpoint import Checkpoint

    stored = Bundle(source) if (find_model(source) / CONFIG).is_file() else None
    if stored and not stored.compact:
        raise FormatError(f"{source} is a bundle already. Give the checkpoint of sba-train.")
    trained = Checkpoint.of_bundle(stored) if stored else Checkpoint.load(source)
    if threshold is not None:
        trained = replace(trained, threshold=float(threshold))
    path = source.with_suffix(".sba") if out is None else as_path(out, "out")
    moved = None if segmenter is None else str(as_path(segmenter, "segmenter").absolute())
    write_bundle(trained, source, path, moved, stored)
    return path


@contextmanager
def with_graphs(bundle: Bundle) -> Iterator[Bundle]:
    """Gives the bundle or, if it is compact, its full form in a temporary folder."""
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
    bundle: Bundle, data: Path | None, checkpoint: Path | None, reading: ReadOptions, **gpu: Any
) -> ParityReport:
    """Compares the back ends with PyTorch if there is a checkpoint, and else with onnxruntime."""
    tokenizer = bundle.tokenizer()
    candidates = parity.every_backend()
    if reference := _pytorch(bundle, checkpoint):
        name = reference.detail
    else:
        candidates.remove(("onnx-cpu", "fp32"))
        reference = backends.start("onnx-cpu", bundle, backends.LoadOptions("fp32", usable_cpus()))
        name = f"onnx-cpu fp32 ({reference.detail})"
    if data:
        sample = samples.real_texts(tokenizer, read_every_text(data, reading))
        if not sample.names:
            raise InputError(f"{data} has no texts.")
    else:
        log.info("No --data: using the package's example texts, and some of random tokens.")
        sample = samples.standard(tokenizer)
    compared = parity.compare(bundle, sample, sample.through(reference), candidates, **gpu)
    uses_int8 = "int8" in bundle.checked.get("native", ())
    return ParityReport(name, len(sample.names), *compared, uses_int8)


def _pytorch(bundle: Bundle, named: Path | None) -> backends.Backend | None:
    """Runs the bundle's checkpoint: the named one, or else NAME.pt or model.pt beside it."""
    beside = (bundle.path.parent / f"{name}.pt" for name in (bundle.path.stem, "model"))
    for path in [named] if named else filter(Path.is_file, dict.fromkeys(beside)):
        try:
            for package in ("torch", "onnx"):
                require(package, "train")
            from sba_export.reference import TorchBackend
            from sba_export.writing import fingerprinted_files
            from sba_train.checkpoint import Checkpoint

            trained = Checkpoint.load(path)
            if any(bundle.read(k) != data for k, data in fingerprinted_files(trained).items()):
                raise InputError(f"{bundle.name} was not exported from {path}.")
        except (SbaError, OSError) as error:
            if named:
                raise
            log.info(f"Not using {path}: {error}")
        else:
            log.info(f"Using {path} as the reference: it has the bundle's weights and tokens.")
            return TorchBackend(trained.network())
    return None
