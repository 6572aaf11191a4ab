"""An index as a folder. docs/search.md describes the format."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.bundle import check_version, described, is_unaltered, sha256, with_checksum
from sba_infer.errors import FormatError
from sba_infer.model import Model
from sba_infer.publish import check_target, new_folder
from sba_infer.search.arguments import to_json
from sba_infer.search.entries import Entry, State
from sba_infer.texts import BLOCK

FORMAT = "sba-index"
VERSION = 1

MANIFEST = "index.json"
VECTORS = "vectors.npy"
ENTRIES = "entries.jsonl"

_FILES = {MANIFEST, VECTORS, ENTRIES, ".DS_Store"}  # macOS adds the last to any folder it shows
_START = json.dumps({"format": FORMAT}, indent=2).encode().removesuffix(b"\n}")


def check_place(path: Path, option: str) -> None:
    check_target(path, "an index with no other files in it", _is_index, option)


def write(path: Path, model: Model, state: State, rows: Sequence[int]) -> None:
    check_place(path, "path")
    with new_folder(path) as draft:
        with (draft / VECTORS).open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), model.dimension)}
            np.lib.format.write_array_header_1_0(file, header)
            for first in range(0, len(rows), BLOCK):
                file.write(state.vectors.take(rows[first : first + BLOCK], 0).data)
        # A lone surrogate has no UTF-8, and Python's escape for it is also JSON's.
        with (draft / ENTRIES).open("w", encoding="utf-8", errors="backslashreplace") as lines:
            for id, text, metadata in map(state.entries.__getitem__, rows):
                written = to_json(id) if isinstance(id, str) else id
                lines.write(
                    f'{{"id": {written}, "text": {to_json(text)}, "metadata": {metadata}}}\n'
                )
        manifest = {
            "format": FORMAT,
            "format_version": VERSION,
            "fingerprint": model.fingerprint,
            "next_id": state.next_id,
            "files": {name: described(draft / name) for name in (VECTORS, ENTRIES)},
        }
        (draft / MANIFEST).write_bytes(with_checksum(manifest))


def read(path: Path, model: Model) -> State:
    manifest = _read_manifest(path)
    while True:
        try:
            return _read_state(path, manifest, model)
        except FormatError:
            # A save may have swapped a new index in between two of our reads.
            stale, manifest = manifest, _read_manifest(path)
            if manifest["checksum"] == stale["checksum"]:
                raise


def _is_index(path: Path) -> bool:
    if not (path / MANIFEST).is_file() or any(p.name not in _FILES for p in path.iterdir()):
        return False
    with (path / MANIFEST).open("rb") as file:
        start = file.read(1 << 16)
    # One that was cut short is ours too, so that it can be built again.
    return _START.startswith(start) or f'"{FORMAT}"'.encode() in start


def _read_manifest(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise FormatError(f"{path} does not exist. `sba index` and Index.save make an index.")
    if not path.is_dir():
        raise FormatError(f"{path} is a file, and an index is a folder, which `sba index` makes.")
    if not (path / MANIFEST).exists():
        raise FormatError(f"{path} is not an index: it has no {MANIFEST}.")
    with _blaming(path / MANIFEST):
        manifest = json.loads((path / MANIFEST).read_bytes())
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise FormatError(f"{path} is not an index: its {MANIFEST} is another program's.")
    check_version(path / MANIFEST, manifest.get("format_version"), VERSION)
    with _blaming(path / MANIFEST):
        if not is_unaltered(manifest):
            raise ValueError("its values do not match its checksum")
    return manifest


def _read_state(path: Path, manifest: dict[str, Any], model: Model) -> State:
    with _blaming(path / MANIFEST):
        files = {name: manifest["files"][name] for name in (VECTORS, ENTRIES)}
        expected = {name: (file["bytes"], file["sha256"]) for name, file in files.items()}
        fingerprint, next_id = manifest["fingerprint"], manifest["next_id"]
    if fingerprint != model.fingerprint:
        bundle, folder = (shlex.quote(str(each)) for each in (model._bundle.name, path))
        raise FormatError(
            f"{path} was made with another model than {model._bundle.name}: the fingerprint in its "
            f"{MANIFEST} differs. Use that model, or rebuild it with this one: "
            f"sba index {bundle} --data FILE --out {folder}"
        )
    with _opened(path / ENTRIES, *expected[ENTRIES]) as file:
        entries = list(map(_entry, file))
        if len({id for id, _, _ in entries}) < len(entries):
            raise ValueError("it has an id twice")
    with _opened(path / VECTORS, *expected[VECTORS]) as file:
        vectors = _read_vectors(file, (len(entries), model.dimension))
    with _blaming(path / MANIFEST):
        highest = max((id for id, _, _ in entries if isinstance(id, int)), default=-1)
        if type(next_id) is not int or next_id <= highest:
            raise ValueError("its next_id is not an integer above every id")
    return State.of(vectors, entries, next_id)


def _entry(line: bytes) -> Entry:
    entry = json.loads(line.decode())
    id, text, metadata = entry["id"], entry["text"], entry["metadata"]
    if type(id) not in (int, str) or type(text) is not str:
        raise ValueError("an id or a text has the wrong type")
    return id, text, "null" if metadata is None else to_json(metadata)


def _read_vectors(file: BufferedReader, shape: tuple[int, int]) -> Floats:
    np.lib.format.read_magic(file)
    if np.lib.format.read_array_header_1_0(file) != (shape, False, np.dtype("<f4")):
        raise ValueError(f"it does not hold float32 of shape {shape}")
    vectors = np.empty(shape, "<f4")
    if file.readinto(vectors.ravel().data) != vectors.nbytes:
        raise ValueError("it has too few rows")
    return vectors


@contextmanager
def _opened(path: Path, size: object, digest: object) -> Iterator[BufferedReader]:
    with _blaming(path), path.open("rb") as file:
        if (found := os.fstat(file.fileno()).st_size) != size:
            raise ValueError(f"it has {found} bytes, and {MANIFEST} says {size}")
        if sha256(file) != digest:
            raise ValueError(f"its hash is not the one in {MANIFEST}")
        file.seek(0)
        yield file


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Reports whatever goes wrong in reading a file as that file's fault."""
    try:
        yield
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}.") from error
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise FormatError(f"{path} is damaged: {cause}. Copy or build the index again.") from error
