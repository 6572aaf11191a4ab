"""`--log`: a private file with a JSON line for each query of /search."""

import asyncio
import errno
import logging
import multiprocessing
import os
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path

from sba_infer.errors import InputError
from sba_infer.service.responses import Json, to_json

_HELD_BYTES = 16_000_000  # Lines beyond these are dropped, if the disk cannot keep up.
_NONBLOCK = getattr(os, "O_NONBLOCK", 0)  # for a pipe

_log = logging.getLogger(__name__)


class QueryLog:
    """Each worker has a copy of it. A batch of lines is one appending write, so they never mix."""

    def __init__(self, path: Path) -> None:
        self._path, self._lines, self._writing = path, bytearray(), False
        self._warned = multiprocessing.RawValue("b")  # the workers share it
        with self._open():
            if path.is_file():
                with path.open("rb") as file:
                    if not b'{"time":'.startswith(file.read(8)):
                        raise InputError(f"{path} is not a log of queries. Give --log a new file.")
                path.chmod(0o600)

    def add(self, queries: list[str], results: list[Json]) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        for query, result in zip(queries, results, strict=True):
            best = result["hits"][0] if result["hits"] else None
            hit = best and {key: best[key] for key in ("id", "text", "score", "conflict")}
            if len(self._lines) < _HELD_BYTES:
                self._lines += to_json({"time": now, "query": query, "hit": hit}) + b"\n"

    async def write(self) -> None:
        """A request's task calls this after its response. uvicorn waits for it before it stops."""
        while self._lines and not self._writing:
            self._writing = True
            await asyncio.sleep(0.1)  # more lines gather
            lines, self._lines = self._lines, bytearray()
            await asyncio.to_thread(self._append, lines)
            self._writing = False

    def _open(self) -> FileIO:
        return FileIO(self._path, "a", opener=lambda p, flags: os.open(p, flags | _NONBLOCK, 0o600))

    def _append(self, lines: bytearray) -> None:
        try:
            with self._open() as file:  # each time, so that the log may be moved away
                if (written := file.write(lines) or 0) < len(lines):
                    file.truncate(file.tell() - written)  # half a line would spoil the next
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if not self._warned.value:
                self._warned.value = True
                with suppress(OSError):  # standard error may be on the same disk
                    _log.warning(f"Queries are left out of {self._path}: {error.strerror}.")
