"""Listening, and running the routes on uvicorn until a signal comes."""

import asyncio
import errno
import gc
import ipaddress
import logging
import os
import re
import signal
import socket
import threading
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sba_infer.errors import InputError, TruncationWarning, UnavailableError, require
from sba_infer.model import Model
from sba_infer.service import KEY_VARIABLE, ServiceOptions
from sba_infer.service.app import App
from sba_infer.service.reloading import Source, catch_hangups, reload_on_hangups
from sba_infer.service.workers import STOP_SIGNALS, Ready, Supervisor
from sba_infer.storage import as_path

GRACE_SECONDS = 25  # longer than a body may take, and within Kubernetes's 30
_BACKLOG = 2048
_H2C_OFFER = re.compile(rb"((?:[^\r\n]+\r\n)+?)upgrade: *h2c\r\n", re.IGNORECASE)

_log = logging.getLogger(__name__)


def serve(model: Model, precision: str, options: ServiceOptions) -> None:
    """Returns after SIGTERM or SIGINT, once the accepted requests have been answered.

    `model` says what to load, and is closed. `precision` is the one that was asked for, since
    "auto" may mean another for the model that a reload finds.
    """
    require("uvloop", "serve")  # uvicorn would miss it with a traceback
    hangups = catch_hangups()
    path, settings = model.pipeline.path, model.pipeline.options
    threads = max(settings.threads // options.workers, 1)
    gpu = settings.device, settings.engine_dir
    # Absolute, as the model's is: a relative path would follow the current folder if it is renamed.
    options = replace(options, index=options.index and as_path(options.index).absolute())
    source = Source(path, model.backend, precision, threads, *gpu, options)
    model.close()
    with listen(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        if options.api_key is None and not ipaddress.ip_address(host).is_loopback:
            _log.warning(f"Anyone who can reach {host} may use the service. Set {KEY_VARIABLE}.")
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        ready = partial(_log.info, "Serving %s at %s", path.name, url)
        if options.workers > 1:
            os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # for the BLAS under /search
            Supervisor(run, listener, source).supervise(hangups, ready)
            return
        app = App(source.load())
        threading.Thread(target=reload_on_hangups, args=(app, source, hangups), daemon=True).start()
        run(app, listener, ready)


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


class _Corked:
    """A transport that sends a response in one write. uvicorn makes two, each a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, list[bytes]()
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if data.startswith(b"HTTP/1.1 100"):  # the client waits for this, to send its body
            self.flush()

    def flush(self) -> None:
        if self._held and not self.is_closing():
            self._transport.write(b"".join(self._held))
        self._held.clear()

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Http11(HttpToolsProtocol):
    """Removes an offer to upgrade to HTTP/2, as Java makes: httptools would drop the body."""

    _between_requests = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._corked = _Corked(transport)
        super().connection_made(cast(asyncio.Transport, self._corked))

    def on_response_complete(self) -> None:
        self._corked.flush()
        super().on_response_complete()

    def data_received(self, data: bytes) -> None:
        if self._between_requests and b"h2c" in data and (offer := _H2C_OFFER.match(data)):
            data = offer[1] + data[offer.end() :]
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._between_requests = True
        super().on_message_complete()


def run(app: App, listener: socket.socket, ready: Ready) -> None:
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=_Http11,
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
