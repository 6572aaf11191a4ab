"""The routes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import metadata, resources

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from sba_infer.model import Model, pipeline_of
from sba_infer.search.index import Index
from sba_infer.service import answers, bodies, openapi, schemas
from sba_infer.service.batching import Batcher, Columns, Work
from sba_infer.service.gate import Gate
from sba_infer.service.metrics import CONTENT_TYPE, Metrics
from sba_infer.service.responses import Refusal, error_response, json_response, overloaded
from sba_infer.service.settings import Settings

Endpoint = Callable[[Request], Awaitable[Response]]

# Without a pause, clients that retry at once would take the CPU from the accepted requests.
_REFUSAL_SECONDS = 0.1
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
)


def create_app(model: Model, settings: Settings, encode: Work | None = None) -> ASGIApp:
    """`encode` lets the benchmark put another tokenizer and network behind the same server."""
    index = None if settings.index is None else Index.load(settings.index, model)
    metrics = Metrics(shared=settings.workers > 1)
    batcher = Batcher(settings.max_queue, metrics)
    intake = bodies.Intake(settings.max_bytes)
    encode = encode or partial(answers.encode, model)
    operations = answers.operations(model, encode, index, settings.max_texts)
    info = _info(model, index, settings)
    document = openapi.document(operations, info, keyed=settings.api_key is not None)

    def respond(operation: answers.Operation, body: schemas.Body, columns: Columns) -> Response:
        if cut := sum(columns[-1]):
            metrics.truncated.inc(cut)
        return json_response(operation.answer(body, columns))

    async def answer(operation: answers.Operation, request: Request) -> Response:
        if batcher.full:
            await asyncio.sleep(_REFUSAL_SECONDS)
            raise overloaded()
        raw = await intake.read(request)
        try:
            body, texts = bodies.parse(raw, operation.request, settings.max_texts)
            plan = operation.plan(body, len(raw))
            return await batcher.submit(texts, plan, partial(respond, operation, body))
        finally:
            intake.release(len(raw))

    async def report(_: Request) -> Response:
        return Response(metrics.report(), media_type=CONTENT_TYPE)

    gets = {
        "/health": _always(json_response({"status": "ok"})),
        "/info": _always(json_response(info.model_dump())),
        "/metrics": report,
        "/openapi.json": _always(json_response(document)),
        "/docs": _always(_page("docs.html")),
        "/": _always(_page("page.html")),
    }
    routes = [
        *(_Route(each.path, partial(answer, each), methods=["POST"]) for each in operations),
        *(_Route(path, endpoint) for path, endpoint in gets.items()),
    ]
    paths = [route.path for route in routes]
    router = Router(routes, redirect_slashes=False, default=partial(_not_found, paths))
    return Gate(router, paths, settings.api_key, metrics)


class _Route(Route):
    """Refuses another method in JSON, as every other error is."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if self.methods and scope["method"] not in self.methods:
            allowed = ", ".join(sorted(self.methods))
            app = error_response(Refusal(405, f"{self.path} takes {allowed}."), {"allow": allowed})
        await app(scope, receive, send)


async def _not_found(paths: list[str], scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"] == "/classify":
        cause = "This model scores pairs and has no classes."
    elif "/classify" in paths and scope["path"] in ("/score", "/v1/embeddings", "/search"):
        cause = "This model is a classifier."
    elif scope["path"] == "/search":
        cause = "This server was started without --index."
    else:
        cause = "There is no such route."
    raise Refusal(404, f"{cause} The routes are {', '.join(paths)}")


def _always(response: Response) -> Endpoint:
    async def endpoint(_: Request) -> Response:
        return response

    return endpoint


def _page(name: str) -> Response:
    folder = resources.files(__package__)
    style = (folder / "style.css").read_text("utf-8")
    page = (folder / name).read_text("utf-8").replace("/* style.css */", style)
    return HTMLResponse(page, headers={"content-security-policy": _PAGE_POLICY})


def _info(model: Model, index: Index | None, settings: Settings) -> schemas.Info:
    return schemas.Info(
        model=answers.name_of(model),
        version=metadata.version("sba-infer"),
        task="classify" if pipeline_of(model).labels else "similarity",
        fingerprint=model.fingerprint,
        backend=model.backend,
        precision=model.precision,
        dimension=model.dimension,
        threshold=None if pipeline_of(model).labels else model.threshold,
        labels=list(pipeline_of(model).labels),
        index_size=None if index is None else len(index),
        workers=settings.workers,
        threads=pipeline_of(model).threads,
        max_tokens=pipeline_of(model).tokenizer.max_tokens,
        max_texts=settings.max_texts,
        max_bytes=settings.max_bytes,
    )
