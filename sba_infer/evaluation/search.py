"""An index on queries whose right answers are known, and on queries that have none."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sba_infer.data.columns import every_text_column
from sba_infer.data.faq import Faq, text_and_named_columns
from sba_infer.data.header import bare_name, roles_of
from sba_infer.data.labels import parse_grade, parse_label
from sba_infer.data.rows import as_text, column, share
from sba_infer.data.table import ReadOptions, Table, open_table
from sba_infer.data.writing import as_json_text
from sba_infer.errors import InputError, counted, quoted
from sba_infer.evaluation.metrics import Metrics
from sba_infer.search.entries import Id
from sba_infer.search.index import Index

log = logging.getLogger(__name__)

_TOP_K = 5
_FLOORS = [step / 20 for step in range(4, 20)]
_MOST_CONFUSED = 20
_QUERY_ROLES = ("text", "first", "second")
_ENTRY_ID = re.compile("faq|question|answer|entry|expected|gold|correct|match|标准|问题|答案|知识")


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
    with open_table(path, options, prose=False, whole_rows="streamed") as table:
        named = text_and_named_columns(table) if table.requested else []
        label, answers = _label_column(table, named[1:2] or table.columns, index)
        flags = named[2:3] or _flag_columns(table, label)
        table.columns = named[:1] or [p for p in table.columns if p not in (label, *flags)]
        table.requested = table.requested[:1]
        queries: list[tuple[str, str]] = []
        for row, texts in Faq(table).rows(label):
            # Of labelled pairs, only the matches say what the answer is.
            if flags and (flag := as_text(row.cells[flags[0]])) and parse_label(flag) is None:
                raise InputError(
                    f"{table.name}, {table.where(row)}: label {quoted(flag)} is not 0 or 1. "
                    "A search is measured on pairs that match, so label those 1 and the others 0."
                )
            if not flags or parse_label(flag):
                queries += ((text, _as_label(row.cells[label])) for text in texts if text)
    known = {"", *answers.by_id.values()}
    if not table.header and [n for n, (_, a) in enumerate(queries) if a not in known] == [0]:
        log.info(f"{table.name}: the first row names no answer, and is taken for a header")
        del queries[0]
    return queries, answers


def read_off_topic(path: Path) -> list[str]:
    """From the columns that are named as texts, so that notes beside them are not taken."""
    with open_table(path, ReadOptions(), prose=True) as table:
        roles, texts = roles_of(table.names), every_text_column(table)
        texts = [p for p in texts if roles[p] in _QUERY_ROLES] or texts
        rows = table.read(texts, None, lambda _, cells: cells, lenient=True)
        return [text for cells in rows for text in cells if text]


def _flag_columns(table: Table, label: int) -> list[int]:
    """Those that say whether a pair matches."""
    roles = roles_of(table.names)
    are_pairs = roles[label] in ("first", "second")
    wanted = ("label", "score") if are_pairs else ("label" if table.header else None,)
    parse = parse_grade if are_pairs else parse_label
    others = (p for p in table.columns if p != label and roles[p] in wanted)
    return [p for p in others if None not in map(parse, column(table.sample, p))]


def _label_column(table: Table, positions: list[int], index: Index) -> tuple[int, Answers]:
    entries = [*{entry.id: entry for entry in reversed(list(index))}.values()]  # the main questions
    kinds = [
        Answers(key, {e.id: _label(e.metadata, key) for e in entries})
        for key in index.metadata_keys
    ]
    kinds.append(texts := Answers(None, {entry.id: as_text(entry.text) for entry in entries}))
    kinds.append(ids := Answers(None, {entry.id: str(entry.id) for entry in entries}))
    with_queries = {p for p, role in enumerate(roles_of(table.names)) if role in _QUERY_ROLES}
    fits = []
    for answers in kinds:
        known = set(answers.by_id.values())
        for position in positions if len(table.columns) > 1 else ():
            cells, name = column(table.sample, position), bare_name(table.names[position])
            if share(cells, known.__contains__) < 0.5 or (
                answers is ids and {*cells} == {"0", "1"}
            ):
                continue
            # Any numbers may look like ids, and the queries themselves may be in the index.
            if answers is ids:
                is_meant = bool(_ENTRY_ID.match(name))
            else:
                is_meant = answers is not texts or bool(with_queries - {position})
            is_answer = answers.key is not None and answers.key == index.answer_key
            # Then the finest: a question, and not its category.
            rank = is_answer, is_meant, answers is not ids or is_meant, len(known), position
            fits.append((rank, answers))
    if not fits:
        raise InputError(
            f"{table.name} has no column that names the index's answers. Beside each query, give "
            "its entry's answer, intent, question or id, as the indexed file has it."
        )
    rank, answers = max(fits, key=lambda fit: fit[0])
    return rank[-1], answers


def _by_answer(index: Index, answers: Answers) -> tuple[str | None, dict[str, str]]:
    """The key to group hits by, and one name for all the labels of an answer.

    A query that names one question is also answered rightly by another with the same answer.
    """
    if (key := index.answer_key) is None:
        return answers.key, {}
    names, renamed = dict[object, str](), dict[str, str]()
    for id, _, metadata in index:
        label = answers.by_id[id]
        name = names.setdefault(_label(metadata, key) or (id,), label)
        if renamed.setdefault(label, name) != name:  # a label of several answers, as a category is
            return answers.key, {}
    return key, renamed


def _label(metadata: Any, key: str) -> str:
    return _as_label(metadata.get(key) if isinstance(metadata, dict) else None)


def _as_label(value: Any) -> str:
    return as_json_text(value) if isinstance(value, dict | list) else as_text(value)


def evaluate_search(
    index: Index,
    queries: list[tuple[str, str]],
    answers: Answers,
    off_topic: list[str],
    mistakes: int,
) -> SearchEvaluation:
    """Takes (query, label) rows. The shares answered are those at the index's own floor."""
    if unlabelled := [query for query, label in queries if not label]:
        log.info(f"Queries with no answer count as off topic: {len(unlabelled):,} of them.")
    key, renamed = _by_answer(index, answers)
    by_id = {id: renamed.get(label, label) for id, label in answers.by_id.items()}
    queries = [(query, renamed.get(label, label)) for query, label in queries if label]
    off_topic = [*off_topic, *unlabelled]
    if not queries:
        raise InputError("There are no queries with an answer to evaluate.")
    indexed, known = {entry.text for entry in index}, set(by_id.values())
    if copied := sum(query in indexed for query, _ in queries):
        log.info(
            f"The index holds {copied:,} of the queries word for word, and always finds those."
        )
    if unknown := [label for _, label in queries if label not in known]:
        log.warning(
            f"Answers that the index lacks count as errors, in {counted(len(unknown), 'row')}, "
            f"such as {quoted(unknown[0])}. Queries with no answer belong in --off-topic."
        )
    best, ranks = list[Miss](), list[int]()
    rows = [*queries, *((text, None) for text in off_topic)]
    for (query, label), hits in zip(
        rows, index.search([text for text, _ in rows], _TOP_K, group_by=key), strict=True
    ):
        found = [by_id[hit.id] for hit in hits]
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
