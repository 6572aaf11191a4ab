"""JSON responses, and the one shape of every error."""

import json
from dataclasses import dataclass
from typing import Any

import orjson
from starlette.responses import Response

Json = dict[str, Any]

# For each status: the error's code, and its meaning in the OpenAPI document.
ERRORS = {
    400: ("invalid_request", "The body is not valid. error.param names the field or element."),
    401: ("invalid_api_key", "The API key is missing or wrong."),
    404: ("not_found", "This server has no such route."),
    405: ("method_not_allowed", "The route takes another method."),
    408: ("request_timeout", "The body took too long to arrive."),
    413: ("too_large", "The request is over a limit. /info gives the limits."),
    415: ("unsupported_media_type", "The body is not plain application/json."),
    429: ("overloaded", "The queue is full. Try again after Retry-After seconds."),
    499: ("client_closed_request", "Only the metrics see this status, which is nginx's."),
    500: ("internal_error", "The server failed."),
}
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


@dataclass(eq=False)
class HttpError(Exception):
    """Ends one request with an error."""

    status: int
    message: str
    param: str | None = None
    headers: Json | None = None

    def response(self) -> Response:
        """In OpenAI's shape, so that its clients show the message."""
        kind, code = _TYPES.get(self.status, "invalid_request_error"), ERRORS[self.status][0]
        body = {"error": {"message": self.message, "type": kind, "param": self.param, "code": code}}
        return json_response(body, self.status, self.headers or _HEADERS.get(self.status))


def overloaded() -> HttpError:
    return HttpError(429, "The server's queue is full. Try again shortly.")


def json_response(content: Json, status: int = 200, headers: Json | None = None) -> Response:
    try:
        body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # a lone surrogate, or an integer of over 64 bits
        body = json.dumps(content, separators=(",", ":")).encode()
    return Response(body, status, headers, "application/json")
