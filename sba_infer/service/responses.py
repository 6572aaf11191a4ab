"""JSON responses, and the one shape of every error."""

import json
from collections.abc import Mapping

import orjson
from starlette.responses import Response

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
    500: ("internal_error", "The server failed."),
}
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class Refusal(Exception):
    """Ends one request with an error."""

    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param = status, param


def overloaded() -> Refusal:
    return Refusal(429, "The server's queue is full. Try again shortly.")


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    try:
        body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # a lone surrogate, or an integer of over 64 bits
        body = json.dumps(content, separators=(",", ":")).encode()
    return Response(body, status, headers, "application/json")


def error_response(refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    """In OpenAI's shape, so that its clients show the message."""
    error = {
        "message": str(refusal),
        "type": _TYPES.get(refusal.status, "invalid_request_error"),
        "param": refusal.param,
        "code": ERRORS[refusal.status][0],
    }
    return json_response({"error": error}, refusal.status, headers or _HEADERS.get(refusal.status))
