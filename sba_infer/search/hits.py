"""From each query's nearest rows to its hits: a conflict moves a hit down, or drops it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from sba_infer import conflicts
from sba_infer.arrays import Floats
from sba_infer.conflicts import Conflict
from sba_infer.model import Model
from sba_infer.search.entries import Id, State
from sba_infer.search.nearest import Ranker, Rows, nearest

# A conflict costs a hit this much relevance, divided by the count of its answer's phrasings: an
# answer with many, such as "book a flight", names a city in each only as an example.
_PENALTY = 0.05
_WIDER = 8  # A search that must look further down takes this many times as many rows.
_DEEPEST = 1000  # It stops after this many, unless hits are being dropped.
_REPEAT = 0.999  # A text scores at least this with its own vector of another precision.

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

    @property
    def columns(self) -> dict[str, Any]:
        """The metadata, as the columns of a table."""
        return self.metadata if isinstance(self.metadata, dict) else {"metadata": self.metadata}


Candidates = list[tuple[int, float, float]]  # rows with their score and relevance, best first


class Search(NamedTuple):
    """A search of one state of an index, for any queries."""

    model: Model
    state: State
    ranker: Ranker | None  # None if the index has no answers
    excluded: Rows
    min_score: float
    strict: bool

    def hits(self, texts: Sequence[str], vectors: Floats, top_k: int) -> list[list[Hit]]:
        """Each query's hits. Where conflicts leave too few, the search looks further down."""
        results: list[list[Hit]] = [[]] * len(texts)
        cut = truncated(self.model, texts)
        # A query whose hits may be dropped sees every phrasing, since the next may not conflict.
        for thorough in (False, True) if cut else (self.strict,):
            pending = [n for n, q in enumerate(texts) if (self.strict or q in cut) == thorough]
            depth, last = top_k, top_k - 1 if thorough else 0
            while pending:
                asked, unsettled = [texts[n] for n in pending], []
                queries = vectors if len(pending) == len(vectors) else vectors[pending]
                found = self._candidates(asked, queries, depth, thorough)
                checked = self._checked(asked, found, cut)
                for number, rows, hits in zip(pending, found, checked, strict=True):
                    results[number] = hits[:top_k]
                    has_more = len(rows) == depth and (thorough or depth < _DEEPEST)
                    if has_more and (len(hits) <= last or hits[last].relevance < rows[-1][2]):
                        unsettled.append(number)
                pending, depth = unsettled, depth * _WIDER
        return results

    def _candidates(
        self, texts: list[str], queries: Floats, count: int, every_phrasing: bool
    ) -> list[Candidates]:
        options = count, min(self.min_score, _REPEAT), self.model.pipeline.threads, self.excluded
        rounded = self.state.rounded
        if self.ranker:
            return list(self.ranker.rank(texts, queries, *options, rounded, every_phrasing))
        found = nearest(queries, self.state.vectors, *options, rounded=rounded)
        return [[(row, score, score) for row, score in pairs] for pairs in found]

    def _checked(
        self, queries: list[str], found: list[Candidates], cut: set[str]
    ) -> Iterator[list[Hit]]:
        """Each query's candidates as hits, best first and one for each answer."""
        model, state, ranker, _, min_score, strict = self
        entries, threads = state.entries, model.pipeline.threads
        a = [query for query, rows in zip(queries, found, strict=True) for _ in rows]
        b = [entries[row].text for rows in found for row, _, _ in rows]
        scores = [score for rows in found for _, score, _ in rows]
        least = -1 if strict else model.threshold
        reasons: Iterator[Conflict | None] = repeat(None)
        if scores and max(scores) >= least:
            reasons = iter(conflicts.decide(a, b, scores, least, model.checks, threads=threads)[1])
        cut = cut | truncated(model, b)
        for query, rows in zip(queries, found, strict=True):
            hits: dict[int, Hit] = {}
            for row, score, relevance in rows:
                (id, text, metadata), conflict = entries[row], next(reasons)
                is_cut = query in cut or text in cut
                if text == query:
                    score = relevance = 1.0
                # The score of a cut text may have missed the difference, and then means nothing.
                if score < min_score or (conflict and (strict or is_cut)):
                    continue
                answer = ranker.answers.item(row) if ranker else row
                if conflict:
                    relevance -= _PENALTY / (ranker.sizes.item(answer) if ranker else 1)
                hit = Hit(id, text, score, from_json(metadata)[0], conflict, is_cut, relevance)
                hits.setdefault(answer, hit)
            yield sorted(hits.values(), key=lambda hit: -hit.relevance)


def truncated(model: Model, texts: Iterable[str]) -> set[str]:
    """Those of the texts that the model cuts at max_tokens."""
    tokenizer = model.pipeline.tokenizer
    # Normalizing may turn a character that is not ASCII into several.
    long = tuple({t for t in texts if len(t) * (1 if t.isascii() else 4) > tokenizer.max_tokens})
    return {long[position] for position in tokenizer.ids(long).truncated} if long else set()
