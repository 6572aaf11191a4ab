"""A pipe that can be read more than once, as the top of a file is to learn its layout."""

import io
import os
from typing import IO, Any

_CHUNK_BYTES = 1 << 16


class Rewindable(io.RawIOBase):
    """Takes from the pipe only what is asked for, so that an endless one meets the limits."""

    def __init__(self, pipe: IO[bytes], copy: IO[bytes]) -> None:
        self._pipe, self._copy = pipe, copy
        self._position = self._taken = 0
        self._ended = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self._take(float("inf"))
        self._position = offset + (0, self._position, self._taken)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._take(self._position + len(buffer))
        self._copy.seek(self._position)
        data = self._copy.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _take(self, end: float) -> None:
        self._copy.seek(self._taken)
        while self._taken < end and not self._ended:
            data = self._pipe.read(_CHUNK_BYTES)
            self._taken += self._copy.write(data)
            self._ended = not data
