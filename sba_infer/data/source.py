"""From a path to its bytes, unpacked, and the kind of file that they are."""

import gzip
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from sba_infer.errors import InputError, SbaError, one_line, printable
from sba_infer.storage import StrPath, is_same_file

START_BYTES, _CHUNK_BYTES = 1 << 20, 1 << 16
# Real text packs about four times, so only a big file that also packs very well is refused.
_FREELY_UNPACKED_BYTES, _MAX_PACKING_RATIO = 64_000_000, 100
# Time goes by rows and cells, not bytes, so a small packed file has a limit on those too.
_SMALL_BYTES, _SMALL_ROWS, _SMALL_CELLS = 1_000_000, 200_000, 1_000_000

_KINDS = {b"PK\x03\x04": "xlsx", b"PK\x05\x06": "xlsx", b"PAR1\x15": "parquet"}
_UNREAD_FORMATS = {
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an old Excel file (.xls) or one with a password",
    # Many programs export these under the name .xls.
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|meta|table|\?xml)[\s>]": "a web page or XML",
    rb"(\xef\xbb\xbf)?\s*```\w* *[\r\n]": "a Markdown code block, between lines of ```",
    rb"version https://git-lfs": "a pointer to a file that git lfs pull has not fetched",
    rb"%PDF-|\{\\rtf1": "a PDF or rich text document",
    rb"\x93NUMPY|\x80[\x02\x03]c|\x80[\x04\x05]\x95": "a NumPy array or a Python pickle",
    rb"BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": "compressed with bzip2, xz or Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "a 7-Zip, RAR or tar archive",
}


class Source:
    """An open file or pipe. `chunks` gives all its bytes once, and `start` is the first chunk."""

    def __init__(self, path: StrPath, stack: ExitStack) -> None:
        from_stdin = os.fspath(path) == "-"
        self.name = "standard input" if from_stdin else printable(os.fspath(path))
        self.suffix = Path(os.fspath(path).lower().removesuffix(".gz")).suffix
        if from_stdin and sys.stdin is None:
            raise InputError("standard input is closed. Name a data file.")
        if not from_stdin and Path(path).is_dir():
            raise InputError(f"{self.name} is a folder. Name a data file in it.")
        try:
            stream = sys.stdin.buffer if from_stdin else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
            self.file = stream if not from_stdin and Path(path).is_file() else None
            self._begin(_chunks(stream))
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist. Check the path.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from error
        if self.file and is_same_file(Path(path), Path("/dev/stdout")):
            raise InputError(f"{self.name} is also standard output. Send that to another file.")
        self.size = os.fstat(self.file.fileno()).st_size if self.file else 0  # 0 if not known
        if self.start.startswith(b"\x1f\x8b"):
            self._begin(self._unpacked(self.seekable()))
            self.file = None
        self.kind = next((k for magic, k in _KINDS.items() if self.start.startswith(magic)), "text")

    def seekable(self) -> IO[bytes]:
        """All the bytes as a file. Those of a pipe are held in memory."""
        file = self.file or io.BytesIO(b"".join(self.chunks))
        self.size = self.size or file.seek(0, os.SEEK_END)
        file.seek(0)
        return file

    @property
    def max_bytes(self) -> int:
        return max(_FREELY_UNPACKED_BYTES, _MAX_PACKING_RATIO * self.size)

    def check_unpacked(self, size: int = 0, rows: int = 0, cells: int = 0) -> None:
        """Refuses a file that holds far more than its own size suggests."""
        if size > self.max_bytes:
            limit = f"{self.max_bytes // 10**6} MB"
        elif self.size < _SMALL_BYTES and (rows > _SMALL_ROWS or cells > _SMALL_CELLS):
            limit = f"{_SMALL_ROWS:,} rows" if rows > _SMALL_ROWS else f"{_SMALL_CELLS:,} cells"
        else:
            return
        raise InputError(
            f"{self.name} unpacks to more than {limit}, which is the limit for a file of its "
            "size. If you trust it, save it as an uncompressed text file."
        )

    @contextmanager
    def reporting_damage(self, form: str) -> Iterator[None]:
        """Turns whatever another library's parser raises into one message."""
        try:
            yield
        except (SbaError, MemoryError):
            raise
        except Exception as error:
            cause = printable(one_line(error)[:200]) or type(error).__name__
            message = f"{self.name} is a damaged {form} ({cause}). Copy or save it again."
            raise InputError(message) from error

    def _begin(self, chunks: Iterator[bytes]) -> None:
        self.start = next(chunks)
        self.chunks = chain([self.start], chunks)

    def _unpacked(self, packed: IO[bytes]) -> Iterator[bytes]:
        rows = cells = 0
        with self.reporting_damage("gzip file"), gzip.open(packed) as file:
            for chunk in _chunks(file):
                if self.size < _SMALL_BYTES:
                    rows += max(map(chunk.count, b"\n\r"))
                    cells += len(chunk) - len(chunk.translate(None, b"\t,;|[{"))
                self.check_unpacked(file.tell(), rows, cells)
                yield chunk


def _chunks(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return chain([stream.read(START_BYTES)], iter(lambda: stream.read(_CHUNK_BYTES), b""))


@contextmanager
def open_source(path: StrPath, wanted: str | None) -> Iterator[Source]:
    """Refuses the formats that are not read, and says to save them as `wanted`, unless None."""
    with ExitStack() as stack:
        source = Source(path, stack)
        for magic, what in _UNREAD_FORMATS.items():
            if wanted and re.match(magic, source.start, re.DOTALL):
                raise InputError(f"{source.name} is {what}. Save it as {wanted}.")
        yield source
