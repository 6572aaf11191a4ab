"""Joining a Ray cluster, or starting a private one for the length of a command."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from urllib.parse import urlsplit

from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError, TruncationWarning, UnavailableError, one_line, require

LOCAL = "local"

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
def connected(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_environment(_ALWAYS))
        options: dict[str, object] = {}
        if address == LOCAL:
            folder, settings = stack.enter_context(private_settings())
            stack.enter_context(_environment(settings))
            options = {
                "num_cpus": usable_cpus(),
                "object_store_memory": _STORE_BYTES,
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
                "_temp_dir": str(folder),
            }
        else:
            retries = "RAY_NUM_REDIS_GET_RETRIES"  # each takes 40 seconds, and Ray makes 20
            stack.enter_context(_environment({retries: os.environ.get(retries, "1")}))
        stack.enter_context(_quiet())
        ray = require("ray", "ray")
        stack.callback(ray.shutdown, wait_for_processes=True)
        try:
            with interrupts_deferred() if address == LOCAL else nullcontext():
                ray.init(address, log_to_driver=False, **options)
        except Exception as error:  # Ray raises plain Exception, among others
            failed = "Ray did not start" if options else f"Cannot join the Ray cluster at {address}"
            raise UnavailableError(f"{failed}: {one_line(error)}.") from error
        yield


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
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _quiet() -> Iterator[None]:
    """Keeps Ray's notes and tracebacks off the terminal. Its errors reach us as exceptions."""
    # One of its threads prints the cluster's events to sys.stdout, and no setting stops it.
    with Path(os.devnull).open("w") as null, redirect_stdout(null), warnings.catch_warnings():
        require("ray.data", "ray")  # first, because it adds filters of its own
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", TruncationWarning)
        for name in ("ray", "ray.data"):
            for handler in logging.getLogger(name).handlers:
                if isinstance(handler, logging.StreamHandler):
                    handler.addFilter(lambda _: False)
        yield
