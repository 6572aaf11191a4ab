"""The OpenAPI document of the routes that this server has."""

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from sba_infer.service import schemas
from sba_infer.service.answers import Json, Operation
from sba_infer.service.gate import OPEN_PATHS
from sba_infer.service.responses import ERRORS

_REFERENCE = "#/components/schemas/{model}"
_BODY_ERRORS = (400, 408, 413, 415, 429)


def document(operations: list[Operation], info: schemas.Info, keyed: bool) -> Json:
    def described(path: str, summary: str, content: Json, errors: tuple[int, ...] = ()) -> Json:
        locked = keyed and path not in OPEN_PATHS
        responses = {"200": {"description": "The answer.", "content": content}}
        for status in sorted((*errors, 401) if locked else errors):
            responses[str(status)] = {
                "description": ERRORS[status][1],
                "content": _json(schemas.ErrorResponse),
            }
        return {
            "operationId": path.rpartition("/")[2],
            "summary": summary,
            "responses": responses,
            "security": [{"key": []}] if locked else [],
        }

    paths: Json = {}
    for each in operations:
        post = described(each.path, each.summary, _json(each.response), _BODY_ERRORS)
        post["requestBody"] = {"required": True, "content": _json(each.request)}
        paths[each.path] = {"post": post}
    for path, summary, content in (
        ("/info", "Describe the model and the limits", _json(schemas.Info)),
        ("/health", "Say that the server is ready", _json(schemas.Health)),
        ("/metrics", "Give Prometheus's metrics", {"text/plain": {"schema": {"type": "string"}}}),
    ):
        paths[path] = {"get": described(path, summary, content)}

    components: Json = {"schemas": _schemas(operations, info.dimension)}
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "sba-infer", "version": info.version},
        "paths": paths,
        "components": components,
    }


def _json(body: type[BaseModel]) -> Json:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=body.__name__)}}}


def _schemas(operations: list[Operation], dimension: int) -> Json:
    bodies: list[type[BaseModel]] = [schemas.Info, schemas.Health, schemas.ErrorResponse]
    bodies += [body for each in operations for body in (each.request, each.response)]
    _, found = models_json_schema([(b, "validation") for b in bodies], ref_template=_REFERENCE)
    definitions: Json = found["$defs"]
    if embeddings := definitions.get(schemas.EmbeddingsRequest.__name__):
        embeddings["properties"]["dimensions"]["anyOf"][0]["const"] = dimension
    return definitions
