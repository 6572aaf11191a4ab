"""A bundle's files, from a checkpoint."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from sba_export.graph import trace
from sba_infer import bundle
from sba_infer.arrays import Tensors
from sba_train.checkpoint import Checkpoint
from sba_train.pkuseg.sources import file_hash


def write_files(folder: Path, checkpoint: Checkpoint, segmenter: Path | None) -> dict[str, Any]:
    """Writes all but the config, and returns that."""
    (folder / bundle.WEIGHTS).write_bytes(save(_weights(checkpoint)))
    (folder / bundle.NORMALIZATION).write_bytes(save(checkpoint.normalization))
    (folder / bundle.VOCABULARY).write_text(json.dumps(asdict(checkpoint.vocabulary)))
    (folder / bundle.GRAPH).write_bytes(trace(checkpoint.network()))
    if segmenter:
        shutil.copyfile(segmenter, folder / bundle.SEGMENTER)
    return {
        "format": bundle.FORMAT,
        "format_version": bundle.VERSION,
        "network": asdict(checkpoint.sizes),
        "segmenter": checkpoint.segmenter,
        "threshold": checkpoint.threshold,
        "calibration": checkpoint.calibration,
        "checked": {},
        "files": {
            path.name: {"bytes": path.stat().st_size, "sha256": file_hash(path)}
            for path in sorted(folder.iterdir())
        },
    }


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / bundle.CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def _weights(checkpoint: Checkpoint) -> Tensors:
    weights = {name: value.contiguous().numpy() for name, value in checkpoint.weights.items()}

    def both(name: str) -> Any:
        return np.stack([weights[f"bilstm.{way}.{name}_l0"] for way in ("forwards", "backwards")])

    return {
        "embedding": weights["embedding.weight"],
        "lstm.input": both("weight_ih"),
        "lstm.recurrent": both("weight_hh"),
        "lstm.bias": both("bias_ih") + both("bias_hh"),
        "attention.weight": weights["attention.weight"],
        "attention.bias": weights["attention.bias"],
        "attention.context": weights["context.weight"][0],
        "dense.weight": weights["dense.weight"],
        "dense.bias": weights["dense.bias"],
    }
