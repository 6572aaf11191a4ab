"""pkuseg's models: finding them, compiling them for the native decoder, and caching the result."""

import hashlib
import json
import logging
import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from safetensors.numpy import load_file, save

from sba_infer.arrays import Tensors
from sba_infer.errors import FormatError, InputError, UnavailableError, require
from sba_infer.storage import file_hash, new_file
from sba_train.pkuseg.compiler import RawModel, compile_model
from sba_train.pkuseg.fetching import default_folder, domain_folder
from sba_train.settings import cache_folder

log = logging.getLogger(__name__)

COMPILED = "segmenters-1"  # a folder in the cache. The number is that of the tables' format
DEFAULT = "default"
DOMAINS = ("medicine", "mixed", "news", "spacy_ontonotes", "tourism", "web")


class _DataUnpickler(pickle.Unpickler):
    """Builds strings, numbers and containers, and can run nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and may hold only plain data")


@dataclass(frozen=True)
class Source:
    name: str  # "default", a domain, or a folder's absolute path
    features: Path
    weights: Path
    dictionaries: tuple[Path, ...]

    @cached_property
    def sha256(self) -> str:
        hashes = map(file_hash, (self.features, self.weights, *self.dictionaries))
        return hashlib.sha256(" ".join(hashes).encode()).hexdigest()

    def record(self) -> dict[str, str]:
        """What a checkpoint and a bundle keep of it."""
        return {"name": self.name, "sha256": self.sha256}

    def read(self) -> RawModel:
        try:
            features = _load(self.features)
            with np.load(self.weights) as arrays:
                tags, feature_count = map(int, arrays["sizes"])
                weights = arrays["w"].astype(np.float64).reshape(feature_count + tags, tags)
            return RawModel(
                unigram=list(features["unigram"]),
                feature_rows=dict(features["feature_to_idx"]),
                tag_columns=dict(features["tag_to_idx"]),
                weights=weights,
                dictionary=[
                    w for path in self.dictionaries for w in _load(path).strip().split("\n")
                ],
            )
        except Exception as error:  # four parsers, with no base class in common for their errors
            raise FormatError(f"{self.weights.parent} is not a pkuseg model: {error}") from error


def _load(path: Path) -> Any:
    if path.suffix == ".msgpack":
        return require("srsly", "train").read_msgpack(path)
    with path.open("rb") as file:
        return json.load(file) if path.suffix == ".json" else _DataUnpickler(file).load()


def find(name: str) -> Source:
    """The default model, a domain model or a folder's. The first two are fetched if need be."""
    if name == DEFAULT:
        return _in_folder(name, default_folder())
    if name in DOMAINS:
        return _in_folder(name, domain_folder(name))
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(
            f"The segmenter {name} is not a folder, nor one of auto, chars, {DEFAULT}, "
            f"{', '.join(DOMAINS)}."
        )
    return _in_folder(str(folder), folder)


def find_again(record: dict[str, str], folder: str | None = None) -> Source:
    """The very model of a record: another one would cut texts differently from training."""
    name = record["name"]
    if folder is None and name not in (DEFAULT, *DOMAINS) and not Path(name).is_dir():
        raise UnavailableError(
            f"The model was trained with the pkuseg model in {name}, which is gone. "
            "Name its new place with --segmenter FOLDER."
        )
    source = find(folder or name)
    if name in DOMAINS:
        source = _in_folder(name, source.weights.parent)
    if source.sha256 != record["sha256"]:
        raise InputError(
            f"{source.weights.parent} does not hold the pkuseg model that was used in training "
            f"({name}): its hash differs. Name the right one with --segmenter FOLDER."
        )
    return source


def _in_folder(name: str, folder: Path) -> Source:
    features = [folder / f"features.{suffix}" for suffix in ("msgpack", "pkl", "json")]
    found = next((path for path in features if path.is_file()), None)
    if not found or not (folder / "weights.npz").is_file():
        raise InputError(
            f"{folder} is not a pkuseg model: it needs weights.npz, and features.msgpack, "
            "features.pkl or features.json."
        )
    package = require("spacy_pkuseg", "train")
    dictionaries = [Path(package.__path__[0]) / "dicts" / "default.pkl"]
    if name in package.config.models_with_dict:
        dictionaries.append(folder / f"{name}_dict.pkl")
    return Source(name, found, folder / "weights.npz", tuple(dictionaries))


def compiled(source: Source) -> Path:
    """The compiled model's file, made if the cache has none."""
    if path := _cached(source.sha256):
        return path
    log.info("Compiling the pkuseg model %s. This happens once.", source.name)
    data = save(compile_model(source.read()))
    digest = hashlib.sha256(data).hexdigest()
    path = cache_folder() / COMPILED / f"{source.sha256}.{digest}.safetensors"
    with new_file(path) as file:
        file.write(data)
    return path


def compiled_again(record: dict[str, str], folder: str | None = None) -> Path:
    """The compiled form of the model that a checkpoint names, looked for in `folder` if given."""
    return (not folder and _cached(record["sha256"])) or compiled(find_again(record, folder))


def tables(path: Path) -> Tensors:
    return load_file(path)


def _cached(source_hash: str) -> Path | None:
    """A file is named after its source's hash and its own, so a damaged one is passed over."""
    candidates = (cache_folder() / COMPILED).glob(f"{source_hash}.*.safetensors")
    return next((path for path in candidates if path.name.split(".")[1] == file_hash(path)), None)
