"""Running bulk jobs as Ray tasks, on a running cluster or on a private one.

Ray places the tasks, and runs them again if a worker or a node is lost.
"""

import functools
import json
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from importlib.util import find_spec
from itertools import chain, islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np

from sba_infer import backends
from sba_infer.bundle import CONFIG, ENGINES, GRAPHS, Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import (
    InputError,
    SbaError,
    TruncationWarning,
    UnavailableError,
    counted,
    one_line,
    require,
)
from sba_infer.jobs.bulk import Runner, in_order
from sba_infer.model import Model, load

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

LOCAL = "local"

_BLOCKS_AHEAD = 32  # one reader cannot keep more workers busy
_STORE_BYTES = 256 << 20  # the bundle and the blocks on their way; Ray's default is 30% of memory
_PATIENCE_SECONDS = 10
# Ray's head speaks gRPC, so it answers this with a frame whose fourth byte is that type.
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS = b"\x04"
# Ray reads most of its settings when it is imported.
_ALWAYS = {
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # or SIGTERM would print a C++ stack
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a thread that outlives the run would start a new cluster
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the current folder
}
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, workers all but stop on a busy machine
    "RAY_AUTH_MODE": "token",  # the machine's other users can reach loopback too
    # On any system, this keeps Ray on loopback. Without it, Ray swaps 127.0.0.1 for the address
    # from which the machine would reach 8.8.8.8, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class PackedBundle:
    """A bundle's files and how to load them, for workers that share no disk with the command."""

    def __init__(
        self, bundle: Bundle, backend: str, precision: str, threads: int, engine_dir: Path | None
    ) -> None:
        self.name, self.threads = str(bundle.name), threads
        self.backend, self.precision = backends.choose(bundle, backend, precision)
        unused = set(GRAPHS.values()) if self.backend == "native" else set()
        names = [name for name in bundle.files if name not in unused and Path(name).name == name]
        files = {name: bundle.read(name) for name in names}
        files[CONFIG] = json.dumps(bundle.config).encode()
        if self.backend == "tensorrt":
            for path in (engine_dir or bundle.path / ENGINES).glob("fp*-tensorrt*"):
                files[f"{ENGINES}/{path.name}"] = path.read_bytes()
        # Ray hands an array to each task without a copy.
        self.files = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}

    def load(self) -> Model:
        # A model outlives its files, so they go now: Ray kills its workers without notice.
        with tempfile.TemporaryDirectory(prefix="sba-bundle-") as folder:
            Path(folder, ENGINES).mkdir()
            for name, data in self.files.items():
                Path(folder, name).write_bytes(data.data)
            try:
                return load(folder, self.backend, self.precision, self.threads)
            except SbaError as error:
                cause = str(error).replace(folder, self.name)
                raise SbaError(f"A Ray worker cannot load the model: {cause}") from error


_model: Model | None = None  # in a worker. Ray gives a worker the tasks of one command only


def _on_worker(packed: PackedBundle, task: Callable[[Model, T], object], item: T) -> object:
    """The task's result or error, and the notes and warnings that the command should print."""
    global _model
    logger, notes = logging.getLogger("sba_infer"), BufferingHandler(sys.maxsize)
    logger.setLevel(logging.INFO)
    logger.handlers = [notes]
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("always", TruncationWarning)
        warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
        try:
            _model = _model or packed.load()
            result = task(_model, item)
        except (SbaError, OSError, MemoryError) as error:  # a command has a message for these
            result = error
    return result, [(record.levelno, record.getMessage()) for record in notes.buffer]


def _replayed(outcomes: Iterable[Any]) -> Iterator[Any]:
    said = set()
    for result, notes in outcomes:
        for note in notes:
            if note not in said:  # any block may warn of a long text
                said.add(note)
                log.log(*note)
        if isinstance(result, Exception):
            raise result
        yield result


