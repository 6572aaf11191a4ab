"""What each POST route asks of the model, and what it makes of the result."""

import base64
import json
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np

from sba_infer.errors import SbaError
from sba_infer.model import Model
from sba_infer.pipeline import Scores
from sba_infer.search.index import Index
from sba_infer.service import ServiceOptions
from sba_infer.service.batching import Columns, Plan
from sba_infer.service.responses import HttpError, Json, check_limit

VERSION = metadata.version("sba-infer")
_AMPLIFIED = 10  # A request may ask for this many times `max_texts` hits, or `max_bytes` of checks.
_LARGE_INDEX = 20_000  # From this many entries, one query takes about a millisecond.
_LONG_ENTRY = 2_000  # From this many characters, so may the checks of its hits.


class Deployment:
    """A model with its index, and the routes that they can answer."""

    def __init__(self, model: Model, options: ServiceOptions) -> None:
        self.model, self.options, self.pipeline = model, options, model.pipeline
        self.name = model.path.name.encode(errors="replace").decode()  # it need not be Unicode
        self.index = index = None if options.index is None else Index.load(options.index, model)
        self.min_score = options.min_score
        if index is not None:
            index.prepare()
            self.min_score = index.min_score if self.min_score is None else self.min_score
            long = (len(entry.text) > _LONG_ENTRY for entry in index.state.entries)
            self.slow_index = len(index) > _LARGE_INDEX or any(long)
        self.posts = [path for path in POSTS if not self.why_missing(path)]

    def why_missing(self, path: str) -> str | None:
        if path not in POSTS:
            return "There is no such route."
        if self.pipeline.labels:
            return None if path == "/classify" else "This model is a classifier."
        if path == "/search" and self.index is None:
            return "This server was started without --index."
        return "This model scores pairs and has no classes." if path == "/classify" else None

    def encode(self, texts: tuple[str, ...]) -> Columns:
        """Each text's vector, its count of tokens, and whether it is truncated."""
        vectors, lengths, positions = self.pipeline.encode(texts)
        truncated = [False] * len(texts)
        for position in positions:
            truncated[position] = True
        return vectors, lengths, truncated

    def score(self, texts: tuple[str, ...]) -> Columns:
        """Each pair's result, for both of its texts. NumPy's calls are made once for a batch."""
        vectors, _, cut = self.encode(texts)
        scores = Scores.of(vectors[0::2].copy(), vectors[1::2].copy())
        found = self.model.compare_scored(texts[0::2], texts[1::2], scores)
        conflicts = [conflict and conflict._asdict() for conflict in found.conflict]
        numbers = found.score.tolist(), found.match.tolist(), found.probability.tolist()
        results = [
            {"score": r, "match": match, "probability": p, "conflict": why, "truncated": a or b}
            for r, match, p, why, a, b in zip(*numbers, conflicts, cut[::2], cut[1::2], strict=True)
        ]
        return [result for result in results for _ in "ab"], cut

    def search(self, texts: tuple[str, ...], *options: Any) -> Columns:
        """`where` comes as JSON. As a dict, {"a": 1} would share a batch with {"a": true}."""
        assert self.index is not None
        top_k, min_score, group_by, where, strict = options
        given = top_k, min_score, group_by, where and json.loads(where), strict
        vectors, _, truncated = self.encode(texts)
        try:
            return self.index.search_encoded(texts, vectors, *given), truncated
        except SbaError as error:  # a key that the metadata lacks
            param = "where" if group_by is None else None if where else "group_by"
            raise HttpError(400, str(error), param) from None

    def models(self) -> Json:
        card = {"id": self.name, "object": "model", "created": 0, "owned_by": "sba-infer"}
        return {"object": "list", "data": [card]}

    def info(self) -> Json:
        model, index, labels = self.model, self.index, self.pipeline.labels
        return {
            "model": self.name,
            "version": VERSION,
            "task": "classify" if labels else "similarity",
            **{k: getattr(model, k) for k in ("fingerprint", "backend", "precision", "dimension")},
            "threshold": None if labels else model.threshold,
            "checks": () if labels else model.checks,
            "labels": labels,
            "index_size": None if index is None else len(index),
            "answer_key": None if index is None else index.answer_key,
            "min_score": self.min_score,
            "threads": self.pipeline.threads,
            "max_tokens": self.pipeline.tokenizer.max_tokens,
            **{k: getattr(self.options, k) for k in ("workers", "max_texts", "max_bytes")},
        }


def _score(served: Deployment, body: Json, size: int) -> Plan:
    def answer(twice: list[Json], _: Any) -> Json:
        results = twice[::2]
        if body["attention"]:
            for result, pair in zip(results, body["pairs"], strict=True):
                result["attention"] = [
                    [{"token": token, "weight": weight} for token, weight in tokens]
                    for tokens in map(served.model.explain, pair)
                ]
        return {"results": results}

    texts = [text for pair in body["pairs"] for text in pair]
    return Plan(texts, served.score, answer, size * (6 if body["attention"] else 1))


