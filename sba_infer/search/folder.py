"""An index as a folder. docs/search.md describes the format."""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from sba_infer import storage
from sba_infer.arrays import Floats, write_npy_header
from sba_infer.errors import FormatError, InputError
from sba_infer.model import Model
from sba_infer.search.arguments import to_json
from sba_infer.search.entries import Defaults, State, Stored
from sba_infer.system import command_line
from sba_infer.texts import BLOCK

MANIFEST = "index.json"
VECTORS = "vectors.npy"
ENTRIES = "entries.jsonl"
_CLAIM = ".saving"

FORMAT = storage.FolderFormat(
    "sba-index",
    version=2,
    manifest=MANIFEST,
    called="an index",
    source="`sba index` and Index.save make an index.",
    remedy="Copy or build the index again.",
)


# An index whose manifest was cut short is ours too, so that it can be built again.
_OPENING = b'{\n  "format": "sba-index"'
_CUT_SHORT = (re.escape(_OPENING[:size]) + rb"\Z" for size in range(len(_OPENING)))
OUTPUT = storage.Output(
    "an index with no other files in it",
    signature=b"|".join([b'.*"sba-index"', *_CUT_SHORT]),
    holds=(MANIFEST, VECTORS, ENTRIES, _CLAIM),
)


def write(path: Path, model: Model, state: State, known: set[str], inputs: Sequence[Path]) -> None:
    """If any checksums are `known`, only a folder with one is replaced. The new one joins them."""
    rows = state.live_rows()
    with storage.new_folder(path, OUTPUT._replace(option="path"), inputs) as draft:
        with (draft / VECTORS).open("wb") as file:
            write_npy_header(file, len(rows), model.dimension)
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
            **state.defaults._asdict(),
            "files": {name: storage.described(draft / name) for name in (VECTORS, ENTRIES)},
        }
        (draft / MANIFEST).write_bytes(storage.with_checksum(manifest))
        if known:
            _claim(path, known)
        known.add(manifest_of(draft)["checksum"])


def _claim(path: Path, known: set[str]) -> None:
    """Takes the turn to replace a folder, by a file that goes with it, and checks its checksum."""
    for _ in range(500):  # After five seconds, the one that has the turn must have been killed.
        with suppress(FileExistsError):
            with suppress(FileNotFoundError):
                (path / _CLAIM).touch(exist_ok=False)
            break
        time.sleep(0.01)
    if (found := manifest_of(path)) and found["checksum"] not in known:
        (path / _CLAIM).unlink(missing_ok=True)
        raise InputError(
            f"{path} has changed since this index was loaded or saved, and saving would erase "
            "that change. Load it again and repeat your own changes, or save to another path."
        )


def read(path: Path, model: Model) -> tuple[State, str]:
    """The state and the checksum. No file stays open or mapped."""
    return storage.read_consistently(
        lambda: storage.StoredFolder(path, FORMAT), lambda folder: _read_state(folder, model)
    )


def manifest_of(path: Path) -> dict[str, Any]:
    """The manifest of the index at `path`, whose entries may have been edited. Empty if none."""
    with suppress(FormatError):
        return dict(storage.StoredFolder(path, FORMAT).manifest)
    return {}


def _read_state(folder: storage.StoredFolder, model: Model) -> tuple[State, str]:
    with folder.blaming(MANIFEST):
        fingerprint, next_id = folder.manifest["fingerprint"], folder.manifest["next_id"]
    if fingerprint != model.fingerprint:
        name = model.pipeline.bundle.name
        rebuild = command_line("sba", "index", name, "--data", "FILE", "--out", folder.path)
        raise FormatError(
            f"{folder.path} was made with another model than {name}: the fingerprint in its "
            f"{MANIFEST} differs. Use that model, or rebuild it with this one: {rebuild}"
        )
    with folder.blaming(ENTRIES):
        entries = list(map(_entry, BytesIO(folder.read(ENTRIES))))
        runs = [id for id, _ in groupby(entry.id for entry in entries)]
        if len(set(runs)) < len(runs):
            raise ValueError("it has an id twice")
    with folder.blaming(VECTORS):
        vectors = _vectors(folder.read(VECTORS), (len(entries), model.dimension))
    with folder.blaming(MANIFEST):
        highest = max((id for id, _, _ in entries if isinstance(id, int)), default=-1)
        if type(next_id) is not int or next_id <= highest:
            raise ValueError("its next_id is not an integer above every id")
        defaults = Defaults(min_score_fixed=True)
        if folder.manifest["format_version"] > 1:
            defaults = Defaults(*map(folder.manifest.__getitem__, Defaults._fields))
        if defaults.min_score is not None and not -1 <= defaults.min_score <= 1:
            raise ValueError("its min_score is not from -1 to 1")
    return State.of(vectors, entries, next_id, defaults), folder.manifest["checksum"]


def _entry(line: bytes) -> Stored:
    entry = json.loads(line.decode())
    id, text, metadata = entry["id"], entry["text"], entry["metadata"]
    if type(id) not in (int, str) or type(text) is not str:
        raise ValueError("an id or a text has the wrong type")
    return Stored(id, text, "null" if metadata is None else to_json(metadata))


def _vectors(data: bytes, shape: tuple[int, int]) -> Floats:
    """A read-only view of an .npy file's bytes, since a copy would double the peak of memory."""
    np.lib.format.read_magic(file := BytesIO(data))
    if np.lib.format.read_array_header_1_0(file) != (shape, False, np.dtype("<f4")):
        raise ValueError(f"it does not hold float32 of shape {shape}")
    return np.frombuffer(data, "<f4", offset=file.tell()).reshape(shape)
