"""Listening, and running the routes on uvicorn until a signal comes."""

import errno
import gc
import ipaddress
import logging
import signal
import socket
import warnings
from collections.abc import Callable
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from sba_infer.errors import InputError, TruncationWarning, UnavailableError, require
from sba_infer.model import Model, load_again, pipeline_of
from sba_infer.service.app import create_app
from sba_infer.service.protocol import Http11
from sba_infer.service.settings import KEY_VARIABLE, Settings
from sba_infer.service.workers import STOP_SIGNALS, supervise

GRACE_SECONDS = 25  # longer than a body may take, and within Kubernetes's 30
_BACKLOG = 2048

_log = logging.getLogger(__name__)


def serve(model: Model, settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT, once the accepted requests have been answered."""
    require("uvloop", "serve")  # uvicorn would miss it with a traceback
    with listen(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        if settings.api_key is None and not ipaddress.ip_address(host).is_loopback:
            _log.warning(f"Anyone who can reach {host} may use the service. Set {KEY_VARIABLE}.")
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        ready = partial(_log.info, "Serving %s at %s", pipeline_of(model).path.name, url)
        if settings.workers == 1:
            run(create_app(model, settings), listener, ready)
            return
        threads = max(pipeline_of(model).threads // settings.workers, 1)
        gpu = pipeline_of(model).settings.device, pipeline_of(model).settings.engine_dir
        backend, precision = model.backend, model.precision
        # By fingerprint, so that a replaced worker never serves another model than the rest.
        load = partial(
            load_again,
            pipeline_of(model).path,
            (backend, precision, threads, *gpu),
            model.fingerprint,
        )
        model.close()
        supervise(partial(_work, load, settings), listener, settings.workers, threads, ready)


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"--host {host} is not an address or a known name.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    try:
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = {
            errno.EADDRINUSE: "the port is in use. Choose another with --port",
            errno.EADDRNOTAVAIL: "it is not an address of this machine",
        }.get(error.errno or 0, error.strerror)
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {cause}.") from None


def run(app: ASGIApp, listener: socket.socket, ready: Callable[[], object]) -> None:
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=Http11,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_level="error",  # below that, a client could fill the log
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,  # longer than a proxy's 60, so that it is the one to close
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has finished, which would end in a failing status.
    for number in STOP_SIGNALS:
        signal.signal(number, server.handle_exit)
    warnings.simplefilter("ignore", TruncationWarning)  # each response says so
    gc.freeze()  # a large index has millions of objects, which no collection need walk
    ready()  # the socket already queues connections
    server.run([listener])


def _work(
    load: Callable[[], Model],
    settings: Settings,
    listener: socket.socket,
    ready: Callable[[], object],
) -> None:
    with load() as model:
        run(create_app(model, settings), listener, ready)
