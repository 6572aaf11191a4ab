"""An index as a folder. docs/search.md describes the format."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from sba_infer import storage
from sba_infer.arrays import Floats
from sba_infer.errors import FormatError, InputError
from sba_infer.model import Model
from sba_infer.search.arguments import to_json
from sba_infer.search.entries import Defaults, State, Stored
from sba_infer.texts import BLOCK

MANIFEST = "index.json"
VECTORS = "vectors.npy"
ENTRIES = "entries.jsonl"

FORMAT = storage.FolderFormat(
    "sba-index",
    version=2,
    manifest=MANIFEST,
    called="an index",
    source="`sba index` and Index.save make an index.",
    remedy="Copy or build the index again.",
)


def _is_index(path: Path) -> bool:
    """One whose manifest was cut short is ours too, so that it can be built again."""
    if not ((path / MANIFEST).is_file() and storage.holds_only(path, MANIFEST, VECTORS, ENTRIES)):
        return False
    start = (path / MANIFEST).read_bytes()
    opening = json.dumps({"format": FORMAT.name}, indent=2).encode()
    return opening.startswith(start) or f'"{FORMAT.name}"'.encode() in start


OUTPUT = storage.Output("an index with no other files in it", _is_index, folder=True)


def write(
    path: Path,
    model: Model,
    state: State,
    rows: Sequence[int],
    defaults: Defaults,
    seen: str | None,
) -> str:
    """Returns the new folder's checksum. If `seen` is given, the one that it replaces has that."""
    with storage.new_folder(path, OUTPUT._replace(option="path")) as draft:
        with (draft / VECTORS).open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), model.dimension)}
            np.lib.format.write_array_header_1_0(file, header)
            for first in range(0, len(rows), BLOCK):
                file.write(state.vectors.take(rows[first : first + BLOCK], 0).data)
        # A lone surrogate has no UTF-8, and Python's escape for it is also JSON's.
        with (draft / ENTRIES).open(
            "w", encoding="utf-8", errors="backslashreplace", newline="\n"
        ) as lines:
            for id, text, metadata in map(state.entries.__getitem__, rows):
                written = to_json(id) if isinstance(id, str) else id
                lines.write(
                    f'{{"id": {written}, "text": {to_json(text)}, "metadata": {metadata}}}\n'
                )
        manifest = {
            "format": FORMAT.name,
            "format_version": FORMAT.version,
            "fingerprint": model.fingerprint,
            "next_id": state.next_id,
            **defaults._asdict(),
            "files": {name: storage.described(draft / name) for name in (VECTORS, ENTRIES)},
        }
        (draft / MANIFEST).write_bytes(storage.with_checksum(manifest))
        checksum: str = manifest_of(draft)["checksum"]
        if seen and manifest_of(path).get("checksum", seen) != seen:
            raise InputError(
                f"{path} has changed since this index was loaded or saved, and saving would erase "
                "that change. Load it again and repeat your own changes, or save to another path."
            )
    return checksum


def read(path: Path, model: Model) -> tuple[State, Defaults, str]:
    """The entries, the settings and the checksum. No file stays open or mapped."""
    return storage.read_consistently(
        lambda: storage.StoredFolder(path, FORMAT), lambda folder: _read_state(folder, model)
    )


def manifest_of(path: Path) -> dict[str, Any]:
    """The manifest of the index at `path`, whose entries may have been edited. Empty if none."""
    with suppress(FormatError):
        return dict(storage.StoredFolder(path, FORMAT).manifest)
    return {}


def _read_state(folder: storage.StoredFolder, model: Model) -> tuple[State, Defaults, str]:
    with folder.blaming(MANIFEST):
        fingerprint, next_id = folder.manifest["fingerprint"], folder.manifest["next_id"]
    if fingerprint != model.fingerprint:
        name = model.pipeline.bundle.name
        rebuild = shlex.join(
            ["sba", "index", str(name), "--data", "FILE", "--out", str(folder.path)]
        )
        raise FormatError(
            f"{folder.path} was made with another model than {name}: the fingerprint in its "
            f"{MANIFEST} differs. Use that model, or rebuild it with this one: {rebuild}"
        )
    with folder.open(ENTRIES) as file:
        entries = list(map(_entry, file))
        runs = [id for id, _ in groupby(entry.id for entry in entries)]
        if len(set(runs)) < len(runs):
            raise ValueError("it has an id twice")
    with folder.open(VECTORS) as file:
        vectors = _read_vectors(file, (len(entries), model.dimension))
    with folder.blaming(MANIFEST):
        highest = max((id for id, _, _ in entries if isinstance(id, int)), default=-1)
        if type(next_id) is not int or next_id <= highest:
            raise ValueError("its next_id is not an integer above every id")
        defaults = Defaults(min_score_fixed=True)
        if folder.manifest["format_version"] > 1:
            defaults = Defaults(*map(folder.manifest.__getitem__, Defaults._fields))
        if defaults.min_score is not None and not -1 <= defaults.min_score <= 1:
            raise ValueError("its min_score is not from -1 to 1")
    return State.of(vectors, entries, next_id), defaults, folder.manifest["checksum"]


def _entry(line: bytes) -> Stored:
    entry = json.loads(line.decode())
    id, text, metadata = entry["id"], entry["text"], entry["metadata"]
    if type(id) not in (int, str) or type(text) is not str:
        raise ValueError("an id or a text has the wrong type")
    return Stored(id, text, "null" if metadata is None else to_json(metadata))


def _read_vectors(file: BufferedReader, shape: tuple[int, int]) -> Floats:
    np.lib.format.read_magic(file)
    if np.lib.format.read_array_header_1_0(file) != (shape, False, np.dtype("<f4")):
        raise ValueError(f"it does not hold float32 of shape {shape}")
    vectors = np.empty(shape, "<f4")
    if file.readinto(vectors.ravel().data) != vectors.nbytes:
        raise ValueError("it has too few rows")
    return vectors
