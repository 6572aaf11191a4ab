"""The ASGI application: the API key, routing, the shape of errors, and each request's metrics."""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import Callable
from importlib import resources
from time import perf_counter

from starlette.responses import HTMLResponse, Response
from starlette.types import Receive, Scope, Send

from sba_infer.service import OPEN_PATHS, openapi
from sba_infer.service.batching import Batcher
from sba_infer.service.metrics import Metrics
from sba_infer.service.parser import RequestParser
from sba_infer.service.responses import HttpError, json_response, overloaded
from sba_infer.service.routes import ROUTES, Deployment

# Without a pause, clients that retry at once would take the CPU from the accepted requests.
_REFUSAL_SECONDS = 0.1
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
)

_log = logging.getLogger("uvicorn.error")


class App:
    """A reload assigns `deployment`. A request reads it once, and so never sees two versions."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment, options = deployment, deployment.options
        self._metrics = metrics = Metrics(shared=options.workers > 1)
        self._batcher = Batcher(options.max_queue, metrics)
        self._parser = RequestParser(options.max_bytes, options.max_texts)
        # Digests are of one length, so a comparison does not even tell the key's.
        self._digest = options.api_key and hashlib.sha256(options.api_key.encode()).digest()
        docs, home = _page("docs.html"), _page("page.html")
        self._gets: dict[str, Callable[[Deployment], Response]] = {
            "/health": lambda _: json_response({"status": "ok"}),
            "/info": lambda served: json_response(served.info()),
            "/v1/models": lambda served: json_response(served.models()),
            "/metrics": lambda _: metrics.report(),
            "/openapi.json": lambda served: json_response(
                openapi.document(tuple(served.routes), served.model.dimension, bool(self._digest))
            ),
            "/docs": lambda _: docs,
            "/": lambda _: home,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, path, served = perf_counter(), scope["path"], self.deployment
        try:
            response = await self._respond(served, scope, receive)
        except HttpError as error:
            response = error.response()
        except Exception:
            _log.exception("A request to %r failed.", path)
            failure = HttpError(500, "The server failed on this request. Its log has the cause.")
            response = failure.response()
        await response(scope, receive, send)
        route = path if path in served.routes or path in self._gets else "other"
        self._metrics.request(route, response.status_code, perf_counter() - start)

    async def _respond(self, served: Deployment, scope: Scope, receive: Receive) -> Response:
        route = served.routes.get(path := scope["path"])
        if self._digest and path not in OPEN_PATHS:
            _check_key(scope, self._digest)
        if not (route or path in self._gets):
            paths = ", ".join([*served.routes, *self._gets])
            raise HttpError(404, f"{_why_missing(path, served)} The routes are {paths}")
        if scope["method"] not in (methods := ("POST",) if route else ("GET", "HEAD")):
            allowed = ", ".join(methods)
            raise HttpError(405, f"{path} takes {allowed}.", headers={"allow": allowed})
        if not route:
            return self._gets[path](served)
        if self._batcher.full:
            await asyncio.sleep(_REFUSAL_SECONDS)
            raise overloaded()
        raw = bytearray()
        try:
            await self._parser.read(scope, receive, raw)
            body, texts = self._parser.parse(raw, route.request)
            return await self._batcher.submit(texts, route.plan(served, body, len(raw)))
        finally:
            self._parser.release(raw)


def _check_key(scope: Scope, digest: bytes) -> None:
    header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
    scheme, _, key = header.partition(b" ")
    if scheme.lower() != b"bearer":
        raise HttpError(401, "This server needs its API key, as Authorization: Bearer KEY.")
    if not hmac.compare_digest(hashlib.sha256(key.strip()).digest(), digest):
        raise HttpError(401, "The API key is wrong.")


def _why_missing(path: str, served: Deployment) -> str:
    if path == "/classify":
        return "This model scores pairs and has no classes."
    if path not in ROUTES:
        return "There is no such route."
    if served.pipeline.labels:
        return "This model is a classifier."
    return "This server was started without --index."


def _page(name: str) -> Response:
    folder = resources.files(__package__)
    style = (folder / "style.css").read_text("utf-8")
    page = (folder / name).read_text("utf-8").replace("/* style.css */", style)
    return HTMLResponse(page, headers={"content-security-policy": _PAGE_POLICY})
