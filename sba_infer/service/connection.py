"""uvicorn's HTTP/1.1, with the limits that it lacks on how a request may arrive."""

import asyncio
import re
from functools import partial
from typing import Any, ClassVar

import uvicorn
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from sba_infer.service import ServiceOptions
from sba_infer.service.responses import HttpError, overloaded

HEADER_BYTES = 65_536
REQUEST_SECONDS = 20
IDLE_SECONDS = 75  # longer than a proxy's 60, so that the proxy is the one to close
_H2C_OFFER = re.compile(rb"((?:[^\r\n]+\r\n)+?)upgrade: *h2c\r\n", re.IGNORECASE)


def configure(app: Any, options: ServiceOptions, factory: bool = False) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=factory,
        workers=options.workers,
        http=partial(Connection, options.held_bytes),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        log_level="error",  # below that, a client could fill the log
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=REQUEST_SECONDS + 5,  # within Kubernetes's 30
        timeout_worker_healthcheck=60,  # a busy machine starts a worker slowly
    )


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


class Connection(HttpToolsProtocol):
    """One client's connection. A request that arrives in one piece costs it no timer."""

    transport: Any
    # This has the bytes of each unfinished body, with the longest silent first.
    _uploads: ClassVar[dict["Connection", int]] = {}

    def __init__(self, held_bytes: int, **options: Any) -> None:
        super().__init__(**options)
        self._held_bytes, self._body_bytes, self._header_room = held_bytes, 0, HEADER_BYTES
        self._between_requests = True
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = _Corked(transport)
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Java offers to upgrade to HTTP/2, at which httptools would drop the body.
        if self._between_requests and b"h2c" in data and (offer := _H2C_OFFER.match(data)):
            data = offer[1] + data[offer.end() :]
        self._between_requests = False
        while data and self._header_room and not self.transport.is_closing():
            piece, data = data[: self._header_room], data[self._header_room :]
            self._header_room -= len(piece)  # any byte of a body gives the room back
            super().data_received(piece)
            if not self._header_room:  # the rest is read and dropped, so that this arrives
                error = HttpError(431, f"The headers are over {HEADER_BYTES:,} bytes.").response()
                lines = [b"%b: %b" % header for header in error.headers()]
                self.transport.write(STATUS_LINE[431] + b"\r\n".join([*lines, b"", error.body]))
                self.transport.flush()
        # uvicorn has no idle timer left for a request that was refused before its body came.
        if not self._between_requests or self.cycle.response_complete:
            self._wait_for_the_rest()

    def on_message_begin(self) -> None:
        self._between_requests = False
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._body_bytes += len(body)
        self._header_room = HEADER_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._between_requests, self._body_bytes, self._header_room = True, 0, HEADER_BYTES
        self._stop_waiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.transport.flush()
        super().on_response_complete()

    def _wait_for_the_rest(self) -> None:
        """When unfinished bodies hold too much, the stalled ones make room for the others."""
        self._timer = self._timer or self.loop.call_later(REQUEST_SECONDS, self._expire)
        self._uploads.pop(self, None)
        if self.cycle and self.cycle.more_body and not self.cycle.response_complete:
            self._uploads[self] = self._body_bytes
            while sum(self._uploads.values()) > self._held_bytes:
                next(iter(self._uploads))._end_upload(overloaded())

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._uploads.pop(self, None)

    def _expire(self) -> None:
        self._end_upload(HttpError(408, f"The request took over {REQUEST_SECONDS} s to arrive."))
        self.shutdown()

    def _end_upload(self, refusal: HttpError) -> None:
        """Cuts an unfinished body short. The app then finds the refusal in the scope."""
        if self._uploads.pop(self, None) is not None:
            self.cycle.scope["state"]["refusal"] = refusal
            self.cycle.more_body = False
            self.cycle.message_event.set()
