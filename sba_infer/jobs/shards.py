"""From the files and folders that --data names to blocks of rows."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from sba_infer.data import ReadOptions, read_pairs, read_texts
from sba_infer.data.table import NoRowsError
from sba_infer.errors import InputError
from sba_infer.storage import is_same_file
from sba_infer.texts import BLOCK

Row = tuple[str, ...]  # a text, or the two of a pair
Block = list[Row]

log = logging.getLogger(__name__)

_BLOCK_CHARS = 1_000_000  # BLOCK long texts would take gigabytes


def list_shards(data: Sequence[Path], out: Path | None) -> list[Path]:
    """The files to read, in order. Refuses an `out` that is, or would become, one of them."""
    shards = []
    for path in data:
        if str(path) == "-":
            if path in shards:
                raise InputError("Standard input can be read only once. Give one - to --data.")
            shards.append(path)
        elif not path.exists():
            fault = "is a link that leads nowhere" if path.is_symlink() else "does not exist"
            raise InputError(f"{path} {fault}. Check the path.")
        elif not path.is_dir():
            shards.append(path)
        elif out and Path(os.path.realpath(out)).is_relative_to(path.resolve()):
            raise InputError(
                f"{out} is inside {path}, where it would be read as data. Choose another --out."
            )
        elif found := list(_files_in(path)):
            shards += found
        else:
            raise InputError(f"{path} is a folder with no data files.")
    if out and any(is_same_file(out, shard) for shard in shards):
        raise InputError(f"{out} is the input, which is never overwritten. Choose another --out.")
    return shards


def texts_of(shards: Sequence[Path], options: ReadOptions) -> Iterator[Row]:
    return _rows(shards, lambda path: zip(read_texts(path, options), strict=True))


def pairs_of(shards: Sequence[Path], options: ReadOptions) -> Iterator[Row]:
    return _rows(shards, lambda path: (p[:2] for p in read_pairs(path, options, labels="ignored")))


def in_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    block: Block = []
    size = 0
    for row in rows:
        block.append(row)
        size += sum(map(len, row))
        if len(block) == BLOCK or size >= _BLOCK_CHARS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith((".", "_")):  # Spark's _SUCCESS, checksums, and unfinished files
            continue
        if any(is_same_file(path, above) for above in path.parents):
            raise InputError(f"{path} is a link to a folder that holds it. Remove the link.")
        if path.is_dir():
            yield from _files_in(path)
        elif not is_same_file(path, Path("/dev/stdout")):  # the shell has just made it, for us
            yield path


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


def _rows(shards: Sequence[Path], read: Callable[[Path], Iterable[Row]]) -> Iterator[Row]:
    empty = 0
    for path in shards:
        try:
            yield from read(path)
        except NoRowsError as error:
            # A job that writes shards often leaves some without rows.
            if len(shards) == 1:
                raise
            log.warning("%s It is skipped.", error)
            empty += 1
    if empty == len(shards):
        raise InputError(f"None of the {empty} data files has a row.")
