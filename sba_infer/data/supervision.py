"""A file to learn from or to measure on, whose columns tell what kind of supervision it holds."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sba_infer.data.columns import choose_columns, unnumbered_columns
from sba_infer.data.labels import parse_grade
from sba_infer.data.readers import Pair, classes_in, pairs_in, texts_in
from sba_infer.data.rows import column
from sba_infer.data.table import ReadOptions, Table, open_table
from sba_infer.storage import StrPath

Kind = Literal["labelled pairs", "graded pairs", "matching pairs", "groups", "texts"]


class Supervision(NamedTuple):
    kind: Kind
    rows: list[Pair]  # for groups, a text and its group; for texts, a text and nothing


def read_supervision(path: StrPath, options: ReadOptions, *, may_be_texts: bool) -> Supervision:
    with open_table(path, options, prose=may_be_texts) as table:
        kind = _kind(table)
        if kind == "texts":
            return Supervision(kind, [Pair(text, "", None) for text in texts_in(table) if text])
        if kind == "groups":
            return Supervision(kind, [Pair(*row, None) for row in classes_in(table)])
        if kind == "matching pairs":
            return Supervision(kind, list(pairs_in(table, "ignored")))
        return Supervision(kind, list(pairs_in(table, _label_form(table))))


def read_labelled_pairs(path: StrPath, options: ReadOptions) -> Iterator[Pair]:
    """With grades if the file has them, and else with labels that must be 0 or 1."""
    with open_table(path, options, prose=False) as table:
        yield from pairs_in(table, _label_form(table))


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
