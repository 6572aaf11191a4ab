"""Responses, and the one shape of every error."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]
Headers = tuple[tuple[bytes, bytes], ...]

_CODES = {
    400: "invalid_request",
    401: "invalid_api_key",
    403: "host_not_allowed",
    404: "not_found",
    405: "method_not_allowed",
    408: "request_timeout",
    413: "too_large",
    415: "unsupported_media_type",
    429: "overloaded",
    431: "headers_too_large",
    499: "client_closed_request",  # only the metrics see this status, which is nginx's
    500: "internal_error",
}
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {
    401: ((b"www-authenticate", b"Bearer"),),
    429: ((b"retry-after", b"1"),),
    431: ((b"connection", b"close"),),
}


class Response(NamedTuple):
    body: bytes
    kind: bytes = b"application/json"
    status: int = 200
    extra: Headers = ()

    def headers(self) -> Headers:
        length = b"content-length", b"%d" % len(self.body)
        return (b"content-type", self.kind), length, *self.extra


@dataclass(eq=False)
class HttpError(Exception):
    """Ends one request with an error."""

    status: int
    message: str
    param: str | None = None
    headers: Headers = ()

    def response(self) -> Response:
        """The error. OpenAI's clients show its `error`, and Jina's its `detail`."""
        kind, code = _TYPES.get(self.status, "invalid_request_error"), _CODES[self.status]
        error = {"message": self.message, "type": kind, "param": self.param, "code": code}
        body = to_json({"error": error, "detail": self.message})
        return Response(body, status=self.status, extra=_HEADERS.get(self.status, self.headers))


def check_limit(count: int, most: int, what: str, param: str | None = None) -> None:
    if count > most:
        problem = f"The request has {count:,} {what}, and the limit is {most:,}. Split it."
        raise HttpError(413, problem, param)


def overloaded() -> HttpError:
    return HttpError(429, "The server's queue is full. Try again shortly.")


def to_json(content: Any) -> bytes:
    try:
        return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # a lone surrogate, or an integer of over 64 bits
        return json.dumps(content, separators=(",", ":")).encode()
