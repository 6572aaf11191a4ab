"""Files of queries for measuring a search: with their right answers, or off topic."""

import logging
import re
from pathlib import Path
from typing import Any

from sba_infer.data.cells import as_text
from sba_infer.data.columns import every_text_column
from sba_infer.data.faq import Faq, text_and_named_columns
from sba_infer.data.labels import parse_grade, parse_label
from sba_infer.data.names import bare_name
from sba_infer.data.table import ReadOptions, Table, open_table
from sba_infer.data.writing import as_json_text
from sba_infer.errors import InputError, quoted
from sba_infer.search.entries import Id
from sba_infer.search.index import Index

log = logging.getLogger(__name__)

_QUERY_ROLES = ("text", "first", "second")
_ENTRY_ID = re.compile("faq|question|answer|entry|expected|gold|correct|match|标准|问题|答案|知识")

Labels = dict[Id, str]  # what a file of queries calls each entry


def read_queries(
    path: Path, options: ReadOptions, index: Index
) -> tuple[list[tuple[str, str]], Labels]:
    """Each query with its label, from the column whose values the index has."""
    with open_table(path, options, prose=False) as table:
        named = text_and_named_columns(table) if table.requested else []
        label, labels = _label_column(table, named[1:2] or table.columns, index)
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
    known = {"", *labels.values()}
    if not table.header and [n for n, (_, a) in enumerate(queries) if a not in known] == [0]:
        log.info(f"{table.name}: the first row names no answer, and is taken for a header")
        del queries[0]
    return queries, labels


def read_off_topic(path: Path) -> list[str]:
    """The texts of the columns that are named as texts, without the notes beside them."""
    with open_table(path, ReadOptions(), prose=True) as table:
        texts = every_text_column(table)
        texts = [p for p in texts if table.roles[p] in _QUERY_ROLES] or texts
        rows = table.read(texts, None, lambda _, cells: cells, lenient=True)
        return [text for cells in rows for text in cells if text]


def _flag_columns(table: Table, label: int) -> list[int]:
    """The columns that say whether a pair matches."""
    roles = table.roles
    are_pairs = roles[label] in ("first", "second")
    wanted = ("label", "score") if are_pairs else ("label" if table.header else None,)
    parse = parse_grade if are_pairs else parse_label
    others = (p for p in table.columns if p != label and roles[p] in wanted)
    return [p for p in others if None not in map(parse, table.top(p))]


def _label_column(table: Table, positions: list[int], index: Index) -> tuple[int, Labels]:
    """The column that names entries: by a value of their metadata, their question or their id."""
    entries = index.get(dict.fromkeys(entry.id for entry in index).keys())
    by_key = {
        key: {e.id: label_of(e.metadata, key) for e in entries} for key in index.metadata_keys
    }
    texts, ids = {e.id: as_text(e.text) for e in entries}, {e.id: str(e.id) for e in entries}
    with_queries = {p for p, role in enumerate(table.roles) if role in _QUERY_ROLES}
    fits = []
    for labels in (*by_key.values(), texts, ids):
        known = set(labels.values())
        for position in positions if len(table.columns) > 1 else ():
            cells, name = table.top(position), bare_name(table.names[position])
            is_flag = labels is ids and {*cells} == {"0", "1"}
            if is_flag or 2 * sum(cell in known for cell in cells) < max(len(cells), 1):
                continue
            # Any numbers may look like ids, and the queries themselves may be in the index.
            if labels is ids:
                is_meant = bool(_ENTRY_ID.match(name))
            else:
                is_meant = labels is not texts or bool(with_queries - {position})
            is_answer = labels is by_key.get(index.answer_key or "")
            # Of the rest, the finest wins: a question, and not its category.
            rank = is_answer, is_meant, labels is not ids or is_meant, len(known), position
            fits.append((rank, labels))
    if not fits:
        raise InputError(
            f"{table.name} has no column that names the index's answers. Beside each query, give "
            "its entry's answer, intent, question or id, as the indexed file has it."
        )
    rank, labels = max(fits, key=lambda fit: fit[0])
    return rank[-1], labels


def label_of(metadata: Any, key: str) -> str:
    return _as_label(metadata.get(key) if isinstance(metadata, dict) else None)


def _as_label(value: Any) -> str:
    return as_json_text(value) if isinstance(value, dict | list) else as_text(value)
