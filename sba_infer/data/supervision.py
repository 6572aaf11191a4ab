"""A file to learn from or to measure on, whose columns tell what kind of supervision it holds."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sba_infer.data.cells import NotText, column
from sba_infer.data.columns import choose_columns, unnumbered_columns
from sba_infer.data.faq import Faq, listed, phrasing_columns
from sba_infer.data.labels import parse_grade
from sba_infer.data.readers import Pair, classes_in, pairs_in, texts_in
from sba_infer.data.table import ReadOptions, Table, open_table
from sba_infer.data.writing import as_written
from sba_infer.storage import StrPath

Kind = Literal["labelled pairs", "graded pairs", "matching pairs", "groups", "texts"]


class Supervision(NamedTuple):
    kind: Kind
    rows: list[Pair]  # for groups, a text and its group; for texts, a text and nothing


def read_supervision(path: StrPath, options: ReadOptions, *, may_be_texts: bool) -> Supervision:
    with open_table(path, options, prose=may_be_texts, whole_rows="streamed") as table:
        kind, rows = supervision_in(table)
        return Supervision(kind, list(rows))


def supervision_in(table: Table) -> tuple[Kind, Iterator[Pair]]:
    if faq := _with_phrasings(table):
        return "groups", _phrasings(faq)
    kind = _kind(table)
    if kind == "texts":
        return kind, (Pair(text, "", None) for text in texts_in(table) if text)
    if kind == "groups":
        return kind, (Pair(*row, None) for row in classes_in(table))
    if kind == "matching pairs":
        return kind, pairs_in(table, "ignored")
    return kind, pairs_in(table, "graded" if kind == "graded pairs" else "binary")


def _with_phrasings(table: Table) -> Faq | None:
    """A question beside just one phrasing, with no answer, is a pair."""
    if not phrasing_columns(table):
        return None
    faq = Faq(table)
    cells = [cell for position in faq.phrasings for cell in column(table.sample, position)]
    several = faq.phrasings[1:] or any(isinstance(c, NotText) or listed(c)[1:] for c in cells)
    return faq if faq.phrasings and (several or faq.answer is not None) else None


def _phrasings(faq: Faq) -> Iterator[Pair]:
    """A group is named by its answer or, without one, by its main question."""
    seen = set[Pair]()
    for row, texts in faq.rows():
        answer = "" if faq.answer is None else row.cells[faq.answer]
        group = ("" if isinstance(answer, NotText) else as_written(answer).strip()) or texts[0]
        for pair in (Pair(text, group, None) for text in texts if text):
            if pair not in seen:
                seen.add(pair)
                yield pair


def are_grades(labels: list[float]) -> bool:
    """Whether numbers other than 0 and 1 are the rule. A stray one is a bad label.

    Labels of -1 and 1 are grades too, however few.
    """
    others = [label for label in labels if label not in (0, 1)]
    common = len(others) >= len(labels) / 10 and (len(others) >= 10 or len(set(others)) > 1)
    return common or len(labels) < 2 * len(others) or set(labels) == {-1, 1}


def repeats_like_groups(cells: list[str]) -> bool:
    return len(set(cells)) <= 0.7 * len(cells)


def _kind(table: Table) -> Kind:
    columns = unnumbered_columns(table)
    roles = {role for _, role in columns}
    cells = [column(table.sample, position) for position, _ in columns]
    if len(columns) == 1:
        return "texts"
    if len(columns) == 2:
        if roles == {"first", "second"}:
            return "matching pairs"
        named = roles & {"class", "label", "answer"}
        return "groups" if named or any(map(repeats_like_groups, cells)) else "matching pairs"
    if roles & {"class", "answer"} and not roles & {"label", "score", "second"}:
        return "groups"
    if {"first", "second"} <= roles and not roles & {"label", "score", None}:
        return "matching pairs"
    return "graded pairs" if _label_form(table) == "graded" else "labelled pairs"


def _label_form(table: Table) -> Literal["binary", "graded"]:
    label = choose_columns(table, 2, "binary").label
    assert label is not None
    grades = _grades(column(table.sample, label))
    if grades in (sorted(grades), sorted(grades, reverse=True)):  # the top shows only one end
        grades = _grades(table.whole_column(label))
    return "graded" if are_grades(grades) else "binary"


def _grades(cells: Iterable[str]) -> list[float]:
    return [grade for grade in map(parse_grade, cells) if grade is not None]
