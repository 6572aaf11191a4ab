"""From a request's bytes to checked texts. Whatever is wrong is refused here, before any batch."""

import asyncio
import json
from typing import NoReturn, TypeVar

import orjson
from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request

from sba_infer.errors import InputError
from sba_infer.service.responses import Refusal, overloaded
from sba_infer.service.schemas import Body
from sba_infer.texts import MAX_TEXT_BYTES, check_text

B = TypeVar("B", bound=Body)

BODY_SECONDS = 20
HELD_BODIES = 16  # of the largest size, in one worker

_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a field of this request",
    "model_type": "must be a JSON object",
    "list_type": "must be an array",
    "too_short": "must hold two texts",
    "too_long": "must hold two texts",
}


class Intake:
    """Reads bodies, and bounds the bytes of those that are arriving or waiting for an answer."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._room = HELD_BODIES * max(max_bytes, MAX_TEXT_BYTES)

    async def read(self, request: Request) -> bytes:
        """The body, which the caller must `release`."""
        self._check_headers(request)
        chunks: list[bytes] = []
        size, more = 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await request.receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    chunk, more = message.get("body", b""), message.get("more_body", False)
                    chunks.append(chunk)
                    size += len(chunk)
                    self._room -= len(chunk)
                    self._check_size(size)
                    if self._room < 0:
                        raise overloaded()
        except BaseException as error:
            self.release(size)
            if isinstance(error, TimeoutError):
                raise Refusal(408, f"The body took over {BODY_SECONDS} seconds.") from None
            raise
        return b"".join(chunks)

    def release(self, size: int) -> None:
        self._room += size

    def _check_headers(self, request: Request) -> None:
        for name, value in request.scope["headers"]:
            if name == b"content-length":
                self._check_size(float(value))  # int() refuses thousands of leading zeros
            elif name == b"content-type":
                if value.partition(b";")[0].strip().lower() != b"application/json":
                    raise Refusal(415, "Send JSON, with Content-Type: application/json.")
            elif name == b"content-encoding" and value.lower() != b"identity":
                raise Refusal(415, "Send the body uncompressed, without Content-Encoding.")

    def _check_size(self, size: float) -> None:
        if size > self._max_bytes:
            raise Refusal(413, f"The body is over {self._max_bytes:,} bytes. Split the request.")


def parse(raw: bytes, kind: type[B], max_texts: int) -> tuple[B, list[str]]:
    try:
        body = kind.model_validate(_decode(raw))
    except ValidationError as error:
        raise _refusal(error) from None
    texts = body.all_texts()
    if len(texts) > max_texts:
        raise Refusal(
            413, f"The request has {len(texts):,} texts, and the limit is {max_texts:,}. Split it."
        )
    if len(raw) > MAX_TEXT_BYTES:
        for position, text in enumerate(texts):
            try:
                check_text(text, f"`{body.place(position)}`")
            except InputError as error:
                raise Refusal(413, str(error), body.place(position)) from None
    return body, texts


def _decode(raw: bytes) -> object:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        pass
    # orjson refuses a byte order mark and lone surrogates, such as JavaScript's half of an emoji.
    # The library takes both. NaN is let through, for the schema to refuse by its position.
    try:
        return json.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        _not_json(f"byte {error.start} is not UTF-8")
    except json.JSONDecodeError as error:
        _not_json(str(error))
    except RecursionError:
        _not_json("it is nested too deeply")
    except ValueError:
        _not_json("a number has too many digits")


def _not_json(cause: str) -> NoReturn:
    raise Refusal(400, f"The body is not valid JSON: {cause}.") from None


def _refusal(error: ValidationError) -> Refusal:
    first = error.errors(include_url=False, include_input=False, include_context=False)[0]
    param = "".join(f"[{p}]" if isinstance(p, int) else p[:100] for p in first["loc"]) or None
    problem = _PROBLEMS.get(first["type"]) or (
        first["msg"].removeprefix("Value error, ").replace("Input should", "must")
    )
    return Refusal(400, f"{f'`{param}`' if param else 'The body'} {problem}.", param)
