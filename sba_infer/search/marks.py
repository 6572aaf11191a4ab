"""Knowing a file again as one that de-duplication wrote.

Such a file looks just like the user's own data, so its hash is noted outside it: in an extended
attribute, or where there are none, in a hidden file beside it. An edit undoes the mark.
"""

import os
from contextlib import suppress
from pathlib import Path

from sba_infer.bundle import file_hash

_ATTRIBUTE = "user.sba.dedup"


def mark(path: Path, descriptor: int, digest: str) -> None:
    """Marks the open draft that is about to become `path`."""
    try:
        os.setxattr(descriptor, _ATTRIBUTE, digest.encode())
    except (AttributeError, OSError):
        # Appended, since the earlier output stays if this run goes no further.
        with _beside(path).open("a") as file:
            file.write(digest + "\n")


def is_marked(path: Path) -> bool:
    if not path.is_file():
        return False
    noted = b""
    with suppress(AttributeError, OSError):
        noted += os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        noted += _beside(path).read_bytes()
    return bool(noted) and file_hash(path).encode() in noted


def _beside(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.sba-dedup")