class RayRunner(Runner):
    """It loads no model here, since this machine may lack the workers' GPU."""

    def __init__(self, address: str, bundle: Path, threads: int | None, **options: Any) -> None:
        if options.pop("device"):
            raise InputError("Ray chooses each worker's GPU. Leave out --device.")
        if find_spec("ray") is None:
            require("ray", "ray")  # importing it must wait for the cluster's settings
        self._address, self.bundle = checked_address(address), Bundle(bundle)
        self._packed = packed = PackedBundle(self.bundle, threads=threads or 1, **options)
        self._cpus, self._gpus = packed.threads, int(packed.backend in backends.ON_GPU)

    def map(self, task: Callable[[Model, T], R], items: Sequence[T]) -> Generator[R, None, None]:
        return self.stream(task, items, ahead=len(items))

    def stream(
        self, task: Callable[[Model, T], R], items: Iterable[T], ahead: int = _BLOCKS_AHEAD
    ) -> Generator[R, None, None]:
        remaining = iter(items)
        first = list(islice(remaining, 1))  # a file that cannot be read fails before Ray starts
        with connected(self._address) as ray:
            self._check_room(ray.nodes())
            # Without max_calls, Ray would start a new worker for each task that has a GPU.
            remote = ray.remote(num_cpus=self._cpus, num_gpus=self._gpus, max_calls=0)(_on_worker)
            submit = functools.partial(remote.remote, ray.put(self._packed), task)
            try:
                futures = (submit(item).future() for item in chain(first, remaining))
                yield from _replayed(in_order(futures, ahead))
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)  # a task's own error, less its traceback
                said = one_line(cause).split(". ")[0]
                raise UnavailableError(
                    f"A Ray worker failed with {type(cause).__name__}: {said}."
                ) from error

    def _check_room(self, nodes: list[dict[str, Any]]) -> None:
        offered = [node["Resources"] for node in nodes if node["Alive"]]
        if any(n.get("CPU", 0) >= self._cpus and n.get("GPU", 0) >= self._gpus for n in offered):
            return
        needs = counted(self._cpus, "CPU") + " and 1 GPU" * self._gpus
        lack = f"No Ray node has the {needs} that a worker needs. See --threads and --backend."
        if self._address == LOCAL:
            raise UnavailableError(lack)
        log.warning("%s Waiting for the cluster to add one.", lack)


def checked_address(address: str) -> str:
    """Ray itself retries a wrong address for minutes."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address in (LOCAL, "auto"):
        return address
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.netloc != address:
        raise InputError(
            f'The Ray address "{address}" is not HOST:PORT, as `ray start` prints it, or auto. '
            "Run the command on one of the cluster's nodes, or through `ray job submit`."
        )
    try:
        with socket.create_connection((host, port), _PATIENCE_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_HTTP2_GREETING)
                if connection.recv(4, socket.MSG_WAITALL)[3:] != _HTTP2_SETTINGS:
                    raise OSError("another program does, perhaps Ray's dashboard")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        raise UnavailableError(
            f"No Ray cluster answers at {address} ({cause}). Give the head node's address."
        ) from error
    return address


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Gives the `ray` module, for as long as it is connected."""
    with ExitStack() as stack:
        stack.callback(os.environ.update, dict(os.environ))
        stack.callback(os.environ.clear)
        os.environ.update(_ALWAYS)
        options: dict[str, object] = {}
        if address == LOCAL:
            folder, settings = stack.enter_context(private_settings())
            os.environ.update(settings)
            options = {
                "num_cpus": usable_cpus(),
                "object_store_memory": _STORE_BYTES,
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
                "_temp_dir": str(folder),
            }
        else:
            os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # Ray makes 20, of 40 seconds
        stack.enter_context(_quiet())
        ray = require("ray", "ray")
        stack.callback(ray.shutdown, wait_for_processes=True)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            with interrupts_deferred() if address == LOCAL else nullcontext():
                ray.init(address, log_to_driver=False, **options)
        except Exception as error:  # Ray raises plain Exception, among others
            failed = "Ray did not start" if options else f"Cannot join the Ray cluster at {address}"
            raise UnavailableError(f"{failed}: {one_line(error)}.") from error
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own handler there
        yield ray


@contextmanager
def private_settings() -> Iterator[tuple[Path, dict[str, str]]]:
    """A folder for Ray's files, and the variables with which it contacts no other machine."""
    # Not TMPDIR: Ray's sockets go in here, and a socket's path has about 100 bytes at most.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with tempfile.TemporaryDirectory(prefix="sba-", dir=parent, ignore_cleanup_errors=True) as home:
        # With usage reports and the dashboard off, Ray still asks the clouds' metadata addresses
        # where it is running, unless the home folder has this description of the cluster.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        moved = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        yield Path(home), {**_PRIVATE, **moved, "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Ray forks as it starts. Python drops a Ctrl-C that lands in a fork's hooks, and logging's
    lock then stays held, so the run would go on and hang."""
    received = []
    before = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if received:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keeps Ray's notes and tracebacks off the terminal. Its errors reach us as exceptions."""
    # One of its threads prints the cluster's events to sys.stdout, and no setting stops it.
    with Path(os.devnull).open("w") as null, redirect_stdout(null), warnings.catch_warnings():
        require("ray", "ray")  # first, because it adds filters of its own
        warnings.simplefilter("ignore")
        for handler in logging.getLogger("ray").handlers:
            handler.addFilter(lambda _: False)
        yield
