"""Reading a bundle, the folder that holds all that serving needs. docs/formats.md describes it."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from sba_infer.arrays import Tensors, map_tensors
from sba_infer.errors import FormatError, InputTypeError, one_line
from sba_infer.publish import set_aside
from sba_infer.tokenizer import LARGEST_MAX_TOKENS, Tokenizer, Vocabulary

FORMAT = "sba-bundle"
VERSION = 2

CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
VOCABULARY = "vocabulary.json"
NORMALIZATION = "normalization.safetensors"
SEGMENTER = "segmenter.safetensors"
GRAPH = "model.onnx"
GRAPHS = {"fp32": GRAPH, "fp16": "model.fp16.onnx"}
ENGINES = "engines"  # a folder, which sba-build makes

BASE = "base-1"
READY_MADE = Path(__file__).parent / "models"  # has a bundle for each name
SCALE = "embedding.scale"  # of each row, if the embedding is stored in int8

_SIZES = ("vocabulary", "embedding", "hidden", "attention", "dimension")

StrPath = str | os.PathLike[str]


def as_path(path: StrPath, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"`{name}` must be a str or a path, not {type(path).__name__}.")
    return Path(path).expanduser()


def find_model(path: StrPath) -> Path:
    """The path itself or, if nothing is there, the ready-made model of that name."""
    given = as_path(path)
    return READY_MADE / BASE if given == Path(BASE) and not os.path.lexists(given) else given


def sha256(file: BufferedReader) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return sha256(file)


def described(path: Path) -> dict[str, object]:
    """A file's entry in the list that a bundle or an index keeps of its files."""
    return {"bytes": path.stat().st_size, "sha256": file_hash(path)}


def check_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise FormatError(f"{path} is damaged: {found!r} is not a format version.")
    if found > newest:
        raise FormatError(
            f"{path} has format version {found}, which is newer than this sba-infer reads "
            f"({newest}). Upgrade sba-infer."
        )


def with_checksum(content: dict[str, Any]) -> bytes:
    """The JSON file of `content`, with a checksum of its values, whatever their layout."""
    return json.dumps(content | {"checksum": _checksum(content)}, indent=2).encode() + b"\n"


def is_unaltered(content: dict[str, Any]) -> bool:
    return content.get("checksum") == _checksum(content)


def _checksum(content: dict[str, Any]) -> str:
    values = {key: value for key, value in content.items() if key != "checksum"}
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


