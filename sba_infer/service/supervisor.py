"""Several workers on one socket. uvicorn's supervisor starts, checks, replaces and stops them.

It would reload by restarting them, which closes their kept-alive connections. So here each worker
reloads in place when a shared counter rises, and reports how that went.
"""

import fcntl
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from prometheus_client.multiprocess import mark_process_dead
from uvicorn.server import HANDLED_SIGNALS
from uvicorn.supervisors.multiprocess import Multiprocess

from sba_infer.errors import UnavailableError
from sba_infer.service.app import App
from sba_infer.service.connection import configure
from sba_infer.service.reloading import Source, Trigger, log_event, problem_of


class _Report(NamedTuple):
    pid: int
    version: int
    problem: str | None
    serving: bool


class _Worker:
    """The app factory that uvicorn calls in each worker."""

    def __init__(self, source: Source, version: Any, reports: Connection) -> None:
        self._source, self._version, self._reports, self._tried = source, version, reports, -1

    def __call__(self) -> App:
        """A worker that cannot load leaves the requests to the others until the next reload."""
        logging.basicConfig(format="Warning: %(message)s")
        handlers = {number: signal.signal(number, signal.SIG_DFL) for number in HANDLED_SIGNALS}
        while self._wait_for_version():
            try:
                app = self._source.start()
            except Exception as error:
                self._report(problem_of(error), serving=False)
                continue
            for number, handler in handlers.items():
                signal.signal(number, handler)
            self._report(None)
            threading.Thread(target=self._keep_reloading, args=(app,), daemon=True).start()
            return app
        raise SystemExit

    def _keep_reloading(self, app: App) -> None:
        while self._wait_for_version():
            self._report(self._source.reload(app))

    def _wait_for_version(self) -> bool:
        """Waits for the counter to rise. If the supervisor is gone, it stops the worker."""
        supervisor: Any = multiprocessing.parent_process()
        while self._tried == self._version.value:
            supervisor.join(0.1)
            if not supervisor.is_alive():
                os.kill(os.getpid(), signal.SIGTERM)
                return False
        self._tried = self._version.value
        return True

    def _report(self, problem: str | None, serving: bool = True) -> None:
        with suppress(BrokenPipeError):  # the workers share the pipe, where short writes are atomic
            self._reports.send(
                _Report(os.getpid(), self._tried, problem and problem[:900], serving)
            )


class Supervisor(Multiprocess):
    def __init__(self, source: Source, listener: socket.socket, ready: Callable[[], None]) -> None:
        self._source, self._ready = source, ready
        self._version = multiprocessing.RawValue("q")
        self._pipe, reports = multiprocessing.Pipe(duplex=False)
        worker = _Worker(source, self._version, reports)
        super().__init__(configure(worker, source.options, factory=True), [listener])
        self._trigger = Trigger(source)  # it takes SIGHUP over from uvicorn
        self._reports: dict[int | None, _Report] = {}
        self._announced, self._served = -1, self._trigger.stamp

    def run(self) -> None:
        try:
            metrics = tempfile.TemporaryDirectory(prefix="sba-serve-")
        except OSError:
            raise UnavailableError(
                "Several workers need a writable temporary folder, and there is none. Mount one at "
                "/tmp (docker run --tmpfs /tmp), name one in TMPDIR, or use --workers 1."
            ) from None
        with metrics as folder:
            with suppress(OSError):  # systemd deletes old temporary files, unless they are locked
                fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            os.environ.setdefault("OMP_NUM_THREADS", str(self._source.loading.threads))
            os.chdir("/")  # a new worker needs a current folder, and ours may be deleted
            # Workers inherit the mask, so a SIGHUP to the whole process group does not end them.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
            try:
                super().run()
            finally:
                self.terminate_all()
                self.join_all()

    def terminate_all(self) -> None:
        self.sockets[0].close()  # or new connections would queue for nobody
        super().terminate_all()

    def keep_subprocess_alive(self) -> None:
        """uvicorn calls this twice a second."""
        earlier = list(self.processes)
        for process in earlier:
            process.child_conn.close()  # so that the health check of a dying worker ends with it
        super().keep_subprocess_alive()
        for process in (ended := set(earlier) - set(self.processes)):
            event = f"Worker {process.pid} ended with status {process.exitcode}."
            if self._announced < 0:
                raise UnavailableError(f"The server could not start. {event}")
            log_event(f"{event} Starting another.")
            mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # lets a pending one in
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        # A new worker reads the files as they are now, so the others must too.
        if self._trigger.due(bool(ended) and self._source.stamp() != self._served):
            self._version.value += 1
        self._announce()

    def _announce(self) -> None:
        """Logs the outcome of the start or of a reload, once every worker has reported."""
        while self._pipe.poll():
            report = self._pipe.recv()
            self._reports[report.pid] = report
            if not report.serving and self._announced >= 0:
                log_event(f"A worker cannot start, and waits for a reload. {report.problem}")
        version, reports = self._version.value, [self._reports.get(p.pid) for p in self.processes]
        if len(done := [r for r in reports if r and r.version == version]) < len(reports):
            return
        problem = next((report.problem for report in done if report.problem), None)
        if problem and (self._announced < 0 or not any(report.serving for report in done)):
            raise UnavailableError(problem)
        if self._announced < 0:
            self._ready()
        elif self._announced < version:
            self._source.log_reload(problem)
        self._announced = version
        self._served = self._served if problem else self._trigger.stamp
