"""A bundle's files, from a checkpoint."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from sba_export.graph import trace
from sba_infer import bundle, storage
from sba_infer.backends.cuda import engines
from sba_train.checkpoint import Checkpoint

_NAMES = (bundle.CONFIG, bundle.WEIGHTS, bundle.VOCABULARY, bundle.NORMALIZATION, bundle.SEGMENTER)


def _is_bundle(path: Path) -> bool:
    """Whether a folder has a bundle's files and no others. A damaged bundle may be replaced."""
    return (
        (path / bundle.NORMALIZATION).is_file()  # other programs use the other names too
        and storage.holds_only(path, *_NAMES, *bundle.GRAPHS.values(), bundle.ENGINES)
        and (not (path / bundle.ENGINES).exists() or engines.only_ours(path / bundle.ENGINES))
    )


OUTPUT = storage.Output("a bundle with nothing else in it", _is_bundle, folder=True)


def write_files(
    folder: Path, checkpoint: Checkpoint, segmenter: Path | None, weights: bytes | None = None
) -> dict[str, Any]:
    """Writes all but the config, and returns that. `weights` is their file, if it exists."""
    (folder / bundle.WEIGHTS).write_bytes(weights or save(checkpoint.bundle_weights()))
    (folder / bundle.NORMALIZATION).write_bytes(save(checkpoint.normalization))
    (folder / bundle.VOCABULARY).write_text(json.dumps(checkpoint.vocabulary.record()))
    for precision, name in bundle.GRAPHS.items():
        (folder / name).write_bytes(trace(checkpoint.network(), precision))
    if segmenter:
        shutil.copyfile(segmenter, folder / bundle.SEGMENTER)
    return {
        "format": bundle.FORMAT.name,
        "format_version": bundle.FORMAT.version,
        "network": asdict(checkpoint.sizes),
        "segmenter": checkpoint.segmenter,
        "threshold": checkpoint.threshold,
        "calibration": checkpoint.calibration,
        "labels": checkpoint.classes,
        "checked": {},
        "files": {path.name: storage.described(path) for path in sorted(folder.iterdir())},
    }


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / bundle.CONFIG).write_bytes(storage.with_checksum(config))
