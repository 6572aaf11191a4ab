"""What each route asks of the model, and what it makes of the result, by the library's rules."""

import base64
import json
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from sba_infer.errors import SbaError
from sba_infer.model import Model
from sba_infer.pipeline import Scores
from sba_infer.search.index import Index, hits_of
from sba_infer.service import ServiceOptions, schemas
from sba_infer.service.batching import Columns, Plan, Work
from sba_infer.service.responses import HttpError, Json

VERSION = metadata.version("sba-infer")
HITS_PER_TEXT = 10  # a request may ask for this many hits for each of `max_texts`
_LARGE_INDEX = 20_000  # entries, from which one query takes about a millisecond


class Deployment:
    """A model with its index, and the routes that they can answer."""

    def __init__(self, model: Model, options: ServiceOptions, work: Work | None = None) -> None:
        self.model, self.options, self.pipeline = model, options, model.pipeline
        self.index = None if options.index is None else Index.load(options.index, model)
        self.encode = work or partial(encode, model)
        # A folder's name need not be Unicode.
        self.name = self.pipeline.path.name.encode(errors="replace").decode()
        paths = {"/classify"} if self.pipeline.labels else ROUTES.keys() - {"/classify"}
        self.min_score = options.min_score
        if self.index is None:
            paths.discard("/search")
        elif self.min_score is None:
            self.min_score = self.index.min_score
        self.routes = {path: route for path, route in ROUTES.items() if path in paths}

    def score(self, texts: tuple[str, ...]) -> Columns:
        """Each pair's result, for both of its texts. NumPy's calls are made once for a batch."""
        vectors, _, cut = self.encode(texts)
        scores = Scores.of(vectors[0::2].copy(), vectors[1::2].copy())
        found = self.model.compare_scored(texts[0::2], texts[1::2], scores)
        matches, chances = found.match.tolist(), found.probability.tolist()
        rows = zip(scores.values.tolist(), matches, chances, cut[0::2], cut[1::2], strict=True)
        results = [
            {"score": score, "match": match, "probability": chance, "truncated": a or b}
            for score, match, chance, a, b in rows
        ]
        return [result for result in results for _ in "ab"], cut

    def search(
        self, texts: tuple[str, ...], top_k: int, min_score: float, group_by: str | None, where: str
    ) -> Columns:
        """`where` is JSON. As a dict, {"a": 1} would share a batch with {"a": true}."""
        assert self.index is not None
        vectors, _, truncated = self.encode(texts)
        wanted = json.loads(where) if where else None
        try:
            found = hits_of(self.index, texts, vectors, top_k, min_score, group_by, wanted)
        except SbaError as error:  # a key that the metadata lacks
            param = "where" if group_by is None else None if where else "group_by"
            raise HttpError(400, str(error), param) from None
        return found, truncated

    def models(self) -> Json:
        card = {"id": self.name, "object": "model", "created": 0, "owned_by": "sba-infer"}
        return {"object": "list", "data": [card]}

    def info(self) -> Json:
        model, labels = self.model, self.pipeline.labels
        return schemas.Info(
            model=self.name,
            version=VERSION,
            task="classify" if labels else "similarity",
            fingerprint=model.fingerprint,
            backend=model.backend,
            precision=model.precision,
            dimension=model.dimension,
            threshold=None if labels else model.threshold,
            labels=list(labels),
            index_size=None if self.index is None else len(self.index),
            min_score=self.min_score,
            workers=self.options.workers,
            threads=self.pipeline.threads,
            max_tokens=self.pipeline.tokenizer.max_tokens,
            max_texts=self.options.max_texts,
            max_bytes=self.options.max_bytes,
        ).model_dump()


class Route(NamedTuple):
    summary: str
    request: type[schemas.Body]
    response: type[BaseModel]
    plan: Callable[[Deployment, Any, int], Plan]  # from a body and its size in bytes


ROUTES: dict[str, Route] = {}


def _post(path: str, summary: str, response: type[BaseModel]) -> Callable[..., Any]:
    """Registers a route. As in FastAPI, the annotation of `body` is the request's schema."""

    def register(plan: Callable[..., Plan]) -> Callable[..., Plan]:
        ROUTES[path] = Route(summary, plan.__annotations__["body"], response, plan)
        return plan

    return register


def encode(model: Model, texts: tuple[str, ...]) -> Columns:
    """Each text's vector, its count of tokens, and whether it is truncated."""
    vectors, lengths, positions = model.pipeline.encode(texts)
    truncated = [False] * len(texts)
    for position in positions:
        truncated[position] = True
    return vectors, lengths, truncated


