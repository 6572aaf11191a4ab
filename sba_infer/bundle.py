"""Reading a bundle, the folder that holds all that serving needs. docs/formats.md describes it."""

import hashlib
import json
import math
import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load

from sba_infer.arrays import Tensors
from sba_infer.conflicts import KINDS
from sba_infer.errors import FormatError
from sba_infer.storage import FolderFormat, StoredFolder, StrPath, as_path
from sba_infer.tokenizer import Tokenizer, Vocabulary

CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
VOCABULARY = "vocabulary.json"
NORMALIZATION = "normalization.safetensors"
SEGMENTER = "segmenter.safetensors"
GRAPH = "model.onnx"
GRAPHS = {"fp32": GRAPH, "fp16": "model.fp16.onnx"}
TOKENIZER = "tokenizer.json"  # only other programs read it
ENGINES = "engines"  # sba-build makes this folder

BASE = "base-2"  # the ready-made model that commands use by default
READY_MADE = Path(__file__).parent / "models"  # it has a bundle for each name
SCALE = "embedding.scale"  # each row's factor, if the embedding is stored in int8

_SIZES = ("vocabulary", "embedding", "hidden", "attention", "dimension")

FORMAT = FolderFormat(
    "sba-bundle",
    version=3,
    manifest=CONFIG,
    called="a bundle",
    source=f"sba-export makes a bundle, and {BASE} is ready-made.",
    remedy="Copy or export the bundle again.",
    if_edited=" For another threshold, run sba-export --threshold, or set model.threshold.",
)


def find_model(path: StrPath) -> Path:
    """Returns the path itself or, if nothing is there, the ready-made model of that name."""
    given = as_path(path)
    is_name = (READY_MADE / given.name / CONFIG).is_file() and given == Path(given.name)
    return READY_MADE / given if is_name and not os.path.lexists(given) else given


class Bundle(StoredFolder):
    """A bundle's settings, and the parts of a model that its files hold."""

    def __init__(self, path: StrPath) -> None:
        if (found := find_model(path)).is_file():
            raise FormatError(
                f"{found} is a file, and a bundle is a folder. If it is a checkpoint, "
                f"run: sba-export {found}"
            )
        super().__init__(found, FORMAT)
        self.ready_made = self.path.parent == READY_MADE
        self.name = Path(self.path.name) if self.ready_made else self.path  # as a user gives it
        self.config = config = self.manifest
        with self.blaming(CONFIG):
            self.compact = GRAPH not in self.files  # a ready-made model ships without graphs
            self.int8_version: int = config.get("int8_version", 1)  # of the kernel's arithmetic
            if self.int8_version not in (1, 2):
                raise ValueError("its int8_version must be 1 or 2")
            sizes = config["network"]
            if not all(type(sizes[name]) is int and sizes[name] > 0 for name in _SIZES):
                raise ValueError("its network's sizes must be positive whole numbers")
            self.dimension: int = sizes["dimension"]
            self.threshold = float(config["threshold"])
            self.slope = float(config["calibration"]["slope"])
            self.intercept = float(config["calibration"]["intercept"])
            if not all(map(math.isfinite, (self.threshold, self.slope, self.intercept))):
                raise ValueError("its threshold and calibration must be finite")
            # Training lists the kinds of conflict that hurt, so that a later kind starts as on.
            disabled = set(config.get("disabled_checks", ()))
            self.checks = tuple(kind for kind in KINDS if kind not in disabled)
            self.labels = tuple(map(str, config["labels"]))  # a classifier's, and else none
            if self.labels and len(self.labels) != self.dimension:
                raise ValueError("its labels are not as many as the network's outputs")
            # The precisions that passed the export's check, for each back end.
            self.checked = {name: list(passed) for name, passed in config["checked"].items()}

            self.segmenter: dict[str, str] | None = config["segmenter"]
            parts = [self.files[name][1] for name in (WEIGHTS, VOCABULARY, NORMALIZATION)]
            parts.append(self.segmenter["sha256"] if self.segmenter else "")
            self.fingerprint = hashlib.sha256(json.dumps([parts, self.labels]).encode()).hexdigest()

    def graph_hash(self, precision: str) -> str:
        return self.entry(GRAPHS[precision])[1]

    def tensors(self, name: str) -> Tensors:
        with self.blaming(name):
            try:
                tensors = load(self.read(name))
            except SafetensorError as error:
                raise ValueError("its header is not that of a safetensors file") from error
            if name == WEIGHTS:
                if SCALE in tensors:
                    tensors["embedding"] = tensors["embedding"] * tensors.pop(SCALE)[:, None]
                self._check_weights(tensors)
            return tensors

    def _check_weights(self, found: Tensors) -> None:
        """Callers size their buffers by the config, and the native core goes by the weights."""
        words, width, hidden, attention, outputs = (self.config["network"][k] for k in _SIZES)
        summary = hidden if self.labels else 2 * hidden
        shapes = {
            "embedding": (words, width),
            "lstm.input": (2, 4 * hidden, width),
            "lstm.recurrent": (2, 4 * hidden, hidden),
            "lstm.bias": (2, 4 * hidden),
            "attention.weight": None if self.labels else (attention, summary),
            "attention.bias": None if self.labels else (attention,),
            "attention.context": (hidden if self.labels else attention,),
            "dense.weight": (outputs, summary),
            "dense.bias": (outputs,),
        }
        for name, shape in shapes.items():
            form = (found[name].shape, found[name].dtype.name) if name in found else None
            if form != (shape and (shape, "float32")):
                raise ValueError(f"its {name} does not fit the network in {CONFIG}")

    def vocabulary(self) -> Vocabulary:
        with self.blaming(VOCABULARY):
            vocabulary = Vocabulary(**json.loads(self.read(VOCABULARY)))
            vocabulary.check_rules()
            if vocabulary.size != self.config["network"]["vocabulary"]:
                raise ValueError(f"its tokens are not as many as {CONFIG} says")
            return vocabulary

    def tokenizer(self) -> Tokenizer:
        segmenter = self.tensors(SEGMENTER) if self.segmenter else None
        with self.blaming():
            return Tokenizer(self.vocabulary(), self.tensors(NORMALIZATION), segmenter)