def _embeddings(served: Deployment, body: Json, size: int) -> Plan:
    def answer(rows: Any, lengths: Any, truncated: list[bool]) -> Json:
        if body["encoding_format"] == "base64":
            rows = [base64.b64encode(row).decode() for row in rows.astype("<f4", order="C")]
        data = [
            {"object": "embedding", "index": position, "embedding": row, "truncated": cut}
            for position, (row, cut) in enumerate(zip(rows, truncated, strict=True))
        ]
        return {"object": "list", "data": data, **_usage(served, lengths)}

    if body.get("dimensions") not in (None, dimension := served.model.dimension):
        problem = f"must be {dimension} or absent: this model's vectors cannot be resized"
        raise HttpError(400, f"`dimensions` {problem}.", "dimensions")
    texts = [body["input"]] if isinstance(body["input"], str) else _texts(body["input"])
    return Plan(texts, served.encode, answer, size + 8 * len(texts))


def _rerank(served: Deployment, body: Json, size: int) -> Plan:
    def answer(vectors: Any, lengths: Any, cut: list[bool]) -> Json | list[Json]:
        found = served.model.compare_scored([query], texts, Scores.of(vectors[:1], vectors[1:]))
        order = np.lexsort((-found.score, -found.probability)).tolist()  # the score breaks ties
        results = []
        for n in order if bare else order[: int(body.get("top_n") or len(order))]:
            chance, why = found.probability.item(n), found.conflict[n]
            result = {"index": n, "score": chance}
            if not bare:
                result = {"index": n, "relevance_score": chance, "score": found.score.item(n)}
            result |= {"conflict": why and why._asdict(), "truncated": cut[0] or cut[n + 1]}
            if bare and body["return_text"]:
                result["text"] = texts[n]
            if not bare and body["return_documents"] not in (False, "false"):
                fields = given[n] if isinstance(given[n], dict) else {"text": given[n]}
                result["document"] = {k: v for k, v in fields.items() if isinstance(v, str)}
            results.append(result)
        return results if bare else {"results": results, **_usage(served, lengths)}

    bare = "documents" not in body  # as text-embeddings-inference takes it, and answers
    query, texts = body["query"], _texts(given := body["texts" if bare else "documents"])
    return Plan([query, *texts], served.encode, answer, size + _checks(served, [query], len(texts)))


def _search(served: Deployment, body: Json, size: int) -> Plan:
    def answer(found: Any, truncated: list[bool]) -> Json:
        results = [
            {"hits": [hit.as_json() for hit in hits], "truncated": cut}
            for hits, cut in zip(found, truncated, strict=True)
        ]
        return {"results": results}

    queries, top_k, entries = body["queries"], int(body["top_k"]), len(served.index or ())
    hits = len(queries) * min(top_k, entries)
    check_limit(hits, _AMPLIFIED * served.options.max_texts, "hits", "top_k")
    # The pass over the index is counted low, since queries gain most by sharing it.
    cost = size + _checks(served, queries, min(top_k, entries)) + len(queries) * entries // 512
    min_score = served.min_score if body.get("min_score") is None else body["min_score"]
    where = json.dumps(body["where"]) if body.get("where") else None
    filters = body.get("group_by"), where, body["strict"]
    # Filters read the metadata. A strict or a truncated query may be checked against many entries.
    slow = served.slow_index or any(filters) or size > 2 * served.pipeline.tokenizer.max_tokens
    return Plan(queries, served.search, answer, cost, (top_k, min_score, *filters), slow)


def _classify(served: Deployment, body: Json, size: int) -> Plan:
    def answer(chances: Any, _: Any, truncated: list[bool]) -> Json:
        best = chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist()
        results = [
            {"label": served.pipeline.labels[number], "probability": chance, "truncated": cut}
            for number, chance, cut in zip(*best, truncated, strict=True)
        ]
        return {"results": results}

    return Plan(body["texts"], served.encode, answer, size)


def _texts(documents: list[str | Json]) -> list[str]:
    return [each if isinstance(each, str) else each["text"] for each in documents]


def _usage(served: Deployment, lengths: Any) -> Json:
    tokens = int(lengths.sum())
    return {"model": served.name, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


def _checks(served: Deployment, queries: list[str], results: int) -> int:
    """The cost of so many results a query. The check reads the whole query again for each."""
    read = sum(map(len, queries)) * results
    check_limit(read, _AMPLIFIED * served.options.max_bytes, "characters of queries to compare")
    return read // 4 + 8 * len(queries) * results


# For each path, what makes a plan from a checked body and its size in bytes.
POSTS: dict[str, Callable[[Deployment, Json, int], Plan]] = {
    "/score": _score,
    "/search": _search,
    "/classify": _classify,
    "/v1/embeddings": _embeddings,
    **dict.fromkeys(("/v1/rerank", "/v2/rerank", "/rerank"), _rerank),
}