@_post("/score", "Score pairs of texts", schemas.ScoreResponse)
def _score(served: Deployment, body: schemas.ScoreRequest, size: int) -> Plan:
    def answer(twice: list[Json], _: Any) -> Json:
        results = twice[::2]
        if body.attention:
            explain = served.model.explain
            for result, pair in zip(results, body.pairs, strict=True):
                result["attention"] = [
                    [{"token": token, "weight": weight} for token, weight in explain(text)]
                    for text in pair
                ]
        return {"results": results}

    return Plan(served.score, answer, size * (6 if body.attention else 1))


@_post("/v1/embeddings", "Encode texts, as OpenAI's API does", schemas.EmbeddingsResponse)
def _embeddings(served: Deployment, body: schemas.EmbeddingsRequest, size: int) -> Plan:
    def answer(rows: Any, lengths: Any, truncated: list[bool]) -> Json:
        if body.encoding_format == "base64":
            rows = [base64.b64encode(row).decode() for row in rows.astype("<f4", order="C")]
        data = [
            {"object": "embedding", "index": position, "embedding": row, "truncated": cut}
            for position, (row, cut) in enumerate(zip(rows, truncated, strict=True))
        ]
        return {"object": "list", "data": data, "model": served.name, "usage": _usage(lengths)}

    if body.dimensions not in (None, dimension := served.model.dimension):
        problem = f"must be {dimension} or absent: this model's vectors cannot be resized"
        raise HttpError(400, f"`dimensions` {problem}.", "dimensions")
    writing = len(body.input) * dimension // 8
    return Plan(served.encode, answer, size + writing)


@_post("/v2/rerank", "Rank documents, for Cohere's newer clients", schemas.RerankResponse)
@_post("/v1/rerank", "Rank documents, as Cohere's and Jina's APIs do", schemas.RerankResponse)
def _rerank(served: Deployment, body: schemas.RerankRequest, size: int) -> Plan:
    def answer(vectors: Any, lengths: Any, truncated: list[bool]) -> Json:
        scores = Scores.of(vectors[:1], vectors[1:])
        chances = served.model.compare_scored(
            (body.query,), [d.text for d in body.documents], scores
        ).probability
        results = []
        # The score breaks ties, where the calibration is flat.
        for row in np.lexsort((-scores.values, -chances))[: body.top_n].tolist():
            result = {
                "index": row,
                "relevance_score": float(chances[row]),
                "score": float(scores.values[row]),
                "truncated": truncated[0] or truncated[row + 1],
            }
            if body.return_documents is not False:
                result["document"] = {k: v for k, v in body.documents[row] if isinstance(v, str)}
            results.append(result)
        return {"results": results, "model": served.name, "usage": _usage(lengths)}

    return Plan(served.encode, answer, size + 8 * len(body.documents))


def _usage(lengths: Any) -> Json:
    tokens = int(lengths.sum())
    return {"prompt_tokens": tokens, "total_tokens": tokens}


@_post("/search", "Find the index's best matches for each query", schemas.SearchResponse)
def _search(served: Deployment, body: schemas.SearchRequest, size: int) -> Plan:
    def answer(found: Any, truncated: list[bool]) -> Json:
        results = [
            {"hits": [hit._asdict() for hit in hits], "truncated": cut}
            for hits, cut in zip(found, truncated, strict=True)
        ]
        return {"results": results}

    entries = len(served.index or ())
    hits = len(body.queries) * min(body.top_k, entries)
    if hits > (most := HITS_PER_TEXT * served.options.max_texts):
        problem = f"The request asks for {hits:,} hits, and the limit is {most:,}."
        raise HttpError(413, f"{problem} Split it, or lower `top_k`.", "top_k")
    min_score = served.min_score if body.min_score is None else body.min_score
    # The pass over the index is counted low, since queries gain most by sharing it.
    cost = size + 8 * hits + len(body.queries) * entries // 512
    where = json.dumps(body.where) if body.where else ""
    slow = entries > _LARGE_INDEX or bool(body.group_by or where)  # these read the metadata
    return Plan(served.search, answer, cost, (body.top_k, min_score, body.group_by, where), slow)


@_post("/classify", "Give each text's class", schemas.ClassifyResponse)
def _classify(served: Deployment, body: schemas.ClassifyRequest, size: int) -> Plan:
    def answer(chances: Any, _: Any, truncated: list[bool]) -> Json:
        best = chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist()
        results = [
            {"label": served.pipeline.labels[number], "probability": chance, "truncated": cut}
            for number, chance, cut in zip(*best, truncated, strict=True)
        ]
        return {"results": results}

    return Plan(served.encode, answer, size)
