"""Running bulk jobs on Ray, which places the work and runs it again if a worker is lost."""

import json
import logging
import os
import re
import secrets
import signal
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import chain, islice
from logging.handlers import BufferingHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from sba_infer import backends, errors
from sba_infer.bundle import CONFIG, ENGINES, GRAPHS, Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError, SbaError, UnavailableError, one_line, require
from sba_infer.jobs.bulk import Runner, in_order
from sba_infer.model import Model, open_model

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

LOCAL = "local"

_BLOCKS_AHEAD = 32  # one reader cannot keep more workers busy
_RETRIES = 3  # as many as Ray gives a task
_STORE_BYTES = 256 << 20  # for the bundle and the blocks. Ray's default is 30% of the memory


class PackedBundle:
    """A bundle's files and how to load them, for workers that share no disk with the command."""

    def __init__(self, bundle: Bundle, options: backends.LoadOptions) -> None:
        backend, precision = backends.choose(bundle, options.backend, options.precision)
        self.name, threads = str(bundle.name), options.threads or 1
        self.options = backends.LoadOptions(precision, threads, 0, None, backend, options.checks)
        unused = set(GRAPHS.values()) if backend == "native" else set()
        names = [name for name in bundle.files if name not in unused and Path(name).name == name]
        files = {name: bundle.read(name) for name in names}
        files[CONFIG] = json.dumps(bundle.config).encode()
        if backend == "tensorrt":
            for path in (options.engine_dir or bundle.path / ENGINES).glob("fp*-tensorrt*"):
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
                return open_model(folder, self.options)
            except SbaError as error:
                cause = str(error).replace(folder, self.name)
                raise SbaError(f"A Ray worker cannot load the model: {cause}") from error


class _Worker:
    model: Model | None = None  # one for the process, which Ray gives to one command only

    @staticmethod
    def run(packed: PackedBundle, task: Callable[[Model, T], object], item: T) -> object:
        """Returns the task's result or error, and the notes that the command should print."""
        logger, notes = logging.getLogger("sba_infer"), BufferingHandler(sys.maxsize)
        logger.setLevel(logging.INFO)
        logger.handlers = [notes]
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("always", errors.TruncationWarning)
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            try:
                _Worker.model = _Worker.model or packed.load()
                result = task(_Worker.model, item)
            except (SbaError, OSError, MemoryError) as error:  # a command has a message for these
                result = error
        return result, [(record.levelno, record.getMessage()) for record in notes.buffer]


class _GpuActors:
    """An actor for each GPU. Tasks would reuse a process for another GPU, which CUDA ignores."""

    def __init__(self, ray: Any, cpus: int) -> None:
        self._actor = ray.remote(num_cpus=cpus, num_gpus=1)(_Worker)
        self._idle = SimpleQueue[Any]()  # a None asks for a new actor
        for _ in range(max(1, int(ray.cluster_resources().get("GPU", 0)))):
            self._idle.put(None)

    def submit(self, *arguments: object) -> Future[Any]:
        """Waits for an idle actor. One that has no GPU yet is given no work."""
        while (actor := self._idle.get()) is None:
            ready = (new := self._actor.remote()).__ray_ready__.remote().future()
            ready.add_done_callback(lambda _, new=new: self._idle.put(new))
        future: Future[Any] = actor.run.remote(*arguments).future()
        future.add_done_callback(lambda done: self._idle.put(None if done.exception() else actor))
        return future


