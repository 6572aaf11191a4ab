"""pkuseg's models: finding them, compiling them for the native decoder, and caching the result."""

import hashlib
import logging
from pathlib import Path

from safetensors.numpy import save

from sba_infer.arrays import Tensors, map_tensors
from sba_infer.storage import file_hash, new_file
from sba_train.cache import cache_folder
from sba_train.pkuseg.compiler import compile_model
from sba_train.pkuseg.sources import Source, find, find_again

__all__ = ["Source", "cache_folder", "compiled", "compiled_again", "find", "tables"]

log = logging.getLogger(__name__)


def compiled(source: Source) -> Path:
    """The compiled model's file, made if the cache has none."""
    if path := _cached(source.sha256):
        return path
    log.info("Compiling the pkuseg model %s. This happens once.", source.name)
    data = save(compile_model(source.read()))
    path = _folder() / f"{source.sha256}.{hashlib.sha256(data).hexdigest()}.safetensors"
    with new_file(path) as file:
        file.write(data)
    return path


def compiled_again(record: dict[str, str], folder: str | None = None) -> Path:
    """The compiled form of the model that a checkpoint names, looked for in `folder` if given."""
    return (not folder and _cached(record["sha256"])) or compiled(find_again(record, folder))


def tables(path: Path) -> Tensors:
    with path.open("rb") as file:
        return map_tensors(file)


def _folder() -> Path:
    return cache_folder() / "segmenters-1"  # the number is that of the tables' format


def _cached(source_hash: str) -> Path | None:
    """A file is named after its source's hash and its own, so a damaged one is passed over."""
    candidates = _folder().glob(f"{source_hash}.*.safetensors")
    return next((path for path in candidates if path.name.split(".")[1] == file_hash(path)), None)
