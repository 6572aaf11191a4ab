"""Several processes on one socket.

uvicorn's own supervisor cannot say when its workers are ready or why one did not start, and leaves
them running when it is killed.
"""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from sba_infer.errors import SbaError, UnavailableError

Ready = Callable[[], object]
Work = Callable[[socket.socket, Ready], None]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_log = logging.getLogger(__name__)
_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork


def supervise(work: Work, listener: socket.socket, count: int, ready: Ready) -> None:
    """Replaces a worker that dies. One that cannot start ends them all, with its error."""
    stop, ask_to_stop = socket.socketpair()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: ask_to_stop.close())
    workers: dict[Connection, BaseProcess] = {}
    serving: set[object] = set()
    announced = False
    with stop, _temporary_folder() as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        try:
            while True:
                workers.update(_start(work, listener) for _ in range(count - len(workers)))
                if stop in (events := wait([stop, *workers])):
                    return
                pipe = next(pipe for pipe in workers if pipe in events)
                try:
                    error = pipe.recv()
                except (EOFError, ConnectionError):
                    (process := workers.pop(pipe)).join()
                    ended = f"Worker {process.pid} ended with status {process.exitcode}"
                    if pipe not in serving:
                        raise UnavailableError(f"{ended} before it was ready.") from None
                    _log.warning(f"{ended}. Starting another.")
                    mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
                    serving.remove(pipe)
                    continue
                if error is not None:
                    raise error
                serving.add(pipe)
                if len(serving) == count and not announced:
                    announced = True
                    ready()
        finally:
            listener.close()  # or new connections would queue for nobody
            for process in workers.values():
                process.terminate()
            for process in workers.values():
                process.join()


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="sba-serve-")
    except OSError:
        raise UnavailableError(
            "Several workers need a writable temporary folder, and there is none. Mount one at "
            "/tmp (docker run --tmpfs /tmp), name one in TMPDIR, or use --workers 1."
        ) from None


def _start(work: Work, listener: socket.socket) -> tuple[Connection, BaseProcess]:
    ours, theirs = _SPAWN.Pipe()
    process = _SPAWN.Process(target=_worker, args=(work, listener, theirs))
    # Inherited, so that a Ctrl-C during its imports gives no traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    process.start()
    signal.signal(signal.SIGINT, handler)
    theirs.close()
    return ours, process


def _worker(work: Work, listener: socket.socket, pipe: Connection) -> None:
    def follow_supervisor() -> None:
        wait([pipe])  # it sends nothing, so this is its end
        os.kill(os.getpid(), signal.SIGTERM)

    def report(error: Exception | None = None) -> None:
        with suppress(BrokenPipeError):
            pipe.send(error)

    threading.Thread(target=follow_supervisor, daemon=True).start()
    try:
        work(listener, report)
    except (SbaError, OSError) as error:
        report(error)
