"""From a request's bytes to checked texts. Whatever is wrong is refused here, before any batch."""

import asyncio
import json

import orjson
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope

from sba_infer.errors import InputError
from sba_infer.service.responses import HttpError, overloaded
from sba_infer.service.schemas import Body
from sba_infer.texts import MAX_TEXT_BYTES, check_text

BODY_SECONDS = 20
HELD_BODIES = 16  # of the largest size, in one worker

# For each of pydantic's error types, in JSON's terms. The fields come from the error's context.
_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a field of this request",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
    "list_type": "must be an array",
    "too_short": "must hold two texts",
    "too_long": "must hold two texts",
    "string_type": "must be a valid string",
    "string_unicode": "must be a valid string, unable to parse raw data as a unicode string",
    "bool_type": "must be a valid boolean",
    "int_type": "must be a valid integer",
    "float_type": "must be a valid number",
    "finite_number": "must be a finite number",
    "greater_than_equal": "must be greater than or equal to {ge:g}",
    "less_than_equal": "must be less than or equal to {le:g}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
}


class RequestParser:
    """Reads bodies, and bounds the bytes of those that are arriving or waiting for an answer."""

    def __init__(self, max_bytes: int, max_texts: int) -> None:
        self._max_bytes, self._max_texts = max_bytes, max_texts
        self._room = HELD_BODIES * max(max_bytes, MAX_TEXT_BYTES)

    async def read(self, scope: Scope, receive: Receive, raw: bytearray) -> None:
        """Reads the body into `raw`, which the caller must `release`, even after an error."""
        self._check_headers(scope)
        message: Message = {"more_body": True}
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while message.get("more_body"):
                    if (message := await receive())["type"] == "http.disconnect":
                        raise HttpError(499, "The client left.")
                    raw += (chunk := message.get("body", b""))
                    self._room -= len(chunk)
                    self._check_size(len(raw))
                    if self._room < 0:
                        raise overloaded()
        except TimeoutError:
            raise HttpError(408, f"The body took over {BODY_SECONDS} seconds.") from None

    def release(self, raw: bytearray) -> None:
        self._room += len(raw)

    def parse(self, raw: bytearray, kind: type[Body]) -> tuple[Body, list[str]]:
        try:
            body = kind.model_validate(_decode(raw))
        except ValidationError as error:
            raise _bad_request(error) from None
        texts = body.all_texts()
        if len(texts) > self._max_texts:
            problem = f"The request has {len(texts):,} texts, and the limit is {self._max_texts:,}."
            raise HttpError(413, f"{problem} Split it.")
        if len(raw) > MAX_TEXT_BYTES:
            for position, text in enumerate(texts):
                try:
                    check_text(text, f"`{body.place(position)}`")
                except InputError as error:
                    raise HttpError(413, str(error), body.place(position)) from None
        return body, texts

    def _check_headers(self, scope: Scope) -> None:
        for name, value in scope["headers"]:
            if name == b"content-length":
                self._check_size(float(value))  # int() refuses thousands of leading zeros
            elif name == b"content-type":
                if value.partition(b";")[0].strip().lower() != b"application/json":
                    raise HttpError(415, "Send JSON, with Content-Type: application/json.")
            elif name == b"content-encoding" and value.lower() != b"identity":
                raise HttpError(415, "Send the body uncompressed, without Content-Encoding.")

    def _check_size(self, size: float) -> None:
        if size > self._max_bytes:
            raise HttpError(413, f"The body is over {self._max_bytes:,} bytes. Split the request.")


def _decode(raw: bytearray) -> object:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        pass
    # orjson refuses a byte order mark and lone surrogates, such as JavaScript's half of an emoji.
    # The library takes both. NaN is let through, for the schema to refuse by its position.
    try:
        return json.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        cause = f"byte {error.start} is not UTF-8"
    except json.JSONDecodeError as error:
        cause = str(error)
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError:
        cause = "a number has too many digits"
    raise HttpError(400, f"The body is not valid JSON: {cause}.")


def _bad_request(error: ValidationError) -> HttpError:
    first = error.errors(include_url=False, include_input=False)[0]
    steps = (f"[{p}]" if isinstance(p, int) else f".{p[:100]}" for p in first["loc"])
    param = "".join(steps)[1:] or None
    template = _PROBLEMS.get(first["type"], "is not valid: {message}")
    problem = template.format_map({"message": first["msg"], **first.get("ctx", {})})
    return HttpError(400, f"{f'`{param}`' if param else 'The body'} {problem}.", param)
