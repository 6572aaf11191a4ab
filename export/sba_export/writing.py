"""Writes a checkpoint's bundle, and checks it against PyTorch before it is moved into place."""

import json
import logging
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from sba_export import parity, samples
from sba_export.graph import trace
from sba_export.reference import TorchBackend, check_fp16_range, emulated_fp16
from sba_infer import backends, storage
from sba_infer.backends.cuda import engines
from sba_infer.backends.onnx import OnnxCpuBackend
from sba_infer.bundle import (
    CONFIG,
    ENGINES,
    FORMAT,
    GRAPHS,
    NORMALIZATION,
    SEGMENTER,
    VOCABULARY,
    WEIGHTS,
    Bundle,
)
from sba_infer.cpus import usable_cpus
from sba_infer.errors import FormatError, SbaError, UnavailableError
from sba_train import pkuseg
from sba_train.checkpoint import Checkpoint
from sba_train.network import Network

log = logging.getLogger(__name__)

_NAMES = (CONFIG, WEIGHTS, VOCABULARY, NORMALIZATION, SEGMENTER)


def _is_bundle(path: Path) -> bool:
    """Whether a folder has a bundle's files and no others. A damaged bundle may be replaced."""
    return (
        (path / NORMALIZATION).is_file()  # other programs use the other names too
        and storage.holds_only(path, *_NAMES, *GRAPHS.values(), ENGINES)
        and (not (path / ENGINES).exists() or engines.only_ours(path / ENGINES))
    )


OUTPUT = storage.Output("a bundle with nothing else in it", _is_bundle, folder=True)


def write_bundle(
    trained: Checkpoint,
    source: Path,
    path: Path,
    segmenter: str | None,
    weights: bytes | None,
    graphs: bool = True,
) -> None:
    """`weights` is the file to store them as, if not the usual one."""
    OUTPUT.check(path)
    if bad := [name for name, value in trained.weights.items() if not value.isfinite().all()]:
        raise FormatError(f"{source} has weights that are not finite, in {bad[0]}. Train again.")
    network = trained.network()
    check_fp16_range(network, source)
    compiled = pkuseg.compiled_again(trained.segmenter, segmenter) if trained.segmenter else None

    with storage.new_folder(path, OUTPUT) as draft:
        config = write_files(draft, trained, compiled, weights)
        write_config(draft, config)
        config["checked"] = _check_export(Bundle(draft), network)
        _keep_engines(path / ENGINES, Bundle(draft))
        for name in () if graphs else GRAPHS.values():
            (draft / name).unlink()
            del config["files"][name]
        write_config(draft, config)


def has_fingerprint_of(checkpoint: Checkpoint, bundle: Bundle) -> bool:
    """Whether exporting the checkpoint would give the bundle's fingerprint."""
    same = checkpoint.segmenter == bundle.segmenter and tuple(checkpoint.classes) == bundle.labels
    return same and all(
        bundle.read(name) == data for name, data in _model_files(checkpoint).items()
    )


def _model_files(checkpoint: Checkpoint, weights: bytes | None = None) -> dict[str, bytes]:
    return {
        WEIGHTS: weights or save(checkpoint.bundle_weights()),
        NORMALIZATION: save(checkpoint.normalization),
        VOCABULARY: json.dumps(checkpoint.vocabulary.record()).encode(),
    }


def write_files(
    folder: Path, checkpoint: Checkpoint, segmenter: Path | None, weights: bytes | None = None
) -> dict[str, Any]:
    """Writes all but the config, and returns that. `weights` is their file, if it exists."""
    for name, data in _model_files(checkpoint, weights).items():
        (folder / name).write_bytes(data)
    for precision, name in GRAPHS.items():
        (folder / name).write_bytes(trace(checkpoint.network(), precision))
    if segmenter:
        shutil.copyfile(segmenter, folder / SEGMENTER)
    return {
        "format": FORMAT.name,
        "format_version": FORMAT.version,
        "network": asdict(checkpoint.sizes),
        "segmenter": checkpoint.segmenter,
        "threshold": checkpoint.threshold,
        "calibration": checkpoint.calibration,
        "labels": checkpoint.classes,
        "checked": {},
        "files": {path.name: storage.described(path) for path in sorted(folder.iterdir())},
    }


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / CONFIG).write_bytes(storage.with_checksum(config))


def _check_export(bundle: Bundle, network: Network) -> dict[str, list[str]]:
    """Uses no GPU, so that a bundle is the same wherever it is made."""
    sample = samples.standard(bundle.tokenizer())
    expected = sample.through(TorchBackend(network))
    on_cpu = [each for each in parity.every_backend() if each[0] not in backends.ON_GPU]
    results, skipped = parity.compare(bundle, sample, expected, on_cpu)
    if skipped:
        raise UnavailableError(skipped[0].reason)
    passed: dict[str, list[str]] = {}
    for result in results:
        if result.passed:
            passed.setdefault(result.backend, []).append(result.precision)
        elif result.precision == "fp32":
            raise SbaError(f"Nothing was exported. Against PyTorch, {result}.")
    for result in results:
        if result.passed:
            log.info(
                "%s %s agrees with PyTorch: vectors within %.1e, scores within %.1e.",
                *(result.backend, result.precision, result.vector_error, result.score_error),
            )
        else:
            say = (
                log.info if result.precision == "int8" else log.warning
            )  # sound models miss it too
            default = passed[result.backend][0]
            say(f"Against PyTorch, {result}. {result.backend} will use {default} by default.")

    # onnxruntime runs the FP16 file, but in FP32 arithmetic. The emulation covers the rest.
    graph = OnnxCpuBackend(bundle, backends.LoadOptions("fp16", usable_cpus()), GRAPHS["fp16"])
    emulation = TorchBackend(emulated_fp16(network))
    halves = [
        parity.measure((name, "fp16", ""), sample, expected, sample.through(run), bundle)
        for name, run in (("the graph in", graph), ("emulated", emulation))
    ]
    if failed := [result for result in halves if not result.passed]:
        log.warning(f"Against PyTorch, {failed[0]}. The GPU back ends will use fp32 by default.")
    else:
        error = max(result.score_error for result in halves)
        log.info("fp16, emulated on the CPU, agrees with PyTorch: scores within %.1e.", error)
    return passed | dict.fromkeys(backends.GPU_GRAPHS, ["fp32"] if failed else ["fp16", "fp32"])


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
