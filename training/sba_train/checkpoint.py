"""The checkpoint file, which holds all that export needs. docs/formats.md describes it."""

import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from sba_infer.arrays import Tensors
from sba_infer.bundle import check_version
from sba_infer.errors import FormatError
from sba_infer.metrics import Metrics
from sba_infer.publish import new_file
from sba_infer.tokenizer import Vocabulary
from sba_train.network import SBA, AttBiLSTM, Network, Sizes

FORMAT = "sba-checkpoint"
VERSION = 1


@dataclass
class Checkpoint:
    sizes: Sizes
    weights: dict[str, Tensor]
    vocabulary: Vocabulary
    normalization: Tensors
    segmenter: dict[str, str] | None  # the pkuseg model's name and hash
    threshold: float
    calibration: dict[str, float]
    validation: Metrics
    settings: dict[str, Any]  # how it was trained, for the record
    classes: list[str] = field(default_factory=list)  # a classifier's labels

    def network(self) -> Network:
        with torch.device("meta"):  # draws nothing from the caller's random numbers
            network = (AttBiLSTM if self.classes else SBA)(self.sizes)
        network.load_state_dict(self.weights, assign=True)
        return network.eval()

    def save(self, path: Path) -> None:
        plain = {
            "sizes": asdict(self.sizes),
            "vocabulary": asdict(self.vocabulary),
            "normalization": {k: torch.tensor(v) for k, v in self.normalization.items()},
        }
        write(path, FORMAT, vars(self) | plain)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read(path, FORMAT)
        check_version(path, stored.pop("format_version", None), VERSION)
        try:
            stored["sizes"] = Sizes(**stored["sizes"])
            stored["vocabulary"] = Vocabulary(**stored["vocabulary"])
            stored["normalization"] = {k: v.numpy() for k, v in stored["normalization"].items()}
            checkpoint = cls(**stored)
            checkpoint.network()
            if checkpoint.vocabulary.size != checkpoint.sizes.vocabulary:
                raise ValueError("its vocabulary and its embedding differ in size")
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise FormatError(f"{path} is damaged: {error}") from error
        return checkpoint


def is_checkpoint(path: Path) -> bool:
    try:
        read(path, FORMAT)
    except FormatError:
        return False
    return True


def write(path: Path, kind: str, content: dict[str, Any]) -> None:
    with new_file(path) as file:
        torch.save({"format": kind, "format_version": VERSION, **content}, file)


def read(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        fault = "is a folder, not a checkpoint" if path.exists() else "does not exist"
        raise FormatError(f"{path} {fault}. sba-train makes a checkpoint.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about the pickles of other programs
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # torch.load raises a dozen kinds, and advises turning safety off
        raise FormatError(f"{path} is not a checkpoint of sba-train, or is damaged.") from error
    if not isinstance(stored, dict) or stored.pop("format", None) != kind:
        raise FormatError(f"{path} is a PyTorch file, but not a checkpoint of sba-train.")
    return stored
