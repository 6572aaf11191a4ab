"""Loading a model and its index: at the start, and again on SIGHUP or when their files change."""

import ctypes
import gc
import logging
import os
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sba_infer.backends import LoadOptions
from sba_infer.bundle import find_model
from sba_infer.errors import SbaError, TruncationWarning
from sba_infer.model import open_model
from sba_infer.service import ServiceOptions
from sba_infer.service.app import App
from sba_infer.service.query_log import QueryLog
from sba_infer.service.routes import Deployment
from sba_infer.system import on_hangup

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """All that a process needs to load a deployment."""

    path: Path
    loading: LoadOptions
    options: ServiceOptions
    queries: QueryLog | None

    def start(self) -> App:
        warnings.simplefilter("ignore", TruncationWarning)  # each response says so
        app = App(Deployment(open_model(self.path, self.loading), self.options), self.queries)
        gc.freeze()  # a large index has millions of objects, which no collection need walk
        return app

    def reload(self, app: App) -> str | None:
        """Gives the app a new deployment, or returns what went wrong. No connection is closed."""
        try:
            app.deployment = Deployment(open_model(self.path, self.loading), self.options)
        except Exception as error:
            return problem_of(error)
        if sys.platform == "linux":
            with suppress(AttributeError):  # glibc keeps what earlier versions have freed
                ctypes.CDLL(None).malloc_trim(0)
        return None

    def stamp(self) -> set[object]:
        """A value that changes when any file of the model or the index does."""
        folders = filter(None, (find_model(self.path), self.options.index))
        with suppress(OSError):
            found = [file for folder in folders for file in folder.iterdir()]
            stats = [file.stat() for file in found if file != self.options.log]
            return {(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats}
        return set()

    def log_reload(self, problem: str | None) -> None:
        if problem:
            log_event(f"The reload failed, and the earlier version is still served. {problem}")
        else:
            index = f" and {self.options.index.name}" if self.options.index else ""
            log_event(f"Reloaded {self.path.name}{index}", logging.INFO)


class Trigger:
    """What asks for a reload: SIGHUP or, with --watch, a change of the files that has ended."""

    def __init__(self, source: Source) -> None:
        self._source, self._hung_up = source, False
        self.stamp = self._last_seen = source.stamp()  # `stamp` is that of the latest load
        on_hangup(lambda *_: setattr(self, "_hung_up", True))

    def due(self, asked: bool = False) -> bool:
        """Whether to reload now. It is called a few times a second."""
        if self._source.options.watch:
            earlier, self._last_seen = self._last_seen, self._source.stamp()
            asked |= earlier == self._last_seen != self.stamp
        if asked := asked or self._hung_up:
            self._hung_up, self.stamp = False, self._source.stamp()
        return asked


def problem_of(error: Exception) -> str:
    return str(error) if isinstance(error, SbaError | OSError) else repr(error)


def log_event(message: str, level: int = logging.WARNING) -> None:
    """Logs a line, even if the server has outlived its terminal or whatever read its log."""
    try:
        _log.log(level, message)
    except OSError:  # the line stays in the buffer, and starting a worker flushes that
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), 2)
