"""Loading a model and its index, at the start and again on SIGHUP."""

import atexit
import ctypes
import logging
import os
import shutil
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sba_infer.bundle import ENGINES
from sba_infer.errors import SbaError, UnavailableError
from sba_infer.model import load
from sba_infer.service import ServiceOptions
from sba_infer.service.app import App
from sba_infer.service.routes import Deployment

_log = logging.getLogger(__name__)

# Reloads run on a daemon thread, which must not be in native code when the interpreter ends.
_LOADING = threading.Lock()
atexit.register(_LOADING.acquire)


@dataclass(frozen=True)
class Source:
    """All that a process needs to load a deployment."""

    path: Path
    backend: str
    precision: str
    threads: int
    device: int
    engine_dir: Path | None
    options: ServiceOptions

    def load(self) -> Deployment:
        """Its memory is freed when the last request that uses it has been answered."""
        with _LOADING:
            how = self.backend, self.precision, self.threads, self.device, self.engine_dir
            deployment = Deployment(load(self.path, *how), self.options)
            with suppress(AttributeError):  # glibc keeps what earlier versions have freed
                ctypes.CDLL(None).malloc_trim(0)
            return deployment

    def snapshot(self, folder: Path) -> Self:
        """Copies the files into `folder`, where no later change reaches them."""
        # Loaded where they are, so that an error names the operator's paths and not the copy's.
        checked = self.load()
        bundle, index, engines = checked.pipeline.bundle.path, self.options.index, None
        if self.backend == "tensorrt":
            engines = _copy(self.engine_dir or bundle / ENGINES, folder / ENGINES)
        return replace(
            self,
            path=_copy(bundle, folder / "model" / bundle.absolute().name),
            engine_dir=engines,
            options=replace(self.options, index=index and _copy(index, folder / "index")),
        )


def _copy(folder: Path, to: Path) -> Path:
    try:
        to.mkdir(parents=True, exist_ok=True)
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(file, to / file.name)
    except OSError as error:
        raise UnavailableError(
            f"{folder} could not be copied to {to} for the workers: {error.strerror}. "
            "If room is short, name a larger temporary folder in TMPDIR."
        ) from error
    return to


def catch_hangups() -> socket.socket:
    """A socket that gets a byte for each SIGHUP. Those that one read takes make one reload."""
    hangups, writer = socket.socketpair()
    writer.setblocking(False)

    def note(*_: object) -> None:
        with suppress(OSError):  # a reload is due already, or the server is stopping
            writer.send(b"\0")

    signal.signal(signal.SIGHUP, note)
    return hangups


def reload_on_hangups(app: App, source: Source, hangups: socket.socket) -> None:
    """A lone worker's reloads. It answers from the old deployment while the new one loads."""
    while hangups.recv(4096):
        try:
            app.deployment = source.load()
        except Exception as error:
            log_reload(source, problem_of(error))
        else:
            log_reload(source, None)


def problem_of(error: Exception) -> str:
    return str(error) if isinstance(error, SbaError | OSError) else repr(error)


def log_reload(source: Source, problem: str | None) -> None:
    if problem:
        log_event(f"The reload failed, and the earlier version is still served. {problem}")
    else:
        index = f" and {source.options.index.name}" if source.options.index else ""
        log_event(f"Reloaded {source.path.name}{index}", logging.INFO)


def log_event(message: str, level: int = logging.WARNING) -> None:
    """The server outlives its terminal, or whatever read its log."""
    try:
        _log.log(level, message)
    except OSError:  # the line stays in the buffer, and starting a worker flushes that
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), 2)
