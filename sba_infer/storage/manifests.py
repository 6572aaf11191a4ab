"""Stored folders and their manifests, which list each file with its hash."""

import glob
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sba_infer.errors import FormatError, one_line

T = TypeVar("T")
F = TypeVar("F", bound="StoredFolder")

_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def described(path: Path) -> dict[str, object]:
    """Returns a file's entry in a manifest."""
    return {"bytes": path.stat().st_size, "sha256": file_hash(path)}


def with_checksum(content: dict[str, Any]) -> bytes:
    """Returns `content` as JSON, with a checksum that covers its values but not their layout."""
    return json.dumps(content | {"checksum": _checksum(content)}, indent=2).encode() + b"\n"


def is_unaltered(content: dict[str, Any]) -> bool:
    return content.get("checksum") == _checksum(content)


def _checksum(content: dict[str, Any]) -> str:
    values = {key: value for key, value in content.items() if key != "checksum"}
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def check_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise FormatError(f"{path} is damaged: {found!r} is not a format version.")
    if found > newest:
        raise FormatError(
            f"{path} has format version {found}, which is newer than this sba-infer reads "
            f"({newest}). Upgrade sba-infer."
        )


class FolderFormat(NamedTuple):
    name: str
    version: int
    manifest: str  # the JSON file that lists the others
    called: str  # what messages call such a folder
    source: str  # a sentence that says what makes one
    remedy: str  # a sentence that says what to do about damage
    if_edited: str = ""


class StoredFolder:
    """A bundle or an index. Its files are read on demand, and checked against its manifest."""

    def __init__(self, path: Path, format: FolderFormat) -> None:
        self.path, self.format = path, format
        called, listing = format.called, path / format.manifest
        if not path.exists():
            if previous := next(path.parent.glob(f"{glob.escape(path.name)}.previous-*"), None):
                raise FormatError(
                    f"{path} does not exist: a command was killed as it replaced it. "
                    f"Run that again, or rename {previous}, which is the earlier one."
                )
            raise FormatError(f"{path} does not exist. {format.source}")
        if not listing.is_file():
            fault = f"it has no {listing.name}" if path.is_dir() else "it is not a folder"
            raise FormatError(f"{path} is not {called}: {fault}. {format.source}")
        with self.blaming(listing.name):
            self.manifest = manifest = json.loads(listing.read_bytes())
            if not isinstance(manifest, dict) or manifest.get("format") != format.name:
                raise FormatError(
                    f"{path} is not {called}: its {listing.name} is another program's, "
                    "or is damaged."
                )
            check_version(listing, manifest.get("format_version"), format.version)
            if not is_unaltered(manifest):
                raise FormatError(
                    f"{listing} is damaged or was edited: its values do not match its checksum. "
                    f"{format.remedy}{format.if_edited}"
                )
            files = manifest["files"].items()
            self.files = {
                name: (int(entry["bytes"]), str(entry["sha256"])) for name, entry in files
            }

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
        except _MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
            raise FormatError(f"{path} is damaged: {cause}. {self.format.remedy}") from error

    def entry(self, name: str) -> tuple[int, str]:
        """Returns a file's size and hash."""
        if name not in self.files:
            raise FormatError(f"{self.path} has no {name}. {self.format.remedy}")
        return self.files[name]

    def read(self, name: str) -> bytes:
        """Returns the very bytes that were checked, so later writes to the file change nothing."""
        size, digest = self.entry(name)
        with self.blaming(name):
            if (found := (self.path / name).stat().st_size) != size:
                raise ValueError(f"it has {found} bytes, and should have {size}")
            data = (self.path / name).read_bytes()
            if hashlib.sha256(data).hexdigest() != digest:
                raise ValueError(f"its hash is not the one in {self.format.manifest}")
            return data


def read_consistently(open_folder: Callable[[], F], read: Callable[[F], T]) -> T:
    """Reads a folder, and again if a writer swapped a new one in between two of its files."""
    folder = open_folder()
    while True:
        try:
            return read(folder)
        except FormatError:
            stale, folder = folder, open_folder()
            if folder.manifest == stale.manifest:
                raise
