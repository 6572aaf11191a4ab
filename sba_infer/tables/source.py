"""From a path to bytes that can be read more than once, and from those to lines."""

import codecs
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from sba_infer.errors import InputError
from sba_infer.tables import limits
from sba_infer.tables.encoding import MARK_UNDECODABLE, UNDECODABLE, find_encoding
from sba_infer.tables.messages import printable

DataPath = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 16
_PIPED_BYTES_IN_MEMORY = 1 << 24
_UNREAD_FORMATS = {
    b"\xd0\xcf\x11\xe0\xa1\xb1": "an old Excel file (.xls) or one with a password",
    b"%PDF-": "a PDF document",
    b"SQLite format 3\0": "an SQLite database",
    b"ARROW1\0": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ\0": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
}


class Source(NamedTuple):
    name: str  # as messages show it
    stream: IO[bytes]  # seekable, and unpacked if the file is gzip
    size: int  # as stored
    kind: str  # "xlsx", "parquet" or "text"


@contextmanager
def open_source(path: DataPath) -> Iterator[Source]:
    from_stdin = os.fspath(path) == "-"
    name = "standard input" if from_stdin else printable(os.fspath(path))
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = (
                sys.stdin.buffer if from_stdin else stack.enter_context(Path(path).open("rb"))
            )
            if from_stdin or not stream.seekable():
                # The top of a file is read several times to learn its layout; a pipe cannot be.
                copy = stack.enter_context(tempfile.SpooledTemporaryFile(_PIPED_BYTES_IN_MEMORY))
                shutil.copyfileobj(stream, copy)
                stream = copy
            size = stream.seek(0, os.SEEK_END)
        except FileNotFoundError:
            raise InputError(f"{name} does not exist. Check the path.") from None
        except IsADirectoryError:
            raise InputError(f"{name} is a folder. Name a data file in it.") from None
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}.") from error
        if _start(stream).startswith(b"\x1f\x8b"):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
            _check_gzip(stream, name, size)
        yield Source(name, stream, size, _kind(_start(stream), name))


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(512)
    stream.seek(0)
    return start


def _check_gzip(stream: IO[bytes], name: str, packed: int) -> None:
    """Unpack once and keep nothing, so that a cut or oversized file fails before any row."""
    try:
        while stream.read(_CHUNK_BYTES):
            limits.check_unpacked_size(name, packed, stream.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error


def _kind(start: bytes, name: str) -> str:
    if not start:
        raise InputError(f"{name} is empty.")
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    found = [what for magic, what in _UNREAD_FORMATS.items() if start.startswith(magic)]
    if start[257:263] in (b"ustar\0", b"ustar "):
        found.append("a tar archive")
    if found:
        raise InputError(f"{name} is {found[0]}. Save its rows as CSV, JSON Lines or xlsx.")
    return "text"


class TextFile:
    """A source as text, with every kind of line end as a newline. One pass at a time."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.name = source.name
        self.encoding = find_encoding(source.stream, source.name, encoding)
        self._stream = source.stream

    def chunks(self) -> Iterator[str]:
        self._stream.seek(0)
        characters = codecs.getincrementaldecoder(self.encoding)(MARK_UNDECODABLE)
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        data = self._stream.read(_CHUNK_BYTES)
        yield decoder.decode(data).lstrip("\ufeff")
        blank = 0
        while data:
            data = self._stream.read(_CHUNK_BYTES)
            chunk = decoder.decode(data, final=not data)
            blank = blank + len(chunk) if chunk.isspace() else 0
            if blank > limits.MAX_ROW_CHARS:
                raise InputError(
                    f"{self.name} has more than the limit of {limits.MAX_ROW_CHARS:,} "
                    "blank characters in a row. Remove them."
                )
            yield chunk

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text. str.splitlines would also cut at form feeds and U+2028."""
        number, rest = 1, ""
        for chunk in self.chunks():
            lines = (rest + chunk).split("\n")
            limits.check_row_size(f"{self.name}, line {number}", len(lines[0]))
            rest = lines.pop()
            yield from enumerate(lines, number)
            number += len(lines)
        if rest:
            yield number, rest

    def damage(self, text: str) -> str | None:
        """The problem with a part of the file that did not decode."""
        if UNDECODABLE not in text:
            return None
        return f"some bytes are not {self.encoding.upper()} (--encoding sets another encoding)"
