"""The ASGI application: who may ask, the routes, and each request's metrics.

Starlette's router and body limit would add a sixth or more to the time of a small request.
"""

import asyncio
import hashlib
import hmac
import logging
import re
from collections.abc import Callable
from importlib import resources
from time import perf_counter
from typing import Any

from sba_infer.service import openapi
from sba_infer.service.batching import Batcher
from sba_infer.service.metrics import Metrics
from sba_infer.service.query_log import QueryLog
from sba_infer.service.responses import HttpError, Json, Response, check_limit, overloaded, to_json
from sba_infer.service.routes import POSTS, Deployment

# These need no key: probes need /health, and a browser cannot send one for a page.
_OPEN_PATHS = frozenset({"/", "/docs", "/openapi.json", "/health"})
# Without a pause, clients that retry at once would take the CPU from the accepted requests.
_REFUSAL_SECONDS = 0.1
_PAGE_POLICY = (
    b"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    b"connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
)

_log = logging.getLogger("uvicorn.error")


class App:
    """A reload assigns `deployment`. A request reads it once, and so never sees two versions."""

    def __init__(self, deployment: Deployment, queries: QueryLog | None = None) -> None:
        self.deployment, self._queries = deployment, queries
        self._options = options = deployment.options
        self._metrics = metrics = Metrics(shared=options.workers > 1)
        self._batcher = Batcher(options, metrics)
        # Digests are of one length, so a comparison does not even tell the key's.
        self._digest = options.api_key and hashlib.sha256(options.api_key.encode()).digest()
        names = "|".join(map(re.escape, options.allow_host)).replace(r"\*", ".*") or ".*"
        self._hosts = re.compile(rf"({names})\.?(:\d+)?".encode(), re.IGNORECASE)
        self._gets: dict[str, Callable[[Deployment], Response]] = {
            "/health": lambda _: Response(b'{"status":"ok"}'),
            "/info": lambda served: Response(to_json(served.info())),
            "/v1/models": lambda served: Response(to_json(served.models())),
            "/metrics": lambda _: Response(metrics.report(), b"text/plain; version=0.0.4"),
            "/openapi.json": lambda served: Response(openapi.document(served)),
            "/docs": lambda _: _page("docs.html"),
            "/": lambda _: _page("page.html"),
        }

    async def __call__(self, scope: Json, receive: Any, send: Any) -> None:
        start, path = perf_counter(), scope["path"]
        try:
            response = await self._respond(self.deployment, scope, receive)
        except HttpError as error:
            response = error.response()
        except Exception:
            _log.exception("A request to %r failed.", path)
            response = HttpError(500, "The server failed. Its log has the cause.").response()
        status, headers = response.status, response.headers()
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body})
        route = path if path in POSTS or path in self._gets else "other"
        self._metrics.request(route, status, perf_counter() - start)
        if self._queries:
            await self._queries.write()

    async def _respond(self, served: Deployment, scope: Json, receive: Any) -> Response:
        path, headers = scope["path"], dict(scope["headers"])
        self._admit(path, headers)
        if not (get := self._gets.get(path)) and path not in served.posts:
            paths = ", ".join([*served.posts, *self._gets])
            raise HttpError(404, f"{served.why_missing(path)} The routes are {paths}")
        if scope["method"] not in (methods := ("GET", "HEAD") if get else ("POST",)):
            allow = b"allow", ", ".join(methods).encode()
            raise HttpError(405, f"{path} takes {methods[0]}.", headers=(allow,))
        if get:
            return get(served)
        if self._batcher.full:
            await asyncio.sleep(_REFUSAL_SECONDS)
            raise overloaded()
        raw = await self._read(headers, scope, receive)
        plan = POSTS[path](served, openapi.parse(path, raw), len(raw))
        check_limit(len(plan.texts), self._options.max_texts, "texts")
        answer = await self._batcher.submit(plan, len(raw))
        if path == "/search":
            self._metrics.searched(answer["results"])
            if self._queries:
                self._queries.add(plan.texts, answer["results"])
        return Response(to_json(answer))

    def _admit(self, path: str, headers: dict[bytes, bytes]) -> None:
        if (host := headers.get(b"host")) and not self._hosts.fullmatch(host):
            name = host[:100].decode(errors="replace")
            raise HttpError(403, f"This server is not {name}. If it is, pass it to --allow-host.")
        if self._digest and path not in _OPEN_PATHS:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer":
                raise HttpError(401, "This server needs its API key, as Authorization: Bearer KEY.")
            if not hmac.compare_digest(hashlib.sha256(key.strip()).digest(), self._digest):
                raise HttpError(401, "The API key is wrong.")

    async def _read(self, headers: dict[bytes, bytes], scope: Json, receive: Any) -> bytearray:
        kind = headers.get(b"content-type", b"application/json").partition(b";")[0]
        if kind.strip().lower() != b"application/json":
            raise HttpError(415, "Send JSON, with Content-Type: application/json.")
        if headers.get(b"content-encoding", b"identity").lower() != b"identity":
            raise HttpError(415, "Send the body uncompressed, without Content-Encoding.")
        # int() would refuse thousands of leading zeros.
        raw, more, size = bytearray(), True, float(headers.get(b"content-length", 0))
        while max(size, len(raw)) <= self._options.max_bytes:
            if not more:
                return raw
            if (message := await receive())["type"] == "http.disconnect":
                raise HttpError(499, "The client left.")
            if "refusal" in scope["state"]:  # the connection has cut the body short
                raise scope["state"].pop("refusal")
            raw += message["body"]
            more = message["more_body"]
        raise HttpError(413, f"The body is over {self._options.max_bytes:,} bytes. Split it.")


def _page(name: str) -> Response:
    folder = resources.files(__package__)
    style = (folder / "style.css").read_bytes()
    page = (folder / name).read_bytes().replace(b"/* style.css */", style)
    policy = b"content-security-policy", _PAGE_POLICY
    return Response(page, b"text/html; charset=utf-8", extra=(policy,))
