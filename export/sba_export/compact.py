"""python -m sba_export.compact CHECKPOINT FOLDER: the form in which a ready-made model ships."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.numpy import save

from sba_export.writing import write_bundle
from sba_infer.bundle import SCALE
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH
from sba_train.checkpoint import Checkpoint


@click.command(cls=Command)
@click.argument("checkpoint", type=PATH)
@click.argument("folder", type=PATH)
def main(checkpoint: Path, folder: Path) -> None:
    """Write a bundle with its embedding in int8, and without the ONNX graphs."""
    trained = Checkpoint.load(checkpoint)
    tensors = trained.bundle_weights()
    scale = np.maximum(np.abs(tensors["embedding"]).max(axis=1), 1e-12) / 127
    rounded = np.rint(tensors["embedding"] / scale[:, None]).astype(np.int8)
    weights = trained.weights | {"embedding.weight": torch.tensor(rounded * scale[:, None])}
    stored = save(tensors | {"embedding": rounded, SCALE: scale})
    write_bundle(replace(trained, weights=weights), checkpoint, folder, None, stored, graphs=False)


if __name__ == "__main__":
    main()
