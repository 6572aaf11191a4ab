"""openapi.json describes every route, and requests are checked against it.

There, a string of the format "text" has at most 1 MB, and "x-problems" words a broken rule.
"""

import json
from functools import cache
from importlib import resources
from typing import Any

import fastjsonschema
import orjson

from sba_infer.service.responses import HttpError, Json
from sba_infer.service.routes import POSTS, VERSION, Deployment
from sba_infer.texts import MAX_TEXT_BYTES

_FILE = (resources.files(__package__) / "openapi.json").read_bytes()
_TYPES = {"array": "an array", "integer": "an integer", "object": "a JSON object", "null": "null"}


def document(served: Deployment) -> bytes:
    """The OpenAPI document of one server, which has only some of the POST routes."""
    api: Json = json.loads(_FILE)
    api["info"]["version"] = VERSION
    for path in POSTS.keys() - served.posts:
        del api["paths"][path]
    api["security"] = api["security"] if served.options.api_key else []
    embeddings = api["components"]["schemas"]["EmbeddingsRequest"]
    embeddings["properties"]["dimensions"]["enum"] = [served.model.dimension, None]
    return orjson.dumps(api)


def parse(path: str, raw: bytearray) -> Json:
    """A request's checked body, with the defaults filled in."""
    try:
        body: Json = _validator(path)(_decode(raw))
    except fastjsonschema.JsonSchemaValueException as error:
        raise _refusal(error) from None
    return body


@cache
def _validator(path: str) -> Any:
    def fits(text: str) -> bool:
        return len(text.encode(errors="surrogatepass")) <= MAX_TEXT_BYTES

    api = json.loads(_FILE)
    schema = api["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return fastjsonschema.compile(
        schema | {"components": api["components"]}, formats={"text": fits}
    )


def _decode(raw: bytearray) -> object:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        pass
    # orjson refuses a byte order mark and lone surrogates, such as JavaScript's half of an emoji.
    # The library takes both. NaN becomes a value of no JSON type, to be refused by its position.
    try:
        return json.loads(raw.decode("utf-8-sig"), parse_constant=lambda _: ...)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"The body is not valid JSON in UTF-8: {error}.") from None


def _refusal(error: Any) -> HttpError:
    place, rule, wanted = error.name, error.rule, error.rule_definition
    problem = error.message.removeprefix(f"{place} ").replace("None", "null")
    if rule == "required":
        place += "." + next(key for key in wanted if key not in error.value)
        problem = "is missing"
    elif rule == "additionalProperties":
        place += "." + next(key for key in error.value if key not in error.definition["properties"])
        problem = "is not a field of this request"
    elif rule == "type":
        types = [wanted] if isinstance(wanted, str) else wanted
        problem = "must be " + " or ".join(_TYPES.get(name, f"a {name}") for name in types)
    elif rule == "format":
        problem = "is over 1 MB. The model is for short texts: split or shorten it"
    problem = error.definition.get("x-problems", {}).get(rule, problem)
    param = place.removeprefix("data.")[:200] if place != "data" else None
    message = f"{f'`{param}`' if param else 'The body'} {problem}."
    return HttpError(413 if rule == "format" else 400, message, param)
