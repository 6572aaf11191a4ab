"""Several processes on one socket, which all serve one version of the model and the index.

uvicorn's own supervisor cannot say when its workers are ready or why one did not start, leaves
them running when it is killed, and reloads by restarting them, which drops their connections.
"""

import fcntl
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from sba_infer.errors import SbaError, UnavailableError
from sba_infer.service.app import App
from sba_infer.service.reloading import Source, log_event, log_reload, problem_of

Ready = Callable[[], object]
Run = Callable[[App, socket.socket, Ready], None]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork


class _Stop(BaseException):
    """One of STOP_SIGNALS came."""


class Supervisor:
    """Each worker has a pipe, on which it replies to every message: None, or what went wrong."""

    def __init__(self, run: Run, listener: socket.socket, source: Source) -> None:
        self._run, self._listener, self._source = run, listener, source
        self._workers: dict[Connection, BaseProcess] = {}
        self._stop, ask_to_stop = socket.socketpair()
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: ask_to_stop.close())

    def supervise(self, hangups: socket.socket, ready: Ready) -> None:
        """Replaces a worker that dies. One that cannot start ends them all, with its error."""
        with _temporary_folder() as folder, suppress(_Stop):
            with suppress(OSError):  # systemd deletes old temporary files, unless they are locked
                fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            # The snapshot that is served is in the first, and a reload makes its own in the second.
            self._folders = [Path(folder, "a"), Path(folder, "b")]
            self._snapshot = self._source.snapshot(self._folders[0])
            try:
                self._start(self._source.options.workers)
                ready()
                while True:
                    events = self._wait(hangups, *self._workers)
                    for pipe in self._workers.keys() & events:  # unasked, it can only have ended
                        log_event(f"{self._reply(pipe)} Starting another.")
                        mark_process_dead(self._workers.pop(pipe).pid)  # type: ignore[no-untyped-call]
                        self._start(1)
                    if hangups in events:
                        hangups.recv(4096)
                        log_reload(self._source, self._reload())
            finally:
                self._listener.close()  # or new connections would queue for nobody
                for process in self._workers.values():
                    process.terminate()
                for process in self._workers.values():
                    process.join()

    def _start(self, count: int) -> None:
        for pipe in [self._spawn() for _ in range(count)]:
            if problem := self._reply(pipe):
                raise UnavailableError(f"A worker could not start. {problem}")

    def _spawn(self) -> Connection:
        try:
            Path.cwd()  # multiprocessing needs one, and an old release's folder may be deleted
        except FileNotFoundError:
            os.chdir("/")
        ours, theirs = _SPAWN.Pipe()
        arguments = self._run, self._listener, self._snapshot, theirs
        process = _SPAWN.Process(target=_worker, args=arguments)
        # Both are inherited: a Ctrl-C during its imports gives no traceback, and a SIGHUP to the
        # whole process group reaches the supervisor alone.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        signal.signal(signal.SIGINT, handler)
        theirs.close()
        self._workers[ours] = process
        return ours

    def _reload(self) -> str | None:
        """A two-phase commit: no worker switches until all have loaded. Returns what failed."""
        try:
            snapshot = self._source.snapshot(self._folders[1])
        except Exception as error:
            problem: str | None = problem_of(error)
        else:
            problem = self._tell(snapshot)
            self._tell(problem is None)
            if problem is None:
                self._snapshot = snapshot
                self._folders.reverse()
        shutil.rmtree(self._folders[1], ignore_errors=True)
        return problem

    def _tell(self, message: Source | bool) -> str | None:
        for pipe in self._workers:
            with suppress(ConnectionError):  # its reply will say that it has ended
                pipe.send(message)
        problems = [self._reply(pipe) for pipe in self._workers]
        return next(filter(None, problems), None)

    def _reply(self, pipe: Connection) -> str | None:
        self._wait(pipe)
        try:
            problem: str | None = pipe.recv()
        except (EOFError, ConnectionError):
            (process := self._workers[pipe]).join()
            return f"Worker {process.pid} ended with status {process.exitcode}."
        return problem

    def _wait(self, *channels: Connection | socket.socket) -> list[object]:
        if self._stop in (events := wait([self._stop, *channels])):
            raise _Stop
        return [*events]


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="sba-serve-")
    except OSError:
        raise UnavailableError(
            "Several workers need a writable temporary folder, and there is none. Mount one at "
            "/tmp (docker run --tmpfs /tmp), name one in TMPDIR, or use --workers 1."
        ) from None


def _worker(run: Run, listener: socket.socket, source: Source, pipe: Connection) -> None:
    try:
        app = App(source.load())
    except (SbaError, OSError) as error:
        with suppress(ConnectionError):
            pipe.send(problem_of(error))
    else:
        run(app, listener, threading.Thread(target=_follow, args=(app, pipe), daemon=True).start)


def _follow(app: App, pipe: Connection) -> None:
    """A worker's side of the pipe. When the supervisor is gone, the worker stops too."""
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(None)  # ready, or done with the last reload
            source, loaded, problem = pipe.recv(), None, None
            try:
                loaded = source.load()
            except Exception as error:
                problem = problem_of(error)
            pipe.send(problem)
            if pipe.recv() and loaded:
                app.deployment = loaded
            del loaded
    os.kill(os.getpid(), signal.SIGTERM)
