"""The checkpoint file, which holds all that export needs. docs/formats.md describes it."""

import math
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from sba_infer.arrays import Tensors
from sba_infer.errors import one_line
from sba_infer.metrics import Metrics
from sba_infer.tokenizer import Vocabulary
from sba_train.archives import Format
from sba_train.network import Network, Sizes, with_weights

FORMAT = Format("sba-checkpoint", 1, "a checkpoint of sba-train", "Copy it or train again.")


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
        return with_weights(self.sizes, self.weights, bool(self.classes))

    def save(self, path: Path) -> None:
        plain = {
            "sizes": asdict(self.sizes),
            "vocabulary": asdict(self.vocabulary),
            "normalization": {k: torch.tensor(v) for k, v in self.normalization.items()},
        }
        FORMAT.write(path, vars(self) | plain)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = FORMAT.read(path)
        try:
            stored["sizes"] = Sizes(**stored["sizes"])
            stored["vocabulary"] = Vocabulary(**stored["vocabulary"])
            stored["normalization"] = {k: v.numpy() for k, v in stored["normalization"].items()}
            checkpoint = cls(**stored)
            checkpoint._check()
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
            raise FORMAT.damaged(path, cause) from error
        return checkpoint

    def _check(self) -> None:
        """Another program may have edited it, and saved it whole."""
        self.network()
        if any(value.dtype != torch.float32 for value in self.weights.values()):
            raise ValueError("its weights are not all float32")
        if self.vocabulary.size != self.sizes.vocabulary:
            raise ValueError("its vocabulary and its embedding differ in size")
        if self.classes and len(self.classes) != self.sizes.dimension:
            raise ValueError("its classes are not as many as the network's outputs")
        numbers = (self.threshold, self.calibration["slope"], self.calibration["intercept"])
        if not all(isinstance(n, int | float) and math.isfinite(n) for n in numbers):
            raise ValueError("its threshold and calibration must be finite numbers")
        if self.segmenter and not (
            isinstance(self.segmenter["name"], str)
            and re.fullmatch("[0-9a-f]{64}", self.segmenter["sha256"])
        ):
            raise ValueError("its segmenter is not a name and a hash")