class RayRunner(Runner):
    """A runner that loads no model here, since this machine may lack the workers' GPU."""

    def __init__(self, address: str, path: Path, options: backends.LoadOptions) -> None:
        if options.device:
            raise InputError("Ray chooses each worker's GPU. Leave out --device.")
        if find_spec("ray") is None:  # importing it must wait for its settings
            require("ray", "ray")
        self._address, self.bundle = _checked_address(address), Bundle(path)
        self._packed = PackedBundle(self.bundle, options)
        self._gpus = int(options.backend in backends.ON_GPU)

    def map(self, task: Callable[[Model, T], R], items: Sequence[T]) -> Generator[R, None, None]:
        return self.stream(task, items, ahead=len(items))

    def stream(
        self, task: Callable[[Model, T], R], items: Iterable[T], ahead: int = _BLOCKS_AHEAD
    ) -> Generator[R, None, None]:
        remaining, cpus, said = iter(items), self._packed.options.threads, set()
        first = list(islice(remaining, 1))  # a file that cannot be read fails before Ray starts
        with connected(self._address) as ray:
            self._check_room([node["Resources"] for node in ray.nodes() if node["Alive"]], cpus)
            actors, as_task = _GpuActors(ray, cpus), ray.remote(num_cpus=cpus)(_Worker.run).remote
            send = actors.submit if self._gpus else lambda *given: as_task(*given).future()
            submit = partial(send, ray.put(self._packed), task)
            for item, future in in_order(submit, chain(first, remaining), ahead):
                for _ in range(_RETRIES):
                    if isinstance(future.exception(), ray.exceptions.RayActorError):
                        future = submit(item)
                if error := future.exception():
                    cause = getattr(error, "cause", error)  # a task's own, less its traceback
                    reason = f"{type(cause).__name__}: {one_line(cause).split('. ')[0]}"
                    raise UnavailableError(f"A Ray worker failed with {reason}.") from error
                result, notes = future.result()
                for note in dict.fromkeys(note for note in notes if note not in said):
                    said.add(note)  # any block may warn of a long text
                    log.log(*note)
                if isinstance(result, Exception):
                    raise result
                yield result

    def _check_room(self, nodes: list[dict[str, float]], cpus: int) -> None:
        if not any(n.get("CPU", 0) >= cpus and n.get("GPU", 0) >= self._gpus for n in nodes):
            needs = errors.counted(cpus, "CPU") + " and 1 GPU" * self._gpus
            lack = f"No Ray node has the {needs} that a worker needs. See --threads and --backend."
            if self._address == LOCAL:
                raise UnavailableError(lack)
            log.warning("%s Waiting for the cluster to add one.", lack)


def _checked_address(address: str) -> str:
    """Refuses a wrong address, which Ray itself would retry for minutes."""
    address = (address == "auto" and os.environ.get("RAY_ADDRESS")) or address
    if address == LOCAL and [*map(int, version("ray").split(".")[:2])] < [2, 52]:
        raise UnavailableError(
            "Before 2.52, Ray cannot keep this machine's other users out of a cluster. "
            "Upgrade it, or give --ray the address of a running cluster."
        )
    if address in (LOCAL, "auto"):
        return address
    if not (parts := re.fullmatch(r"([\w.-]+|\[.+\]):([0-9]+)", address)) or int(parts[2]) >> 16:
        raise InputError(
            f'The Ray address "{address}" is not HOST:PORT, as `ray start` prints it, or auto. '
            "Run the command on one of the cluster's nodes, or through `ray job submit`."
        )
    try:
        socket.create_connection((parts[1].strip("[]"), int(parts[2])), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise UnavailableError(
            f"No Ray cluster answers at {address} ({one_line(error)}). Give the head's address."
        ) from error
    return address


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Gives the `ray` module, for as long as it is connected. It changes the environment."""
    # Ray reads most of its settings when it is imported.
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # or SIGTERM would print a C++ stack
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a stray thread would start a new cluster
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or `uv run` would upload this folder
    with ExitStack() as stack:
        options: dict[str, object] = {}
        if address == LOCAL:
            os.environ.update(settings := stack.enter_context(private_settings()))
            options = {"num_cpus": usable_cpus(), "object_store_memory": _STORE_BYTES}
            options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
            options["_temp_dir"] = settings["HOME"]
        else:
            os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # Ray makes 20, of 40 seconds
        # One of Ray's threads prints the cluster's events to sys.stdout, and no setting stops it.
        stack.enter_context(redirect_stdout(stack.enter_context(Path(os.devnull).open("w"))))
        ray, on_sigterm = require("ray", "ray"), signal.getsignal(signal.SIGTERM)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(ray.shutdown)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
        except Exception as error:  # Ray raises plain Exception, among others
            failed = "Ray did not start" if options else f"Cannot join the Ray cluster at {address}"
            raise UnavailableError(f"{failed}: {one_line(error) or repr(error)}.") from error
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own handler there
        yield ray


@contextmanager
def private_settings() -> Iterator[dict[str, str]]:
    """Gives the variables with which Ray contacts no other machine, and admits no other user."""
    # Ray's sockets go in here. TMPDIR may be too long for a socket's path, of about 100 bytes.
    parent = os.environ.get("RAY_TMPDIR", "/tmp" if os.name == "posix" else None)
    with tempfile.TemporaryDirectory(prefix="sba-", dir=parent, ignore_cleanup_errors=True) as home:
        # With usage reports and the dashboard off, Ray still asks the clouds' metadata addresses
        # where it is running, unless the home folder has this description of the cluster.
        Path(home, "ray_bootstrap_config.yaml").write_bytes(b"provider: {type: local}\n")
        yield {
            "HOME": home,
            "USERPROFILE": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # On any system, this keeps Ray on loopback. Without it, Ray swaps 127.0.0.1 for the
            # address from which the machine would reach 8.8.8.8, and listens there.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # at Ray's 15, workers all but stop on a busy machine
        }
