"""Writes a checkpoint's bundle, and checks it against PyTorch before it is moved into place."""

import json
import logging
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.numpy import load, save

from sba_export import parity, samples, tokenizer_json
from sba_export.graph import onnx_graph
from sba_export.reference import TorchBackend, emulated_fp16
from sba_infer import backends, storage
from sba_infer import bundle as files
from sba_infer.backends.cuda import engines
from sba_infer.backends.onnx import OnnxCpuBackend
from sba_infer.bundle import CONFIG, ENGINES, GRAPHS, NORMALIZATION, TOKENIZER, WEIGHTS, Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import FormatError, SbaError, UnavailableError
from sba_train import pkuseg
from sba_train.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_OWN = (NORMALIZATION, CONFIG, WEIGHTS, files.VOCABULARY, files.SEGMENTER)
_PORTABLE = (*GRAPHS.values(), TOKENIZER)  # the files for other runtimes than ours
_ENGINES = tuple(f"{ENGINES}/{name}" for name in ("fp*-tensorrt*", "timing-*.cache", ".*.partial"))
OUTPUT = storage.Output(
    "a bundle with nothing else in it",
    signature=b"",  # a damaged bundle may be replaced, and no other program uses the first name
    holds=(*_OWN, *_PORTABLE, *_ENGINES),
)


def write_bundle(
    trained: Checkpoint,
    source: Path,
    path: Path,
    segmenter: str | None = None,
    stored: Bundle | None = None,
    compact: bool = False,
) -> None:
    """`stored` is the bundle that `trained` was read from, whose weights and vectors are kept."""
    OUTPUT.check(path)
    for name, value in trained.weights.items():
        if not value.half().isfinite().all():
            raise FormatError(
                f"{source} has a weight of {value.abs().max():.3g} in {name}, and FP16 holds "
                "finite numbers up to 65504. Train again with another --seed, or with --vectors "
                "of a smaller scale."
            )
    compiled = pkuseg.compiled_again(trained.segmenter, segmenter) if trained.segmenter else None
    with storage.new_folder(path, OUTPUT, [source]) as draft:
        config = write_files(draft, trained, compiled, stored)
        write_config(draft, config)
        config["checked"] = _check_export(Bundle(draft), trained)
        _keep_engines(path / ENGINES, Bundle(draft))
        for name in config["files"].keys() & _PORTABLE if compact else ():
            (draft / name).unlink()
            del config["files"][name]
        write_config(draft, config)


def fingerprinted_files(trained: Checkpoint) -> dict[str, bytes]:
    return {
        WEIGHTS: save(trained.bundle_weights()),
        NORMALIZATION: save(trained.normalization),
        files.VOCABULARY: json.dumps(trained.vocabulary.record()).encode(),
    }


def write_files(
    folder: Path, trained: Checkpoint, segmenter: Path | None, stored: Bundle | None = None
) -> dict[str, Any]:
    """Writes every file but the config, and returns that."""
    content = fingerprinted_files(trained) | ({WEIGHTS: stored.read(WEIGHTS)} if stored else {})
    content |= {name: onnx_graph(load(content[WEIGHTS]), each) for each, name in GRAPHS.items()}
    if obstacle := tokenizer_json.obstacle(trained.vocabulary, bool(segmenter)):
        log.info(f"No {TOKENIZER}: the model {obstacle}, which that format cannot state.")
    else:
        content[TOKENIZER] = tokenizer_json.contents(trained.vocabulary, trained.normalization)
    for name, data in content.items():
        (folder / name).write_bytes(data)
    if segmenter:
        shutil.copyfile(segmenter, folder / files.SEGMENTER)
    return {
        "format": files.FORMAT.name,
        "format_version": files.FORMAT.version,
        "network": asdict(trained.sizes),
        "segmenter": trained.segmenter,
        "threshold": trained.threshold,
        "calibration": trained.calibration,
        "disabled_checks": trained.disabled_checks,
        "labels": trained.classes,
        # Models with older rules may be in users' indexes, so their int8 vectors must not change.
        "int8_version": 2 if trained.vocabulary.rules >= 3 else 1,
        "checked": {},
        "files": {path.name: storage.described(path) for path in sorted(folder.iterdir())},
    }


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / CONFIG).write_bytes(storage.with_checksum(config))


def _check_export(bundle: Bundle, trained: Checkpoint) -> dict[str, list[str]]:
    """Returns each back end's precisions that pass. It uses no GPU, so any machine agrees."""
    tokenizer = bundle.tokenizer()
    sample = samples.standard(tokenizer)
    if TOKENIZER in bundle.files:
        tokenizer_json.check(bundle.read(TOKENIZER), tokenizer, trained.vocabulary, sample.names)
        log.info(f"{TOKENIZER} gives the model's ids.")
    expected = sample.through(TorchBackend(trained.network()))
    on_cpu = [each for each in parity.every_backend() if each[0] not in backends.ON_GPU]
    results, skipped = parity.compare(bundle, sample, expected, on_cpu)
    if skipped:
        raise UnavailableError(skipped[0].reason)
    if wrong := [result for result in results if result.precision == "fp32" and not result.passed]:
        raise SbaError(f"Nothing was exported. Against PyTorch, {wrong[0]}.")
    passed = {n: [r.precision for r in results if r.backend == n and r.passed] for n, _ in on_cpu}
    for result in results:
        if result.passed:
            log.info(
                "%s %s agrees with PyTorch: vectors within %.1e, scores within %.1e.",
                *(result.backend, result.precision, result.vector_error, result.score_error),
            )
        else:
            say = log.info if result.precision == "int8" else log.warning  # sound models miss int8
            say(f"Against PyTorch, {result}. native will use {passed['native'][0]} by default.")

    # onnxruntime runs the FP16 file, but in FP32 arithmetic. The emulation covers the rest.
    graph = OnnxCpuBackend(bundle, backends.LoadOptions("fp16", usable_cpus()), GRAPHS["fp16"])
    halves = [
        parity.measure((name, "fp16", ""), sample, expected, sample.through(run), bundle)
        for name, run in (
            ("the graph in", graph),
            ("emulated", TorchBackend(emulated_fp16(trained))),
        )
    ]
    if failed := [result for result in halves if not result.passed]:
        log.warning(f"Against PyTorch, {failed[0]}. The GPU back ends will use fp32 by default.")
    else:
        error = max(result.score_error for result in halves)
        log.info("fp16, emulated on the CPU, agrees with PyTorch: scores within %.1e.", error)
    return passed | dict.fromkeys(backends.GPU_GRAPHS, ["fp32"] if failed else ["fp16", "fp32"])


def _keep_engines(earlier: Path, bundle: Bundle) -> None:
    """Carries over the engines whose graph has not changed."""
    for path, record in engines.records(earlier).items():
        if record.graph in map(bundle.graph_hash, GRAPHS) and path.exists():
            (bundle.path / ENGINES).mkdir(exist_ok=True)
            for each in (path, path.with_suffix(".json")):
                shutil.copy(each, bundle.path / ENGINES)
        else:
            log.info(f"The {record.precision} engine was the earlier model's. Run sba-build again.")
