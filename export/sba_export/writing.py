"""A bundle's files, from a checkpoint."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from sba_export.graph import trace
from sba_infer import bundle
from sba_infer.backends import engines
from sba_train.checkpoint import Checkpoint

_NAMES = {
    *(bundle.CONFIG, bundle.WEIGHTS, bundle.VOCABULARY, bundle.NORMALIZATION, bundle.SEGMENTER),
    *(*bundle.GRAPHS.values(), ".DS_Store"),
}


def is_bundle(path: Path) -> bool:
    """Whether a folder has a bundle's files and no others. A damaged bundle may be replaced."""
    if not (path / bundle.NORMALIZATION).is_file():  # other programs use the other names too
        return False
    return all(
        entry.name in _NAMES or (entry.name == bundle.ENGINES and engines.only_ours(entry))
        for entry in path.iterdir()
    )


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
        "format": bundle.FORMAT,
        "format_version": bundle.VERSION,
        "network": asdict(checkpoint.sizes),
        "segmenter": checkpoint.segmenter,
        "threshold": checkpoint.threshold,
        "calibration": checkpoint.calibration,
        "labels": checkpoint.classes,
        "checked": {},
        "files": {path.name: bundle.described(path) for path in sorted(folder.iterdir())},
    }


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / bundle.CONFIG).write_bytes(bundle.with_checksum(config))
