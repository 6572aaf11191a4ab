"""Output that appears whole or not at all: written beside its place, then moved in."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sba_infer.errors import InputError


def check_target(
    path: Path, kind: str, is_ours: Callable[[Path], bool], option: str = "--out"
) -> None:
    """Refuses a place that cannot be written, or that holds anything but an earlier `kind`."""
    if path.exists() and not _is_empty(path) and not is_ours(path):
        raise InputError(
            f"{path} exists and is not {kind}, so it will not be replaced. "
            f"Move it away, or choose another {option}."
        )
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, and the output is a file.")
    path, draft = _beside(path)
    try:
        with draft.open("xb") as file:
            yield file
        _flush(draft)
        draft.replace(path)
        _flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and the output is a folder.")
    path, draft = _beside(path)
    try:
        draft.mkdir()
        yield draft
        for entry in (*draft.rglob("*"), draft):
            _flush(entry)
        if not path.exists():
            draft.rename(path)
        elif not _exchange(draft, path):
            _replace_in_two_steps(draft, path)
        _flush(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_empty(path: Path) -> bool:
    return not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0


def _beside(path: Path) -> tuple[Path, Path]:
    path = path.resolve()  # a link stays a link, to the new output
    path.parent.mkdir(parents=True, exist_ok=True)
    return path, path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
        if not path.exists():
            previous.rename(path)
    shutil.rmtree(previous, ignore_errors=True)
