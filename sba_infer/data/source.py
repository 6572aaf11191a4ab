"""From a path to bytes that can be read more than once, and from those to lines."""

import codecs
import gzip
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from sba_infer.data import limits
from sba_infer.data.encoding import MARK_UNDECODABLE, UNDECODABLE, find_encoding, is_chinese_utf8
from sba_infer.data.messages import printable
from sba_infer.data.pipe import Rewindable
from sba_infer.errors import InputError, SbaError, one_line

DataPath = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 16
_PIPED_BYTES_IN_MEMORY = 1 << 24
_ROWS = "CSV, JSON Lines or xlsx"
_UNREAD_FORMATS = {
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an old Excel file (.xls) or one with a password",
    # Many programs export these under the name .xls.
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|meta|table|\?xml)[\s>]": "a web page or XML",
    rb"\{\\rtf1": "a rich text document",
    rb"%PDF-": "a PDF document",
    rb"SQLite format 3\0": "an SQLite database",
    rb"ARROW1\0|\xff\xff\xff\xff..\0\0": "an Arrow file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02\x03]c|\x80[\x04\x05]\x95": "a Python pickle",
    rb"BZh[1-9]1AY": "compressed with bzip2",
    rb"\xfd7zXZ\0": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar(\0|  \0)": "a tar archive",
}


class Source(NamedTuple):
    name: str  # as messages show it
    stream: IO[bytes]  # seekable, and unpacked if the file is gzip
    stored: IO[bytes]
    kind: str  # "xlsx", "parquet" or "text"

    def size(self) -> int:
        """As stored. A pipe has to be read to its end for this."""
        position = self.stored.tell()
        size = self.stored.seek(0, os.SEEK_END)
        self.stored.seek(position)
        return size


@contextmanager
def open_source(path: DataPath, wanted: str = _ROWS) -> Iterator[Source]:
    """`wanted` says how to save a file that is in a format that is not read."""
    from_stdin = os.fspath(path) == "-"
    name = "standard input" if from_stdin else printable(os.fspath(path))
    if from_stdin and sys.stdin is None:
        raise InputError("standard input is closed. Name a data file.")
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = (
                sys.stdin.buffer if from_stdin else stack.enter_context(Path(path).open("rb"))
            )
            if from_stdin or not stream.seekable():
                copy = stack.enter_context(tempfile.SpooledTemporaryFile(_PIPED_BYTES_IN_MEMORY))
                stream = io.BufferedReader(Rewindable(stream, copy))
            packed = _start(stream).startswith(b"\x1f\x8b")
        except FileNotFoundError:
            raise InputError(f"{name} does not exist. Check the path.") from None
        except IsADirectoryError:
            raise InputError(f"{name} is a folder. Name a data file in it.") from None
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}.") from error
        source = Source(name, stream, stream, "")
        if packed:
            unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
            source = source._replace(stream=cast(IO[bytes], unpacked))
            _check_gzip(source)
        yield source._replace(kind=_kind(_start(source.stream), name, wanted))


@contextmanager
def reporting_damage(name: str, form: str) -> Iterator[None]:
    """Around another library's parser, which passes on whatever its own parts raise."""
    try:
        yield
    except (SbaError, MemoryError):
        raise
    except Exception as error:
        cause = printable(one_line(error)[:200]) or type(error).__name__
        raise InputError(f"{name} is a damaged {form} ({cause}). Copy or save it again.") from error


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(512)
    stream.seek(0)
    return start


def _check_gzip(source: Source) -> None:
    """Unpack once and keep nothing, so that a cut or oversized file fails before any row."""
    packed = source.size()
    with reporting_damage(source.name, "gzip file"):
        while source.stream.read(_CHUNK_BYTES):
            limits.check_unpacked_size(source.name, packed, source.stream.tell())


def _kind(start: bytes, name: str, wanted: str) -> str:
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "xlsx"
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} only points to a file in Git LFS. Fetch that with git lfs pull.")
    for magic, what in _UNREAD_FORMATS.items():
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{name} is {what}. Save it as {wanted}.")
    return "text"


class TextFile:
    """A source as text, with every kind of line end as a newline. One pass at a time."""

    def __init__(self, source: Source, encoding: str | None, has_option: bool = True) -> None:
        """`has_option`: whether --encoding applies to this file, so that errors may offer it."""
        self.name = source.name
        self.encoding = find_encoding(source.stream, source.name, encoding, has_option)
        self._hint = " (--encoding sets another encoding)" * has_option
        self._stream = source.stream

    def chunks(self) -> Iterator[str]:
        self._stream.seek(0)
        characters = codecs.getincrementaldecoder(self.encoding)(MARK_UNDECODABLE)
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        data = self._stream.read(_CHUNK_BYTES)
        yield decoder.decode(data).lstrip("\ufeff")
        blank = ""  # held back, so that the limit is met before each empty line has been parsed
        while data:
            data = self._stream.read(_CHUNK_BYTES)
            chunk = decoder.decode(data, final=not data)
            if not chunk.isspace():
                yield from filter(None, (blank, chunk))
                blank = ""
            elif len(blank := blank + chunk) > limits.MAX_ROW_CHARS:
                raise InputError(
                    f"{self.name} has more than the limit of {limits.MAX_ROW_CHARS:,} "
                    "blank characters in a row. Remove them."
                )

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
        if UNDECODABLE in text:
            return f"some bytes are not {self.encoding.upper()}{self._hint}"
        if not self.encoding.startswith("utf") and is_chinese_utf8(text, self.encoding):
            return f"this row is in UTF-8, not {self.encoding.upper()}"
        return None
