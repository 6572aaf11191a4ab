"""A bundle's files, from a checkpoint."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

from sba_export.graph import trace
from sba_infer import bundle
from sba_infer.arrays import Tensors
from sba_infer.backends import engines
from sba_train.checkpoint import Checkpoint
from sba_train.network import Network, Sizes, with_weights

_NAMES = {
    *(bundle.CONFIG, bundle.WEIGHTS, bundle.VOCABULARY, bundle.NORMALIZATION, bundle.SEGMENTER),
    *(*bundle.GRAPHS.values(), ".DS_Store"),
}
_WAYS = ("forwards", "backwards")
# The tensors that a bundle stores as PyTorch does, by the bundle's name.
# A classifier has no attention layer.
_RENAMED = {
    "embedding": "embedding.weight",
    **{name: name for name in ("attention.weight", "attention.bias", "dense.weight", "dense.bias")},
}


def is_bundle(path: Path) -> bool:
    """Whether a folder has a bundle's files and no others. A damaged bundle may be replaced."""
    if not (path / bundle.NORMALIZATION).is_file():  # other programs use the other names too
        return False
    return all(
        entry.name in _NAMES or (entry.name == bundle.ENGINES and engines.only_ours(entry))
        for entry in path.iterdir()
    )


def write_files(folder: Path, checkpoint: Checkpoint, segmenter: Path | None) -> dict[str, Any]:
    """Writes all but the config, and returns that."""
    (folder / bundle.WEIGHTS).write_bytes(save(_weights(checkpoint)))
    (folder / bundle.NORMALIZATION).write_bytes(save(checkpoint.normalization))
    (folder / bundle.VOCABULARY).write_text(json.dumps(asdict(checkpoint.vocabulary)))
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


def _weights(checkpoint: Checkpoint) -> Tensors:
    weights = {name: value.contiguous().numpy() for name, value in checkpoint.weights.items()}

    def both(name: str) -> Any:
        return np.stack([weights[f"bilstm.{way}.{name}_l0"] for way in _WAYS])

    return {
        **{ours: weights[theirs] for ours, theirs in _RENAMED.items() if theirs in weights},
        "lstm.input": both("weight_ih"),
        "lstm.recurrent": both("weight_hh"),
        "lstm.bias": both("bias_ih") + both("bias_hh"),
        "attention.context": weights["context.weight"][0],
    }


def read_network(source: bundle.Bundle) -> Network:
    """The inverse of `_weights`, for the benchmark, which is given no checkpoint."""
    stored = {name: torch.tensor(value) for name, value in source.tensors(bundle.WEIGHTS).items()}
    weights = {theirs: stored[ours] for ours, theirs in _RENAMED.items() if ours in stored}
    weights["context.weight"] = stored["attention.context"][None]
    for row, way in enumerate(_WAYS):
        weights |= {
            f"bilstm.{way}.weight_ih_l0": stored["lstm.input"][row],
            f"bilstm.{way}.weight_hh_l0": stored["lstm.recurrent"][row],
            f"bilstm.{way}.bias_ih_l0": stored["lstm.bias"][row],
            f"bilstm.{way}.bias_hh_l0": torch.zeros_like(stored["lstm.bias"][row]),
        }
    return with_weights(Sizes(**source.config["network"]), weights, bool(source.labels))
