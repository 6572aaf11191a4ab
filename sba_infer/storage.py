"""What we store: whole-or-absent writes, which paths may be replaced, and checksums.

An output is written beside its place, then moved in. A writer holds a lock on its draft, which the
system frees when the writer dies. So the next writer in that folder can tell what a killed one left
from what a live one is writing, and removes it.
"""

import ctypes
import errno
import fcntl
import glob
import hashlib
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from sba_infer.errors import FormatError, InputError, InputTypeError, SbaError, one_line

StrPath = str | os.PathLike[str]
T = TypeVar("T")
F = TypeVar("F", bound="StoredFolder")

_DRAFT = re.compile(r"\..*\.sba-[0-9a-f]{8}\.partial", re.DOTALL)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_MOST_LINKS = 40  # that the system follows


class WriteError(SbaError, OSError):
    """An output could not be written, as on a full disk."""

    def __str__(self) -> str:
        return f"{self.filename} could not be written: {self.strerror}. Nothing was replaced."


def as_path(path: StrPath, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"`{name}` must be a str or a path, not {type(path).__name__}.")
    return Path(path).expanduser()


class Output(NamedTuple):
    """A kind of output. It replaces only an earlier one of its kind, or something empty."""

    called: str  # in messages, as in "a file of scores"
    is_ours: Callable[[Path], bool]  # asked only of a file or, if `folder`, of a folder
    option: str = "--out"
    folder: bool = False

    def check(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Refuses a path that may not be written. Call it before the work; writing does again."""
        if any(is_same_file(path, source) for source in inputs):
            raise InputError(
                f"{path} is the input, which is never overwritten. Choose another {self.option}."
            )
        if not self.folder and descriptor_of(path) is not None:
            return
        place = Path(os.path.realpath(path))
        if fault := self._fault(place):
            raise InputError(f"{path} {fault} another {self.option}.")
        if folder := unwritable_folder(place.parent):
            raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")

    def _fault(self, place: Path) -> str | None:
        if not place.exists():
            return "is a link that leads back to itself. Choose" if place.is_symlink() else None
        if not (place.is_dir() if self.folder else place.is_file()):
            found = "a folder" if place.is_dir() else "a file" if place.is_file() else "a device"
            return f"is {found}, and not {self.called}, so it will not be replaced. Choose"
        is_empty = not any(place.iterdir()) if self.folder else place.stat().st_size == 0
        if not (is_empty or self.is_ours(place)):
            return (
                f"exists and is not {self.called}, so it will not be replaced. "
                "Move it away, or choose"
            )
        if not (place.stat().st_mode & 0o222 and os.access(place, os.W_OK)):  # root may write any
            return "is write-protected, so it will not be replaced. Allow writing, or choose"
        if os.path.ismount(place) or is_same_file(place, Path()):
            return (
                "is the current folder or a mount point, which cannot be replaced in one step. "
                "Name a new path inside a folder, as"
            )
        return None


def begins_with(pattern: bytes) -> Callable[[Path], bool]:
    """An `is_ours` for files whose first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(1 << 16), re.DOTALL) is not None

    return matches


def holds_only(folder: Path, *names: str) -> bool:
    return all(path.name in (*names, ".DS_Store") for path in folder.iterdir())  # macOS adds one


@dataclass(frozen=True)
class Mark:
    """An `is_ours` for files that look like a user's own data, as de-duplication's do.

    `new_file` notes their hash outside them: in an extended attribute or, where there are none, in
    a hidden file beside them. An edit undoes the mark.
    """

    command: str

    def __call__(self, path: Path) -> bool:
        noted = b""
        with suppress(AttributeError, OSError):
            noted += os.getxattr(path, f"user.sba.{self.command}")
        with suppress(OSError):
            noted += self._beside(path).read_bytes()
        return bool(noted) and file_hash(path).encode() in noted

    def put(self, draft: Path, place: Path) -> None:
        digest = file_hash(draft).encode()
        try:
            os.setxattr(draft, f"user.sba.{self.command}", digest)
        except (AttributeError, OSError):
            # Appended, since the earlier output stays if this run goes no further.
            with self._beside(place).open("ab") as file:
                file.write(digest + b"\n")

    def _beside(self, place: Path) -> Path:
        return place.with_name(f".{place.name}.sba-{self.command}")


def is_same_file(path: Path, source: Path) -> bool:
    """Whether `path` is the file or folder that `source` names; "-" names standard input."""
    with suppress(AttributeError, OSError, ValueError):
        found = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(found, path.stat()) and not path.is_char_device()
    return False


