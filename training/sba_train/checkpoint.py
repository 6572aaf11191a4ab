"""The checkpoint file, which holds all that export needs. docs/formats.md describes it."""

import io
import math
import re
import stat
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.serialization import get_crc32_options, set_crc32_options

from sba_infer.arrays import Tensors
from sba_infer.bundle import NORMALIZATION, SCALE, WEIGHTS, Bundle
from sba_infer.conflicts import KINDS
from sba_infer.errors import FormatError, one_line
from sba_infer.evaluation.metrics import Metrics
from sba_infer.storage import Output, check_version, new_file
from sba_infer.tokenizer import Vocabulary
from sba_train.network import SBA, AttBiLSTM, Network, Sizes, quantized

_DIRECTIONS = ("forwards", "backwards")
# The tensors that a bundle stores as PyTorch does, by the bundle's name.
# A classifier has no attention layer.
_RENAMED = {
    "embedding": "embedding.weight",
    **{name: name for name in ("attention.weight", "attention.bias", "dense.weight", "dense.bias")},
}


class TorchFormat(NamedTuple):
    """A kind of PyTorch file of ours, which is written whole and checked when it is read."""

    name: str
    version: int
    called: str  # in messages
    remedy: str  # for a damaged file

    def write(self, path: Path, content: dict[str, Any], inputs: Sequence[Path] = ()) -> None:
        """Whoever may not read one of the `inputs` may not read the file."""
        # Through memory, since torch.save turns a full disk or Ctrl-C into a RuntimeError.
        archive, chosen = io.BytesIO(), get_crc32_options()
        set_crc32_options(True)
        try:
            torch.save({"format": self.name, "format_version": self.version, **content}, archive)
        finally:
            set_crc32_options(chosen)
        with new_file(path, self.output, inputs) as file:
            file.write(archive.getbuffer())

    def read(self, path: Path) -> dict[str, Any]:
        if not path.is_file():
            fault = f"is not a file, so not {self.called}" if path.exists() else "does not exist"
            raise FormatError(f"{path} {fault}. sba-train makes one.")
        with path.open("rb") as file:
            try:
                _check_parts(file)
                file.seek(0)
                with warnings.catch_warnings(action="ignore"):  # about other programs' pickles
                    stored = torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # of a dozen kinds, with advice to turn safety off
                if self.output.is_ours(path):
                    raise self.damaged(path, "it is cut short or altered") from error
                raise FormatError(f"{path} is not {self.called}, or is damaged.") from error
        if not isinstance(stored, dict) or stored.pop("format", None) != self.name:
            raise FormatError(f"{path} is a PyTorch file, but not {self.called}.")
        check_version(path, stored.pop("format_version", None), self.version)
        return stored

    @property
    def output(self) -> Output:
        """A file that starts as ours do may be replaced, be the rest whole or not."""
        return Output(self.called, signature=rb"PK.{0,480}format.{0,16}" + self.name.encode())

    def damaged(self, path: Path, cause: str) -> FormatError:
        return FormatError(f"{path} is damaged: {cause}. {self.remedy}")


def _check_parts(file: BinaryIO) -> None:
    """Verifies the CRC-32 of each part of the archive, which torch.load does not look at."""
    with zipfile.ZipFile(file) as archive:
        # Nor would it read a part that is marked as a folder: the tensor would hold anything.
        marked = (p.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for p in archive.infolist())
        if any(marked) or archive.testzip():
            raise zipfile.BadZipFile


FORMAT = TorchFormat("sba-checkpoint", 3, "a checkpoint of sba-train", "Copy it or train again.")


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
    disabled_checks: list[str] = field(default_factory=list)  # the kinds that hurt in validation
    int8_embedding: bool = False  # whether the word vectors are rounded, to be stored in int8

    def network(self) -> Network:
        with torch.random.fork_rng([]):  # draws nothing from the caller's random numbers
            network = (AttBiLSTM if self.classes else SBA)(self.sizes)
        network.load_state_dict(self.weights, assign=True)
        return network.eval()

    def save(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        plain = {
            "sizes": asdict(self.sizes),
            "vocabulary": self.vocabulary.record(),
            "normalization": {k: torch.tensor(v) for k, v in self.normalization.items()},
        }
        FORMAT.write(path, vars(self) | plain, inputs)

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

    def bundle_weights(self) -> Tensors:
        weights = {name: value.contiguous().numpy() for name, value in self.weights.items()}

        def both(name: str) -> Any:
            return np.stack([weights[f"bilstm.{each}.{name}_l0"] for each in _DIRECTIONS])

        tensors = {
            **{ours: weights[theirs] for ours, theirs in _RENAMED.items() if theirs in weights},
            "lstm.input": both("weight_ih"),
            "lstm.recurrent": both("weight_hh"),
            "lstm.bias": both("bias_ih") + both("bias_hh"),
            "attention.context": weights["context.weight"][0],
        }
        if self.int8_embedding:
            rows, scale = quantized(self.weights["embedding.weight"])
            tensors |= {"embedding": rows.numpy(), SCALE: scale.numpy()}
        return tensors

    @classmethod
    def of_bundle(cls, bundle: Bundle) -> Self:
        stored = {name: torch.tensor(value) for name, value in bundle.tensors(WEIGHTS).items()}
        weights = {theirs: stored[ours] for ours, theirs in _RENAMED.items() if ours in stored}
        weights["context.weight"] = stored["attention.context"][None]
        for row, direction in enumerate(_DIRECTIONS):
            weights |= {
                f"bilstm.{direction}.weight_ih_l0": stored["lstm.input"][row],
                f"bilstm.{direction}.weight_hh_l0": stored["lstm.recurrent"][row],
                f"bilstm.{direction}.bias_ih_l0": stored["lstm.bias"][row],
                f"bilstm.{direction}.bias_hh_l0": torch.zeros_like(stored["lstm.bias"][row]),
            }
        return cls(
            sizes=Sizes(**bundle.config["network"]),
            weights=weights,
            vocabulary=bundle.vocabulary(),
            normalization=bundle.tensors(NORMALIZATION),
            segmenter=bundle.segmenter,
            threshold=bundle.threshold,
            calibration={"slope": bundle.slope, "intercept": bundle.intercept},
            validation={},
            settings={},
            classes=list(bundle.labels),
            disabled_checks=[kind for kind in KINDS if kind not in bundle.checks],
        )

    def _check(self) -> None:
        """Raises if the parts do not fit together, as after an edit by another program."""
        self.network()
        self.vocabulary.check_rules()
        if any(value.dtype != torch.float32 for value in self.weights.values()):
            raise ValueError("its weights are not all float32")
        if self.vocabulary.size != self.sizes.vocabulary:
            raise ValueError("its vocabulary and its embedding differ in size")
        if self.classes and len(self.classes) != self.sizes.dimension:
            raise ValueError("its classes are not as many as the network's outputs")
        if not isinstance(self.disabled_checks, list):
            raise ValueError("its disabled checks are not a list")
        numbers = (self.threshold, self.calibration["slope"], self.calibration["intercept"])
        if not all(isinstance(n, int | float) and math.isfinite(n) for n in numbers):
            raise ValueError("its threshold and calibration must be finite numbers")
        if self.segmenter and not (
            isinstance(self.segmenter["name"], str)
            and re.fullmatch("[0-9a-f]{64}", self.segmenter["sha256"])
        ):
            raise ValueError("its segmenter is not a name and a hash")
