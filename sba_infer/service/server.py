"""Listening, and running the app on uvicorn until a signal comes."""

import errno
import ipaddress
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from uvicorn.server import HANDLED_SIGNALS, Server

from sba_infer.errors import InputError, UnavailableError
from sba_infer.model import Model
from sba_infer.service import KEY_VARIABLE, ServiceOptions
from sba_infer.service.connection import IDLE_SECONDS, configure
from sba_infer.service.query_log import QueryLog
from sba_infer.service.reloading import Source, Trigger
from sba_infer.storage import as_path
from sba_infer.system import WINDOWS

_log = logging.getLogger(__name__)


def serve(model: Model, options: ServiceOptions) -> None:
    """Serves until SIGTERM or Ctrl-C. `model` only says what to load, and is closed."""
    if options.workers > 1 and WINDOWS:
        raise InputError("On Windows the service has one worker. Leave out --workers.")
    loading = replace(model.options, threads=max(model.pipeline.threads // options.workers, 1))
    model.close()
    with _listen(options.host, options.port) as listener:
        host, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(host).is_loopback
        host = f"[{host}]" if ":" in host else host
        if not (local or options.api_key):
            _log.warning(f"Anyone who can reach {host} may use the service. Set {KEY_VARIABLE}.")
        # A web page can point a name of its own at loopback (DNS rebinding), but lacks the key.
        if options.allow_host or (local and not options.api_key):
            own = "localhost", "127.0.0.1", "[::1]", host, options.host
            options = replace(options, allow_host=(*own, *options.allow_host))
        # A relative path would follow the current folder if that is renamed.
        index, log = (path and as_path(path).absolute() for path in (options.index, options.log))
        options = replace(options, index=index, log=log)
        source = Source(model.path, loading, options, QueryLog(log) if log else None)
        ready = partial(_log.info, "Serving %s at http://%s:%s", model.path.name, host, port)
        if options.workers == 1:
            _serve_alone(source, listener, ready)
        else:
            from sba_infer.service.supervisor import Supervisor  # it needs POSIX

            Supervisor(source, listener, ready).run()


def _serve_alone(source: Source, listener: socket.socket, ready: Callable[[], None]) -> None:
    def keep_reloading() -> None:
        while threading.main_thread().is_alive():  # a daemon could be ended inside native code
            if trigger.due():
                source.log_reload(source.reload(app))
            time.sleep(0.25)

    trigger = Trigger(source)
    server = Server(configure(app := source.start(), source.options))
    threading.Thread(target=keep_reloading).start()
    # uvicorn raises the signal again when it has finished, which would end in a failing status.
    for number in HANDLED_SIGNALS:
        signal.signal(number, server.handle_exit)
    ready()  # the socket already queues connections
    server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"--host {host} is not an address or a known name.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = {
            errno.EADDRINUSE: "the port is in use. Choose another with --port",
            errno.EADDRNOTAVAIL: "it is not an address of this machine",
        }.get(error.errno or 0, error.strerror)
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {cause}.") from None
    if sys.platform == "linux":  # this drops a client that never reads its response
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * IDLE_SECONDS)
    return listener