def descriptor_of(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def unwritable_folder(folder: Path) -> Path | None:
    """The folder, or the nearest above it that exists, if nothing can be made there."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    return None if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK) else existing


@contextmanager
def new_file(path: Path, kind: Output | None = None) -> Iterator[BinaryIO]:
    """A file that appears at `path` when the block ends. With no `kind`, the path is our own."""
    if kind:
        kind.check(path)
    if (stream := descriptor_of(path)) is not None:  # written to where it stands, never replaced
        with tempfile.TemporaryFile() as file, open(stream, "wb", closefd=False) as out:
            yield file
            file.seek(0)
            shutil.copyfileobj(file, out)
        return
    place = Path(os.path.realpath(path))  # a link stays a link, to the new output
    with _locked_draft(place, path) as (draft, descriptor):
        _keep_access(place, draft)
        with open(descriptor, "w+b", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        if kind:
            kind.check(path)  # again, since the work may have been long
            if isinstance(kind.is_ours, Mark):
                kind.is_ours.put(draft, place)
        draft.replace(place)
    _flush_names(place.parent)


@contextmanager
def new_folder(path: Path, kind: Output | None = None) -> Iterator[Path]:
    """As `new_file`, for a folder."""
    if kind:
        kind.check(path)
    place = Path(os.path.realpath(path))
    # The lock is on a file beside the draft, since other hosts on NFS would not see a folder's.
    with _locked_draft(place, path) as (lock, _):
        draft = _folder_of(lock)
        draft.mkdir()
        _keep_access(place, draft)
        yield draft
        for entry in (*draft.rglob("*"), draft):
            _keep_access(place / entry.relative_to(draft), entry)
            (_flush_names if entry.is_dir() else _flush)(entry)
        if kind:
            kind.check(path)
        try:
            draft.rename(place)
        except OSError:
            if not place.is_dir():
                raise
            if not _exchange(draft, place):
                _replace_in_two_steps(draft, place)
    _flush_names(place.parent)


def _keep_access(earlier: Path, new: Path) -> None:
    with suppress(OSError):  # there may be no earlier one, or a group that is not ours
        shutil.copymode(earlier, new)
        os.chown(new, -1, earlier.stat().st_gid)


@contextmanager
def _locked_draft(place: Path, name: Path) -> Iterator[tuple[Path, int]]:
    """A new, empty file beside `place`. A failure to write is reported as one of `name`."""
    draft = descriptor = None
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(place.parent)
        while True:
            # The name is cut so that the longest one that a folder allows still has a draft.
            draft = place.with_name(f".{place.name[:50]}.sba-{secrets.token_hex(4)}.partial")
            descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            with suppress(OSError):  # where nothing can be locked, nothing is taken for abandoned
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if draft.exists():
                break
            # Another writer came between the two steps, and took it for abandoned.
            lost, descriptor = descriptor, None
            os.close(lost)
        yield draft, descriptor
    except OSError as error:
        ours = descriptor is None or error.errno in _NO_ROOM or ".partial" in str(error.filename)
        if not ours or isinstance(error, WriteError):
            raise
        raise WriteError(error.errno, error.strerror, str(name)) from error
    finally:
        if draft:
            _remove(draft)
        if descriptor is not None:
            os.close(descriptor)


def _folder_of(lock: Path) -> Path:
    return lock.with_suffix(".folder.partial")


def _remove(draft: Path) -> None:
    shutil.rmtree(_folder_of(draft), ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


def _remove_abandoned(folder: Path) -> None:
    with suppress(OSError):  # one may write in a folder that one may not list
        for draft in (path for path in folder.glob(".*.partial") if _DRAFT.fullmatch(path.name)):
            with suppress(OSError), draft.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(draft)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_names(folder: Path) -> None:
    with suppress(OSError):  # some network file systems cannot flush a folder
        _flush(folder)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step, where the system and the file system can."""
    libc = ctypes.CDLL(None)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(here, bytes(first), here, bytes(second), swap)
    if hasattr(libc, "renamex_np"):
        return not libc.renamex_np(bytes(first), bytes(second), swap)
    return False


def _replace_in_two_steps(draft: Path, path: Path) -> None:
    """A crash between the steps leaves the old folder whole, under a name that says so."""
    previous = path.with_name(f"{path.name}.previous-{secrets.token_hex(4)}")
    try:
        path.rename(previous)
        draft.rename(path)
    finally:
        if previous.exists():
            # It is removed under the draft's name, so that no half of it passes for the whole.
            previous.rename(draft if path.exists() else path)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def described(path: Path) -> dict[str, object]:
    """A file's entry in a manifest."""
    return {"bytes": path.stat().st_size, "sha256": file_hash(path)}


def with_checksum(content: dict[str, Any]) -> bytes:
    """The JSON file of `content`, with a checksum of its values, whatever their layout."""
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
    called: str  # in messages, as the rest are
    source: str
    remedy: str
    if_edited: str = ""


class StoredFolder:
    """A bundle or an index. Its files are opened on demand, and checked against its manifest."""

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
        """A file's size and hash."""
        if name not in self.files:
            raise FormatError(f"{self.path} has no {name}. {self.format.remedy}")
        return self.files[name]

    @contextmanager
    def open(self, name: str) -> Iterator[BufferedReader]:
        size, digest = self.entry(name)
        with self.blaming(name), (self.path / name).open("rb") as file:
            if (found := os.fstat(file.fileno()).st_size) != size:
                raise ValueError(f"it has {found} bytes, and should have {size}")
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise ValueError(f"its hash is not the one in {self.format.manifest}")
            file.seek(0)
            yield file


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
