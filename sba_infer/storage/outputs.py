"""Which paths may be written. An output replaces only an earlier one of its kind."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from sba_infer.errors import InputError, InputTypeError
from sba_infer.storage.manifests import file_hash
from sba_infer.system import HELD_OPEN

StrPath = str | os.PathLike[str]

_MOST_LINKS = 40  # the system follows no more


def as_path(path: StrPath, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"`{name}` must be a str or a path, not {type(path).__name__}.")
    # A Path has turned the two slashes into one. A single letter is a drive on Windows.
    if url := re.match(r"([a-z][a-z0-9+]+):(/+|$)(.*)", Path(path).as_posix(), re.IGNORECASE):
        raise InputError(
            f"{url[1]}://{url[3]} is a URL, and only local paths are read and written. "
            "Use a local path and copy the files, or mount the storage as a folder."
        )
    return Path(path).expanduser()


class Output(NamedTuple):
    """A kind of output, which is known by its mark.

    A format of our own has its mark inside: a `signature`. Any other file may be a user's, so its
    mark is its hash, which is noted outside it under the name `hashed_as`. An edit undoes that.
    """

    called: str  # what messages call it, as in "a file of scores"
    option: str = "--out"
    hashed_as: str = ""
    signature: bytes = b"(?!)"  # a regular expression that the first bytes match
    holds: tuple[str, ...] = ()  # patterns for all of a folder's files; the first has the mark

    def check(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Refuses a path that may not be written. Call it before the work; writing does again."""
        as_path(path)
        if any(is_same_file(path, source) for source in inputs):
            raise InputError(
                f"{path} is the input, which is never overwritten. Choose another {self.option}."
            )
        if not self.holds and descriptor_of(path) is not None:
            return
        place = Path(os.path.realpath(path))
        if fault := self._fault(place):
            raise InputError(f"{path} {fault} another {self.option}.")
        if folder := unwritable_folder(place.parent):
            raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")

    def is_ours(self, place: Path) -> bool:
        if not (marked := place.joinpath(*self.holds[:1])).is_file():
            return False
        if self.hashed_as:
            noted = b""
            with suppress(AttributeError, OSError):
                noted += os.getxattr(marked, f"user.sba.{self.hashed_as}")
            with suppress(OSError):
                noted += self.beside(marked).read_bytes()
            has_mark = bool(noted) and file_hash(marked).encode() in noted
        else:
            with marked.open("rb") as file:
                has_mark = re.match(self.signature, file.read(1 << 16), re.DOTALL) is not None
        known = (*self.holds, "*.DS_Store", f"*.sba-{self.hashed_as}")  # macOS adds .DS_Store
        files = (path for path in place.rglob("*") if path.is_symlink() or not path.is_dir())
        names = (path.relative_to(place).as_posix() for path in files)
        return has_mark and all(any(fnmatch(name, each) for each in known) for name in names)

    def mark(self, draft: Path, place: Path) -> None:
        """Notes the hash in an extended attribute or, where there are none, in a hidden file."""
        if not self.hashed_as:
            return
        digest = file_hash(marked := draft.joinpath(*self.holds[:1])).encode()
        try:
            os.setxattr(marked, f"user.sba.{self.hashed_as}", digest)
        except (AttributeError, OSError):
            # The earlier hash stays too, as the earlier output does if this run goes no further.
            with self.beside(marked if self.holds else place).open("ab") as file:
                file.write(digest + b"\n")

    def beside(self, place: Path) -> Path:
        return place.with_name(f".{place.name}.sba-{self.hashed_as}")

    def _fault(self, place: Path) -> str | None:
        if not place.exists():
            return "is a link that leads back to itself. Choose" if place.is_symlink() else None
        if not (place.is_dir() if self.holds else place.is_file()):
            found = "a folder" if place.is_dir() else "a file" if place.is_file() else "a device"
            return f"is {found}, and not {self.called}, so it will not be replaced. Choose"
        if not (place.stat().st_mode & 0o222 and os.access(place, os.W_OK)):  # root may write any
            return "is write-protected, so it will not be replaced. Allow writing, or choose"
        try:
            if place.is_file():
                os.close(os.open(place, os.O_WRONLY))
        except PermissionError:  # on Windows
            return f"cannot be replaced: {HELD_OPEN}. Close it there, or choose"
        is_empty = not any(place.iterdir()) if place.is_dir() else place.stat().st_size == 0
        if not (is_empty or self.is_ours(place)):
            return (
                f"exists and is not {self.called}, so it will not be replaced. "
                "Move it away, or choose"
            )
        if os.path.ismount(place) or is_same_file(place, Path()):
            return (
                "is the current folder or a mount point, which cannot be replaced in one step. "
                "Name a new path inside a folder, as"
            )
        return None


def cache_folder() -> Path:
    """Returns the folder for what is slow to make or fetch, and can be had again."""
    if chosen := os.environ.get("SBA_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sba-infer"


def status_of(source: Path) -> os.stat_result | None:
    """Returns the status of an input, where "-" names standard input, or None if it has none."""
    with suppress(AttributeError, OSError, ValueError):
        return os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
    return None


def is_same_file(path: Path, source: Path) -> bool:
    with suppress(OSError, ValueError):
        if found := status_of(source):
            return os.path.samestat(found, path.stat()) and not path.is_char_device()
    return False


def descriptor_of(path: Path) -> int | None:
    """Returns the open file that a path such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def unwritable_folder(folder: Path) -> Path | None:
    """Returns the folder, or the nearest above it that exists, if nothing can be made there."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    return None if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK) else existing