class Bundle:
    """A bundle's settings. Its other files are opened on demand, and checked when they are."""

    def __init__(self, path: StrPath) -> None:
        self.path = find_model(path)
        self.ready_made = self.path.parent == READY_MADE
        self.name = Path(self.path.name) if self.ready_made else self.path  # as a user gives it
        self.config = self._read_config()
        with self.blaming(CONFIG):
            config = self.config
            self.files = {
                name: (int(entry["bytes"]), str(entry["sha256"]))
                for name, entry in config["files"].items()
            }
            self.compact = not self.files.keys() & GRAPHS.values()  # only for the native back end
            sizes = config["network"]
            if not all(type(sizes[name]) is int and sizes[name] > 0 for name in _SIZES):
                raise ValueError("its network's sizes must be positive whole numbers")
            self.dimension: int = sizes["dimension"]
            self.threshold = float(config["threshold"])
            self.slope = float(config["calibration"]["slope"])
            self.intercept = float(config["calibration"]["intercept"])
            if not all(map(math.isfinite, (self.threshold, self.slope, self.intercept))):
                raise ValueError("its threshold and calibration must be finite")
            self.labels = tuple(map(str, config["labels"]))  # a classifier's, and else none
            if self.labels and len(self.labels) != self.dimension:
                raise ValueError("its labels are not as many as the network's outputs")
            # The precisions that passed the export's check, for each back end.
            self.checked = {name: list(passed) for name, passed in config["checked"].items()}

            self.segmenter: dict[str, str] | None = config["segmenter"]
            parts = [self.files[name][1] for name in (WEIGHTS, VOCABULARY, NORMALIZATION)]
            parts.append(self.segmenter["sha256"] if self.segmenter else "")
            self.fingerprint = hashlib.sha256(json.dumps([parts, self.labels]).encode()).hexdigest()

    def _read_config(self) -> dict[str, Any]:
        if not self.path.exists():
            if previous := set_aside(self.path):
                raise FormatError(
                    f"{self.path} does not exist: an export was killed as it replaced it. "
                    f"Export again, or rename {previous}, which is the earlier bundle."
                )
            raise FormatError(
                f"{self.path} does not exist. sba-export makes a bundle, and {BASE} is ready-made."
            )
        if not self.path.is_dir():
            raise FormatError(
                f"{self.path} is a file, and a bundle is a folder. If it is a checkpoint, "
                f"run: sba-export {self.path}"
            )
        if not (self.path / CONFIG).is_file():
            raise FormatError(f"{self.path} is not a bundle: it has no {CONFIG}.")
        with self.blaming(CONFIG):
            config = json.loads((self.path / CONFIG).read_bytes())
        if not isinstance(config, dict) or config.get("format") != FORMAT:
            raise FormatError(
                f"{self.path} is not a bundle: its {CONFIG} is another program's, or is damaged."
            )
        check_version(self.path / CONFIG, config.get("format_version"), VERSION)
        with self.blaming(CONFIG):
            if not is_unaltered(config):
                raise FormatError(
                    f"{self.path / CONFIG} is damaged or was edited: its values do not match its "
                    "checksum. Copy or export the bundle again. For another threshold, run "
                    "sba-export --threshold, or set model.threshold."
                )
        return config

    @contextmanager
    def blaming(self, name: str = "") -> Iterator[None]:
        """Reports whatever goes wrong in reading a file as that file's fault."""
        path = self.path / name
        try:
            yield
        except FormatError:
            raise
        except OSError as error:
            raise FormatError(f"{path} cannot be read: {error.strerror}.") from error
        except (
            AttributeError,
            LookupError,
            OverflowError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
            raise FormatError(
                f"{path} is damaged: {cause}. Copy or export the bundle again."
            ) from error

    def _entry(self, name: str) -> tuple[int, str]:
        if name not in self.files:
            raise FormatError(f"{self.path} has no {name}. Export it again.")
        return self.files[name]

    def graph_hash(self, precision: str) -> str:
        return self._entry(GRAPHS[precision])[1]

    @contextmanager
    def open(self, name: str) -> Iterator[BufferedReader]:
        size, digest = self._entry(name)
        with self.blaming(name), (self.path / name).open("rb") as file:
            found = os.fstat(file.fileno()).st_size
            if found != size:
                raise ValueError(f"it has {found} bytes, and should have {size}")
            if sha256(file) != digest:
                raise ValueError(f"its hash is not the one in {CONFIG}")
            file.seek(0)
            yield file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def tensors(self, name: str) -> Tensors:
        with self.open(name) as file:
            tensors = map_tensors(file)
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
        with self.open(VOCABULARY) as file:
            vocabulary = Vocabulary(**json.load(file))
            vocabulary.check_rules()
            words = (*vocabulary.tokens, *vocabulary.stop_words, *vocabulary.user_words)
            if not set(map(type, words)) <= {str}:
                raise ValueError("its words must be texts")
            limit, buckets = vocabulary.max_tokens, vocabulary.buckets
            if type(limit) is not int or not 1 <= limit <= LARGEST_MAX_TOKENS:
                raise ValueError(f"its max_tokens must be from 1 to {LARGEST_MAX_TOKENS}")
            if type(buckets) is not int or vocabulary.size != self.config["network"]["vocabulary"]:
                raise ValueError(f"its tokens are not as many as {CONFIG} says")
            return vocabulary

    def tokenizer(self) -> Tokenizer:
        segmenter = self.tensors(SEGMENTER) if self.segmenter else None
        with self.blaming():
            return Tokenizer(self.vocabulary(), self.tensors(NORMALIZATION), segmenter)
