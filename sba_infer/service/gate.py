"""What every request passes through: the API key, the shape of errors, and the metrics."""

import hashlib
import hmac
import logging
from collections.abc import Collection
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sba_infer.service.metrics import Metrics
from sba_infer.service.responses import Refusal, error_response

# Probes need /health, and a browser cannot send a key for a page.
OPEN_PATHS = frozenset({"/", "/docs", "/openapi.json", "/health"})
HUNG_UP = 499  # as nginx logs it

_log = logging.getLogger("uvicorn.error")


class Gate:
    def __init__(
        self, app: ASGIApp, paths: Collection[str], api_key: str | None, metrics: Metrics
    ) -> None:
        self._app, self._paths, self._metrics = app, frozenset(paths), metrics
        # Digests are of one length, so a comparison does not even tell the key's.
        self._digest = None if api_key is None else hashlib.sha256(api_key.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status, path = perf_counter(), HUNG_UP, scope["path"]

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if self._digest and path not in OPEN_PATHS:
                _check_key(scope, self._digest)
            await self._app(scope, receive, noting)
        except ClientDisconnect:
            pass
        except Refusal as refusal:
            await error_response(refusal)(scope, receive, noting)
        except Exception:
            _log.exception("A request to %r failed.", path)
            failure = Refusal(500, "The server failed on this request. Its log has the cause.")
            await error_response(failure)(scope, receive, noting)
        route = path if path in self._paths else "other"
        self._metrics.request(route, status, perf_counter() - start)


def _check_key(scope: Scope, digest: bytes) -> None:
    header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
    scheme, _, key = header.partition(b" ")
    if scheme.lower() != b"bearer":
        raise Refusal(401, "This server needs its API key, as Authorization: Bearer KEY.")
    if not hmac.compare_digest(hashlib.sha256(key.strip()).digest(), digest):
        raise Refusal(401, "The API key is wrong.")
