"""From a path to its bytes, unpacked, and the kind of file that they are."""

import gzip
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from sba_infer.errors import InputError, SbaError, one_line, printable
from sba_infer.storage import StrPath, is_same_file

CHUNK_BYTES = 1 << 16
# Real text packs about four times, so only a big file that also packs very well is refused.
FREELY_UNPACKED_BYTES, MAX_PACKING_RATIO = 64_000_000, 100

_KINDS = {b"PK\x03\x04": "xlsx", b"PK\x05\x06": "xlsx", b"PAR1\x15": "parquet"}
_UNREAD_FORMATS = {
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an old Excel file (.xls) or one with a password",
    # Many programs export these under the name .xls.
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|meta|table|\?xml)[\s>]": "a web page or XML",
    rb"version https://git-lfs": "a pointer to a file that git lfs pull has not fetched",
    rb"%PDF-|\{\\rtf1": "a PDF or rich text document",
    rb"SQLite format 3\0": "an SQLite database",
    rb"ARROW1\0|\xff\xff\xff\xff..\0\0": "an Arrow file",
    rb"\x93NUMPY|\x80[\x02\x03]c|\x80[\x04\x05]\x95": "a NumPy array or a Python pickle",
    rb"BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": "compressed with bzip2, xz or Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "a 7-Zip, RAR or tar archive",
}


class Source:
    """An open file or pipe. `chunks` gives all its bytes, once."""

    def __init__(self, path: StrPath, stack: ExitStack) -> None:
        from_stdin = os.fspath(path) == "-"
        self.name = "standard input" if from_stdin else printable(os.fspath(path))
        self.suffix = Path(os.fspath(path).lower().removesuffix(".gz")).suffix
        self._stack = stack
        if from_stdin and sys.stdin is None:
            raise InputError("standard input is closed. Name a data file.")
        try:
            stream = sys.stdin.buffer if from_stdin else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
            self.file = stream if not from_stdin and Path(path).is_file() else None
            self._begin(iter(lambda: stream.read(CHUNK_BYTES), b""))
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist. Check the path.") from None
        except IsADirectoryError:
            raise InputError(f"{self.name} is a folder. Name a data file in it.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from error
        if self.file and is_same_file(Path(path), Path("/dev/stdout")):
            raise InputError(f"{self.name} is also standard output. Send that to another file.")
        if self.start.startswith(b"\x1f\x8b"):
            self._begin(self._unpacked(*self.seekable()))
            self.file = None
        self.kind = next((k for magic, k in _KINDS.items() if self.start.startswith(magic)), "text")

    def seekable(self) -> tuple[IO[bytes], int]:
        """All the bytes, and their number. Those of a pipe are copied to a temporary file."""
        if (file := self.file) is None:
            file = self._stack.enter_context(tempfile.SpooledTemporaryFile(1 << 24))  # noqa: SIM115
            for chunk in self.chunks:
                file.write(chunk)
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return file, size

    def check_unpacked_size(self, packed: int, unpacked: int) -> None:
        if unpacked > max(FREELY_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
            raise InputError(
                f"{self.name} unpacks to more than {FREELY_UNPACKED_BYTES // 10**6} MB and more "
                f"than {MAX_PACKING_RATIO} times its size, which is the limit. "
                "If you trust it, save it as an uncompressed text file."
            )

    @contextmanager
    def reporting_damage(self, form: str) -> Iterator[None]:
        """Around another library's parser, which passes on whatever its own parts raise."""
        try:
            yield
        except (SbaError, MemoryError):
            raise
        except Exception as error:
            cause = printable(one_line(error)[:200]) or type(error).__name__
            message = f"{self.name} is a damaged {form} ({cause}). Copy or save it again."
            raise InputError(message) from error

    def _begin(self, chunks: Iterator[bytes]) -> None:
        self.start = next(chunks, b"")
        self.chunks = chain([self.start], chunks)

    def _unpacked(self, packed: IO[bytes], size: int) -> Iterator[bytes]:
        with self.reporting_damage("gzip file"), gzip.open(packed) as file:
            while chunk := file.read(CHUNK_BYTES):
                self.check_unpacked_size(size, file.tell())
                yield chunk


@contextmanager
def open_source(path: StrPath, wanted: str | None) -> Iterator[Source]:
    """Refuses the formats that are not read, and says to save them as `wanted`, unless None."""
    with ExitStack() as stack:
        source = Source(path, stack)
        for magic, what in _UNREAD_FORMATS.items():
            if wanted and re.match(magic, source.start, re.DOTALL):
                raise InputError(f"{source.name} is {what}. Save it as {wanted}.")
        yield source
