"""Writes that are whole or absent: a draft is made beside its place, flushed, and moved in."""

import ctypes
import errno
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sba_infer.errors import SbaError
from sba_infer.storage.outputs import Output, descriptor_of, status_of
from sba_infer.system import FLUSHABLE, HELD_OPEN, WINDOWS, is_held_open

_ABANDONED_SECONDS = 24 * 3600  # after which an untouched draft is taken for a killed writer's
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(SbaError, OSError):
    """An output could not be written, as on a full disk."""

    def __str__(self) -> str:
        return f"{self.filename} could not be written: {self.strerror}. Nothing was replaced."


@contextmanager
def new_file(
    path: Path, kind: Output | None = None, inputs: Sequence[Path] = ()
) -> Iterator[BinaryIO]:
    """Gives a file that appears at `path` when the block ends.

    With no `kind`, the path is our own, and is replaced whatever it holds. Whoever may not read
    one of the `inputs` may not read the output.
    """
    if (stream := descriptor_of(path)) is None:
        with _draft(path, kind, inputs) as draft, draft.open("x+b") as file:
            _limit_access(draft, path, inputs)
            yield file
        return
    if kind:
        kind.check(path, inputs)
    # An open stream is written to where it stands, and never replaced.
    with tempfile.TemporaryFile() as spool, open(stream, "wb", closefd=False) as out:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, out)


@contextmanager
def new_folder(
    path: Path, kind: Output | None = None, inputs: Sequence[Path] = ()
) -> Iterator[Path]:
    """Gives a folder that appears at `path` when the block ends, as `new_file` does."""
    with _draft(path, kind, inputs) as draft:
        draft.mkdir()
        _limit_access(draft, path, inputs)
        yield draft


@contextmanager
def _draft(path: Path, kind: Output | None, inputs: Sequence[Path]) -> Iterator[Path]:
    """Gives a free name beside `path`, and moves in what the block has made there."""
    if kind:
        kind.check(path, inputs)
    place = Path(os.path.realpath(path))  # a link stays a link, to the new output
    # The name is cut so that the longest one that a folder allows still has a draft.
    draft = place.with_name(f".{place.name[:50]}.sba-{secrets.token_hex(4)}.partial")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        for other in place.parent.glob(".*.sba-????????.*partial"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    _remove(other)
        yield draft
        if kind:
            kind.check(path)  # again, since the work may have been long
            kind.mark(draft, place)
        for entry in (*draft.rglob("*"), draft):
            _flush(entry)
            _limit_access(entry, place / entry.relative_to(draft), inputs)
        _move_in(draft, place)
    except OSError as error:
        ours = error.errno in _NO_ROOM or ".partial" in str(error.filename) or not draft.exists()
        if not ours or isinstance(error, WriteError):
            raise
        cause = HELD_OPEN if is_held_open(error) else error.strerror
        raise WriteError(error.errno, cause, str(path)) from error
    finally:
        _remove(draft)
    _flush(place.parent)


def _limit_access(new: Path, earlier: Path, inputs: Sequence[Path]) -> None:
    """Gives `new` the mode and group of what it replaces, less what a private input withholds."""
    with suppress(AttributeError, OSError):  # there may be no earlier one, or no such group of ours
        shutil.copymode(earlier, new)
        os.chown(new, -1, earlier.stat().st_gid)
    own = new.stat()
    mode = stat.S_IMODE(own.st_mode)
    for source in filter(None, map(status_of, inputs)):
        is_stored = stat.S_ISREG(source.st_mode) or stat.S_ISDIR(source.st_mode)
        if is_stored and not source.st_mode & stat.S_IROTH:
            is_shared = source.st_mode & stat.S_IRGRP and source.st_gid == own.st_gid
            mode &= ~0o007 if is_shared else ~0o077
    with suppress(OSError):  # some file systems have no modes
        new.chmod(mode)


def _flush(path: Path) -> None:
    # Neither Windows nor some network file systems can flush a folder.
    try:
        descriptor = os.open(path, FLUSHABLE)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        if not path.is_dir():
            raise


def _move_in(draft: Path, place: Path) -> None:
    try:
        draft.replace(place)
    except OSError:
        if not (draft.is_dir() and place.is_dir()):
            raise
        if _exchange(draft, place):
            return
        # A crash between these two steps leaves the old folder whole, under a name that says so.
        previous = place.with_name(f"{place.name}.previous-{secrets.token_hex(4)}")
        try:
            place.rename(previous)
            draft.rename(place)
        finally:
            if previous.exists():
                # It is removed under the draft's name, so that no half of it passes for the whole.
                previous.rename(draft if place.exists() else place)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step, where the system and the file system can."""
    libc = None if WINDOWS else ctypes.CDLL(None)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if rename := getattr(libc, "renameat2", None):
        return not rename(here, bytes(first), here, bytes(second), swap)
    if rename := getattr(libc, "renamex_np", None):
        return not rename(bytes(first), bytes(second), swap)
    return False


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()
