"""From each query's nearest rows to its hits: a conflict moves a hit down, or drops it."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sba_infer import conflicts
from sba_infer.conflicts import Conflict
from sba_infer.model import Model
from sba_infer.search.entries import Id, Stored

# A conflict takes back this share of what a hit's score has above the threshold. So it never puts
# a hit behind those under the threshold, which are not checked.
_PENALTY = 0.75
_WIDER = 8  # A search that must look further down takes this many times as many rows.
_DEEPEST = 1000  # It stops after this many, unless hits are being dropped.

from_json = json.JSONDecoder().raw_decode


class Hit(NamedTuple):
    """An entry that a search found."""

    id: Id
    text: str
    score: float  # Pearson's r of the query and `text`
    metadata: Any
    conflict: Conflict | None  # its `a` has the query's words, and its `b` the entry's
    truncated: bool  # whether the query or `text` was cut at max_tokens
    relevance: float  # what the order of hits goes by

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"conflict": self.conflict and self.conflict._asdict()}


# A row that may become a hit: its entry, its group, its score and its relevance.
Candidate = tuple[Stored, int, float, float]
# It takes some queries' positions and a count, and gives that many candidates each, best first.
# The last argument says whether every phrasing of an answer is one, or only the nearest.
Finder = Callable[[list[int], int, bool], list[list[Candidate]]]


def best_hits(
    model: Model, queries: Sequence[str], find: Finder, top_k: int, strict: bool
) -> list[list[Hit]]:
    """Each query's hits. Where conflicts leave too few, the search looks further down."""
    results: list[list[Hit]] = [[]] * len(queries)
    cut = truncated(model, queries)
    # A query whose hits may be dropped sees every phrasing, since the next may not conflict.
    for thorough in (False, True):
        pending = [n for n, query in enumerate(queries) if (strict or query in cut) == thorough]
        depth, last = top_k, top_k - 1 if thorough else 0
        while pending:
            found, unsettled = find(pending, depth, thorough), []
            checked = _checked(model, [queries[n] for n in pending], found, cut, strict)
            for number, candidates, hits in zip(pending, found, checked, strict=True):
                results[number] = hits[:top_k]
                has_more = len(candidates) >= depth and (thorough or depth < _DEEPEST)
                if has_more and (len(hits) <= last or hits[last].relevance < candidates[-1][3]):
                    unsettled.append(number)
            pending, depth = unsettled, depth * _WIDER
    return results


def truncated(model: Model, texts: Iterable[str]) -> set[str]:
    """Those of the texts that the model cuts at max_tokens."""
    tokenizer = model.pipeline.tokenizer
    # Normalizing may turn a character that is not ASCII into several.
    long = tuple({t for t in texts if len(t) * (1 if t.isascii() else 4) > tokenizer.max_tokens})
    return {long[position] for position in tokenizer.ids(long).truncated} if long else set()


def _checked(
    model: Model, queries: list[str], found: list[list[Candidate]], cut: set[str], strict: bool
) -> Iterable[list[Hit]]:
    """Each query's candidates as hits, best first and one for each group."""
    asked = [query for query, candidates in zip(queries, found, strict=True) for _ in candidates]
    texts = [entry.text for candidates in found for entry, _, _, _ in candidates]
    scores = [score for candidates in found for _, _, score, _ in candidates]
    threshold, threads = model.threshold, model.pipeline.threads
    least = -1 if strict else threshold
    reasons = iter(conflicts.decide(asked, texts, scores, least, model.checks, False, threads)[1])
    cut = cut | truncated(model, texts)
    for query, candidates in zip(queries, found, strict=True):
        hits: dict[int, Hit] = {}
        for (id, text, metadata), group, score, relevance in candidates:
            conflict, is_cut = next(reasons), query in cut or text in cut
            # The score of a cut text may have missed the difference, and then means nothing.
            if group in hits or (conflict and (strict or is_cut)):
                continue
            if conflict:
                relevance -= _PENALTY * (score - threshold)
            hits[group] = Hit(id, text, score, from_json(metadata)[0], conflict, is_cut, relevance)
        yield sorted(hits.values(), key=lambda hit: -hit.relevance)
