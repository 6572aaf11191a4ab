"""uvicorn's HTTP/1.1, for clients that offer to upgrade to HTTP/2.

Java's HttpClient does so by default. httptools then drops the request's body, so the offer is
taken out before it gets there.
"""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_OFFER = re.compile(rb"((?:[^\r\n]+\r\n)+?)upgrade: *h2c\r\n", re.IGNORECASE)


class Http11(HttpToolsProtocol):
    _between_requests = True

    def data_received(self, data: bytes) -> None:
        if self._between_requests and b"h2c" in data and (offer := _OFFER.match(data)):
            data = offer[1] + data[offer.end() :]
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._between_requests = True
        super().on_message_complete()
