"""Output that appears whole or not at all: written beside its place, then moved in.

A writer holds a lock on its draft, which the system frees when the writer dies. So the next writer
in that folder can tell what a killed one left from what a live one is writing, and removes it.
"""

import ctypes
import errno
import fcntl
import glob
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sba_infer.errors import InputError, SbaError

_DRAFT = re.compile(r"\..*\.sba-[0-9a-f]{8}\.partial", re.DOTALL)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(SbaError, OSError):
    """An output could not be written, as on a full disk."""

    def __str__(self) -> str:
        return f"{self.filename} could not be written: {self.strerror}. Nothing was replaced."


def check_target(
    path: Path, kind: str, is_ours: Callable[[Path], bool], option: str = "--out"
) -> None:
    """Refuses a place that cannot be written, or that holds anything but an earlier `kind`."""
    if path.exists() and not _is_empty(path) and not is_ours(path):
        raise InputError(
            f"{path} exists and is not {kind}, so it will not be replaced. "
            f"Move it away, or choose another {option}."
        )
    if folder := unwritable_folder(path.resolve().parent):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")


def unwritable_folder(folder: Path) -> Path | None:
    """The folder, or the nearest above it that exists, if nothing can be made there."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return None if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK) else existing


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, and the output is a file.")
    place = path.resolve()  # a link stays a link, to the new output
    with _locked_draft(place, path) as (draft, descriptor):
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        draft.replace(place)
    _flush_names(place.parent)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and the output is a folder.")
    place = path.resolve()
    # The lock is on a file beside the draft, since other hosts on NFS would not see a folder's.
    with _locked_draft(place, path) as (lock, _):
        draft = _folder_of(lock)
        draft.mkdir()
        yield draft
        for entry in (*draft.rglob("*"), draft):
            (_flush_names if entry.is_dir() else _flush)(entry)
        try:
            draft.rename(place)
        except OSError:
            if not place.is_dir():
                raise
            if not _exchange(draft, place):
                _replace_in_two_steps(draft, place)
    _flush_names(place.parent)


def set_aside(path: Path) -> Path | None:
    """The earlier folder, if a writer died between the two steps of replacing it."""
    return next(path.parent.glob(f"{glob.escape(path.name)}.previous-*"), None)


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
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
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
        for draft in (path for path in folder.iterdir() if _DRAFT.fullmatch(path.name)):
            with suppress(OSError), draft.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(draft)


def _is_empty(path: Path) -> bool:
    return not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0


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
