"""An index on queries whose right answers are known, and on queries that have none."""

import json
import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sba_infer.data.faq import text_and_named_columns
from sba_infer.data.header import roles_of
from sba_infer.data.labels import parse_label
from sba_infer.data.rows import as_text, column, share
from sba_infer.data.table import ReadOptions, Table, open_table
from sba_infer.errors import InputError, counted, quoted
from sba_infer.evaluation.metrics import Metrics
from sba_infer.search.entries import Id
from sba_infer.search.index import Index, metadata_keys

log = logging.getLogger(__name__)

_TOP_K = 5
_FLOORS = [step / 20 for step in range(4, 20)]
_MOST_CONFUSED = 20


class Miss(NamedTuple):
    query: str
    label: str | None  # the right answer. None for a query that is off topic
    predicted: str
    text: str  # of the entry that was found
    score: float


class Confusion(NamedTuple):
    label: str
    predicted: str
    queries: int


@dataclass(frozen=True)
class SearchEvaluation:
    figures: Metrics
    floors: list[dict[str, float]]
    confused: list[Confusion]
    misses: list[Miss]
    off_topic_answered: list[Miss]


class Answers(NamedTuple):
    """What a file's labels name: a key of the metadata, or else the entries' texts or ids."""

    key: str | None
    by_id: dict[Id, str]


def read_queries(
    path: Path, options: ReadOptions, index: Index
) -> tuple[list[tuple[str, str]], Answers]:
    """Each query with its label, from the column whose values the index has."""
    with open_table(path, options, prose=False) as table:
        named = text_and_named_columns(table) if table.requested else []
        label, answers = _label_column(table, named[1:2] or table.columns, index)
        roles = roles_of(table.names)
        flags = named[2:3] or [
            p
            for p in table.columns
            if p != label
            and roles[p] in (("label",) if table.header else (None,))
            and all(parse_label(cell) is not None for cell in column(table.sample, p))
        ]
        table.columns = [p for p in table.columns if p not in (label, *flags)]
        text = (named or text_and_named_columns(table))[0]
        rows = table.read([text], label, lambda row, cells: (row.cells, *cells))
        # Of labelled pairs, only the matches say what the answer is.
        return [
            (q, a) for cells, q, a in rows if not flags or parse_label(cells[flags[0]])
        ], answers


def _label_column(table: Table, positions: list[int], index: Index) -> tuple[int, Answers]:
    entries = [*{entry.id: entry for entry in reversed(list(index))}.values()]  # the main questions
    kinds = [
        Answers(key, {e.id: _label(e.metadata, key) for e in entries})
        for key in metadata_keys(index)
    ]
    kinds.append(Answers(None, {entry.id: as_text(entry.text) for entry in entries}))
    kinds.append(Answers(None, {entry.id: str(entry.id) for entry in entries}))
    fits = []
    for answers in kinds:
        known = set(answers.by_id.values())
        for position in positions if len(table.columns) > 1 else ():
            cells = column(table.sample, position)
            if share(cells, known.__contains__) >= 0.5 and not (
                kinds[-1] is answers and {*cells} == {"0", "1"}
            ):
                # Metadata first, and of that the finest: an answer, not its category.
                rank = answers.key is not None, answers is not kinds[-1], len(known), position
                fits.append((rank, answers))
    if not fits:
        raise InputError(
            f"{table.name} has no column that names the index's answers. Beside each query, give "
            "its entry's answer, intent, question or id, as the indexed file has it."
        )
    rank, answers = max(fits, key=lambda fit: fit[0])
    return rank[-1], answers


def _label(metadata: Any, key: str) -> str:
    value = metadata.get(key) if isinstance(metadata, dict) else None
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else as_text(value)
    )


def evaluate_search(
    index: Index,
    queries: list[tuple[str, str]],
    answers: Answers,
    off_topic: list[str],
    mistakes: int,
) -> SearchEvaluation:
    """Takes (query, label) rows. The shares answered are those at the index's own floor."""
    if not queries:
        raise InputError("There are no queries with an answer to evaluate.")
    known = set(answers.by_id.values())
    if unknown := [label for _, label in queries if label not in known]:
        log.warning(
            f"Answers that the index lacks count as errors, in {counted(len(unknown), 'row')}, "
            f"such as {quoted(unknown[0])}. Queries with no answer belong in --off-topic."
        )
    best, ranks = list[Miss](), list[int]()
    rows = [*queries, *((text, None) for text in off_topic)]
    for (query, label), hits in zip(
        rows, index.search([text for text, _ in rows], _TOP_K, group_by=answers.key), strict=True
    ):
        found = [answers.by_id[hit.id] for hit in hits]
        ranks.append(found.index(label) if label in found else _TOP_K)
        first = (found[0], hits[0].text, hits[0].score) if hits else ("", "", -np.inf)
        best.append(Miss(query, label, *first))
    scores, others = np.split(np.array([row.score for row in best]), [len(queries)])
    places = np.array(ranks[: len(queries)])

    def shares(floor: float) -> dict[str, float]:
        answered = scores >= floor
        return {
            "min_score": floor,
            "right": float(np.mean(answered & (places == 0))),
            "wrong": float(np.mean(answered & (places > 0))),
            "unanswered": float(np.mean(~answered)),
        } | ({"off_topic_answered": float(np.mean(others >= floor))} if off_topic else {})

    answered = sorted((row for row in best if row.score >= index.min_score), key=lambda r: -r.score)
    wrong = [row for row in answered if row.label not in (None, row.predicted)]
    pairs = Counter((row.label or "", row.predicted) for row in wrong)
    return SearchEvaluation(
        figures={
            "queries": len(queries),
            **({"off_topic": len(off_topic)} if off_topic else {}),
            "top_1": float(np.mean(places == 0)),
            "top_5": float(np.mean(places < _TOP_K)),
            **shares(index.min_score),
        },
        floors=[shares(floor) for floor in sorted({*_FLOORS, index.min_score})],
        confused=[Confusion(*pair, count) for pair, count in pairs.most_common(_MOST_CONFUSED)],
        misses=wrong[:mistakes],
        off_topic_answered=[row for row in answered if row.label is None][:mistakes],
    )
