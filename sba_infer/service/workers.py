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

Work = Callable[[socket.socket, Callable[[], object]], None]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_log = logging.getLogger(__name__)
_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork


def supervise(
    work: Work, listener: socket.socket, count: int, threads: int, ready: Callable[[], object]
) -> None:
    """Replaces a worker that dies. One that cannot start ends them all, with its error."""
    stop, ask_to_stop = socket.socketpair()
    workers: dict[Connection, BaseProcess] = {}
    serving: set[Connection] = set()
    announced = False

    def start() -> None:
        ours, theirs = _SPAWN.Pipe()
        process = _SPAWN.Process(target=_worker, args=(work, listener, theirs))
        # Inherited, so that a Ctrl-C during its imports gives no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        process.start()
        signal.signal(signal.SIGINT, handler)
        theirs.close()
        workers[ours] = process

    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: ask_to_stop.close())
    with stop, tempfile.TemporaryDirectory(prefix="sba-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # for the BLAS under /search
        try:
            for _ in range(count):
                start()
            while stop not in (events := wait([stop, *workers])):
                for pipe in [pipe for pipe in workers if pipe in events]:
                    if _is_ready(pipe, workers[pipe], pipe in serving):
                        serving.add(pipe)
                        continue
                    serving.remove(pipe)
                    pipe.close()
                    mark_process_dead(workers.pop(pipe).pid)  # type: ignore[no-untyped-call]
                    start()
                if len(serving) == count and not announced:
                    announced = True
                    ready()
        finally:
            listener.close()  # or new connections would queue for nobody
            for process in workers.values():
                process.terminate()
            for process in workers.values():
                process.join()


def _is_ready(pipe: Connection, process: BaseProcess, was_serving: bool) -> bool:
    """Reads a worker's news: it is ready, or it has ended and is to be replaced."""
    try:
        error = pipe.recv()
    except (EOFError, ConnectionError):
        process.join()
        ended = f"Worker {process.pid} ended with status {process.exitcode}"
        if not was_serving:
            raise UnavailableError(f"{ended} before it was ready.") from None
        _log.warning(f"{ended}. Starting another.")
        return False
    if error is not None:
        raise error
    return True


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
