"""What each route asks of the model, and what it makes of the result, by the library's rules."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from sba_infer.model import Model, Scores, pipeline_of
from sba_infer.search.index import Index, hits_of
from sba_infer.service import schemas
from sba_infer.service.batching import Columns, Plan, Work
from sba_infer.service.responses import Refusal

Json = dict[str, Any]

HITS_PER_TEXT = 10  # a request may ask for this many hits for each of `max_texts`
_LARGE_INDEX = 20_000  # entries, from which one query takes about a millisecond


@dataclass(frozen=True)
class Operation:
    path: str
    summary: str
    request: type[schemas.Body]
    response: type[BaseModel]
    plan: Callable[[Any, int], Plan]  # from the body and its size; refuses what the schema cannot
    answer: Callable[[Any, Columns], Json]  # the last column says which texts were cut


def operations(model: Model, encode: Work, index: Index | None, max_texts: int) -> list[Operation]:
    if pipeline_of(model).labels:
        return [
            Operation(
                "/classify",
                "Give each text's class",
                schemas.ClassifyRequest,
                schemas.ClassifyResponse,
                lambda _, size: Plan(encode, size),
                partial(_classify, model),
            )
        ]
    offered = [
        Operation(
            "/score",
            "Score pairs of texts",
            schemas.ScoreRequest,
            schemas.ScoreResponse,
            lambda body, size: Plan(encode, size * (6 if body.attention else 1)),
            partial(_score, model),
        ),
        Operation(
            "/v1/embeddings",
            "Encode texts, as OpenAI's API does",
            schemas.EmbeddingsRequest,
            schemas.EmbeddingsResponse,
            partial(_plan_embeddings, encode, model.dimension),
            partial(_embeddings, name_of(model)),
        ),
    ]
    if index is not None:
        offered.append(
            Operation(
                "/search",
                "Find the index's best matches for each query",
                schemas.SearchRequest,
                schemas.SearchResponse,
                partial(_plan_search, model, index, HITS_PER_TEXT * max_texts),
                _search,
            )
        )
    return offered


def name_of(model: Model) -> str:
    # A folder's name need not be Unicode.
    return pipeline_of(model).path.name.encode(errors="replace").decode()


def encode(model: Model, texts: tuple[str, ...]) -> Columns:
    """Each text's vector, its count of tokens, and whether it is cut."""
    vectors, lengths, cut = pipeline_of(model).encode(texts)
    return vectors, lengths, _flags(cut, len(texts))


@dataclass(frozen=True)
class _Searching:
    """Equal for requests with the same options, which then share one pass over the index."""

    model: Model
    index: Index
    top_k: int
    min_score: float

    def __call__(self, texts: tuple[str, ...]) -> Columns:
        vectors, _, cut = encode(self.model, texts)
        return hits_of(self.index, texts, vectors, self.top_k, self.min_score), cut


def _flags(positions: list[int], count: int) -> list[bool]:
    flags = [False] * count
    for position in positions:
        flags[position] = True
    return flags


def _score(model: Model, body: schemas.ScoreRequest, encoded: Columns) -> Json:
    vectors, _, cut = encoded
    scores, bundle = (
        Scores.of(vectors[0::2].copy(), vectors[1::2].copy()),
        pipeline_of(model).bundle,
    )
    columns = scores.values, scores.matches(model.threshold), scores.probabilities(bundle)
    results = [
        {"score": score, "match": match, "probability": chance, "truncated": a or b}
        for score, match, chance, a, b in zip(
            *[column.tolist() for column in columns], cut[0::2], cut[1::2], strict=True
        )
    ]
    if body.attention:
        for result, pair in zip(results, body.pairs, strict=True):
            result["attention"] = [
                [{"token": token, "weight": weight} for token, weight in model.explain(text)]
                for text in pair
            ]
    return {"results": results}


def _plan_embeddings(
    encode: Work, dimension: int, body: schemas.EmbeddingsRequest, size: int
) -> Plan:
    if body.dimensions not in (None, dimension):
        raise Refusal(
            400,
            f"`dimensions` must be {dimension} or absent: this model's vectors cannot be resized.",
            "dimensions",
        )
    return Plan(encode, size + len(body.input) * dimension // 8)  # with writing the numbers


def _embeddings(name: str, body: schemas.EmbeddingsRequest, encoded: Columns) -> Json:
    rows, lengths, truncated = encoded
    if body.encoding_format == "base64":
        rows = [base64.b64encode(row).decode() for row in rows.astype("<f4", order="C")]
    data = [
        {"object": "embedding", "index": position, "embedding": row, "truncated": cut}
        for position, (row, cut) in enumerate(zip(rows, truncated, strict=True))
    ]
    tokens = int(lengths.sum())
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": name, "usage": usage}


def _plan_search(
    model: Model, index: Index, most_hits: int, body: schemas.SearchRequest, size: int
) -> Plan:
    hits = len(body.queries) * min(body.top_k, len(index))
    if hits > most_hits:
        raise Refusal(
            413,
            f"The request asks for {hits:,} hits, and the limit is {most_hits:,}. "
            "Split it, or lower `top_k`.",
            "top_k",
        )
    min_score = model.threshold if body.min_score is None else body.min_score
    # The pass over the index is counted low, since queries gain most by sharing it.
    cost = size + 8 * hits + len(body.queries) * len(index) // 512
    return Plan(_Searching(model, index, body.top_k, min_score), cost, len(index) > _LARGE_INDEX)


def _search(body: schemas.SearchRequest, found: Columns) -> Json:
    return {
        "results": [
            {"hits": [hit._asdict() for hit in hits], "truncated": cut}
            for hits, cut in zip(*found, strict=True)
        ]
    }


def _classify(model: Model, body: schemas.ClassifyRequest, encoded: Columns) -> Json:
    chances, _, truncated = encoded
    best = chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist()
    return {
        "results": [
            {"label": pipeline_of(model).labels[number], "probability": chance, "truncated": cut}
            for number, chance, cut in zip(*best, truncated, strict=True)
        ]
    }
