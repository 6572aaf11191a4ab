"""The OpenAPI document of the routes that this server has."""

from functools import cache

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from sba_infer.service import OPEN_PATHS, schemas
from sba_infer.service.responses import ERRORS, Json
from sba_infer.service.routes import ROUTES, VERSION

_REFERENCE = "#/components/schemas/{model}"
_BODY_ERRORS = (400, 408, 413, 415, 429)
_GETS: Json = {
    "/v1/models": ("List the model, as OpenAI's API does", None, schemas.ModelList),
    "/info": ("Describe the model and the limits", None, schemas.Info),
    "/health": ("Say that the server is ready", None, schemas.Health),
    "/metrics": ("Give Prometheus's metrics", None, None),
}


@cache
def document(posts: tuple[str, ...], dimension: int, keyed: bool) -> Json:
    bodies: set[type[BaseModel]] = {schemas.ErrorResponse}

    def content(body: type[BaseModel] | None) -> Json:
        if body is None:
            return {"text/plain": {"schema": {"type": "string"}}}
        bodies.add(body)
        return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=body.__name__)}}}

    def item(path: str) -> Json:
        summary, request, response = _GETS.get(path) or ROUTES[path][:3]
        locked = keyed and path not in OPEN_PATHS
        responses = {"200": {"description": "The answer.", "content": content(response)}}
        for status in sorted((_BODY_ERRORS if request else ()) + ((401,) if locked else ())):
            error = content(schemas.ErrorResponse)
            responses[str(status)] = {"description": ERRORS[status][1], "content": error}
        name = path.removeprefix("/v1")[1:].replace("/", "_")
        operation: Json = {"operationId": name, "summary": summary}
        operation |= {"responses": responses, "security": [{"key": []}] if locked else []}
        if request:
            operation["requestBody"] = {"required": True, "content": content(request)}
        return {"post" if request else "get": operation}

    items = {path: item(path) for path in (*posts, *_GETS)}
    _, found = models_json_schema([(b, "validation") for b in bodies], ref_template=_REFERENCE)
    components = {"schemas": found["$defs"]}
    if embeddings := found["$defs"].get(schemas.EmbeddingsRequest.__name__):
        embeddings["properties"]["dimensions"]["anyOf"][0]["const"] = dimension
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    about = {"title": "sba-infer", "version": VERSION}
    return {"openapi": "3.1.0", "info": about, "paths": items, "components": components}
