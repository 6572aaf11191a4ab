"""An index on queries whose right answers are known, and on queries that have none."""

import logging
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from sba_infer.conflicts import Conflict
from sba_infer.errors import InputError, counted, quoted
from sba_infer.evaluation.findings import Findings, Row, marked
from sba_infer.evaluation.metrics import Share
from sba_infer.evaluation.queries import Labels, label_of
from sba_infer.search.hits import Hit
from sba_infer.search.index import Index

log = logging.getLogger(__name__)

_FLOORS = [step / 20 for step in range(4, 20)]
_MOST_CONFUSED = 20


class Miss(NamedTuple):
    """A query with its best hit, if it has any."""

    query: str
    label: str | None  # the right answer, or None for a query that is off topic
    predicted: str = ""
    text: str = ""
    score: float | None = None
    conflict: Conflict | None = None


def evaluate_search(
    index: Index, rows: list[tuple[str, str]], labels: Labels, off_topic: list[str], mistakes: int
) -> Findings:
    """Takes (query, label) rows. The shares answered are those at the index's own floor."""
    if unlabelled := [query for query, label in rows if not label]:
        log.info(f"Queries with no answer count as off topic: {len(unlabelled):,} of them.")
    renamed, names = _answers(index, labels)
    labels = {id: renamed.get(label, label) for id, label in labels.items()}
    queries = [Miss(query, renamed.get(label, label)) for query, label in rows if label]
    _check(index, queries, set(labels.values()))
    count = len(queries)
    queries += (Miss(text, None) for text in (*off_topic, *unlabelled))

    def with_hit(row: Miss, hits: list[Hit]) -> Miss:
        found = ((labels[hit.id], hit.text, hit.score, hit.conflict) for hit in hits)
        return Miss(row.query, row.label, *next(found, ()))

    texts = [row.query for row in queries]
    vectors = index.model.encode(texts)
    top = index.search_encoded(texts, vectors, 5, -1)
    first = list(map(with_hit, queries, top))
    # The best hit may be under a floor that another reaches, so such queries are searched again.
    answers, best = {}, first
    for floor in sorted({*_FLOORS, index.min_score}):
        again = [n for n, row in enumerate(best) if row.score is not None and row.score < floor]
        results = index.search_encoded([texts[n] for n in again], vectors[again], 1, floor)
        answers[floor] = best = list(best)
        for n, hits in zip(again, results, strict=True):
            best[n] = with_hit(best[n], hits)

    own, figures = answers[index.min_score], dict[str, float | None](queries=count)
    if queries[count:]:
        figures["off_topic"] = len(queries) - count
    for k in (1, 5):
        near = (queries[n].label in [labels[hit.id] for hit in top[n][:k]] for n in range(count))
        figures[f"top_{k}"] = Share(np.fromiter(near, bool))
    floors = [_shares(floor, best) for floor, best in answers.items()]
    found = Findings(figures | _shares(index.min_score, own), {"floors": floors})
    floors = marked(floors, "min_score", index.min_score, "the index's")
    found.show("Floors to choose from, for --min-score", floors)
    unanswered = [first[n] for n in range(count) if own[n].score is None]
    _add_mistakes(found, own, unanswered, names, mistakes)
    return found


def _add_mistakes(
    found: Findings, queries: list[Miss], unanswered: list[Miss], names: dict[str, str], most: int
) -> None:
    """Programs get the labels, and people their `names`."""

    def named(label: str | None, predicted: str, heading: str = "entry given") -> Row:
        return {"right entry": names.get(label or "", label), heading: names.get(predicted)}

    answered = sorted((q for q in queries if q.score is not None), key=lambda q: -(q.score or 0))
    wrong = [row for row in answered if row.label not in (None, row.predicted)]
    pairs = Counter((row.label, row.predicted) for row in wrong).most_common(_MOST_CONFUSED)
    found.details["confused"] = [{"label": a, "predicted": b, "queries": n} for (a, b), n in pairs]
    found.show("Entries most often confused", [named(*pair) | {"queries": n} for pair, n in pairs])

    def add(key: str, title: str, heading: str, misses: list[Miss]) -> None:
        found.details[key] = misses = misses[:most]
        rows = [
            {"score": score, "query": query, **named(label, given, heading), "conflict": conflict}
            for query, label, given, _, score, conflict in misses
        ]
        found.show(title, rows, [(miss.query, miss.text) for miss in misses])

    off_topic = [row for row in answered if row.label is None]
    add("misses", "Most confident wrong answers", "entry given", wrong)
    add("unanswered_queries", "Unanswered queries", "nearest entry", unanswered)
    add("off_topic_misses", "Most confident answers to off-topic queries", "entry given", off_topic)


def _shares(floor: float, rows: list[Miss]) -> dict[str, float]:
    answered = np.array([row.score is not None for row in rows])
    right = np.array([row.label == row.predicted for row in rows])
    on_topic = np.array([row.label is not None for row in rows])
    return {
        "min_score": floor,
        "right": Share(right[on_topic]),
        "wrong": Share((answered & ~right)[on_topic]),
        "unanswered": Share(~answered[on_topic]),
    } | ({} if on_topic.all() else {"off_topic_answered": Share(answered[~on_topic])})


def _answers(index: Index, labels: Labels) -> tuple[dict[str, str], dict[str, str]]:
    """One label for all those of an answer, and for each label its answer's first question.

    A query that names one question is also answered rightly by another with the same answer. A
    label of several answers, as a category is, stays as it is.
    """
    key, firsts = index.answer_key or "", dict[object, tuple[str, str]]()
    answers = defaultdict[str, set[tuple[str, str]]](set)
    for id, text, metadata in index:
        answer = (label_of(metadata, key) or (id,)) if key else labels[id]
        answers[labels[id]].add(firsts.setdefault(answer, (labels[id], text)))
    if any(len(its) > 1 for its in answers.values()):
        return {}, {label: label for label in answers}
    first = {label: its.pop() for label, its in answers.items()}
    return {label: pair[0] for label, pair in first.items()}, dict(first.values())


def _check(index: Index, queries: list[Miss], known: set[str]) -> None:
    if not queries:
        raise InputError("There are no queries with an answer to evaluate.")
    indexed = {entry.text for entry in index}
    if copied := sum(row.query in indexed for row in queries):
        log.info(f"The index holds {copied:,} of the queries word for word, and always finds them.")
    if unknown := [row.label or "" for row in queries if row.label not in known]:
        log.warning(
            f"Answers that the index lacks count as errors, in {counted(len(unknown), 'row')}, "
            f"such as {quoted(unknown[0])}. Queries with no answer belong in --off-topic."
        )
