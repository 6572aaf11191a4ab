"""Texts, pairs and groups from a table. A file is opened when its first row is asked for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from sba_infer.data.cells import Formatted, Row
from sba_infer.data.columns import choose_columns, content_columns, every_text_column
from sba_infer.data.faq import Faq
from sba_infer.data.labels import SPELLINGS, is_value, parse_grade, parse_label
from sba_infer.data.table import BadRow, ReadOptions, Table, open_table
from sba_infer.errors import quoted
from sba_infer.storage import StrPath

Labels = Literal["binary", "graded", "ignored"]
Kind = Literal["labelled pairs", "graded pairs", "matching pairs", "groups", "texts"]

_DEFAULTS = ReadOptions()


class Pair(NamedTuple):
    a: str
    b: str
    label: float | None


class Supervision(NamedTuple):
    kind: Kind
    rows: list[Pair]  # for groups, a text and its group; for texts, a text and nothing


def read_texts(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """One text a row. An empty line or cell is an empty text, so that rows keep their places."""
    with open_table(path, options, prose=True) as table:
        yield from _texts(table)


def read_every_text(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """Every text that is not empty, row by row, from every text column."""
    with open_table(path, options, prose=True) as table:
        for cells in table.read(every_text_column(table), None, lambda _, c: c, lenient=True):
            yield from filter(None, cells)


def read_pairs(
    path: StrPath, options: ReadOptions = _DEFAULTS, *, labels: Labels
) -> Iterator[Pair]:
    """Labels are 0.0 or 1.0 if binary, any finite number if graded, and None if ignored."""
    with open_table(path, options, prose=False) as table:
        yield from _pairs(table, labels)


def read_classes(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[tuple[str, str]]:
    """Each row's text and its label as written."""
    with open_table(path, options, prose=False) as table:
        if (faq := Faq(table)).has_groups():
            yield from faq.groups(choose_columns(table, 1, "class").label)
        else:
            yield from _classes(table)


def read_supervision(path: StrPath, options: ReadOptions, *, may_be_texts: bool) -> Supervision:
    with open_table(path, options, prose=may_be_texts) as table:
        kind, rows = supervision_in(table)
        return Supervision(kind, list(rows))


def supervision_in(table: Table) -> tuple[Kind, Iterator[Pair]]:
    """A table to learn from or to measure on. Its columns tell which kind it is."""
    if (faq := Faq(table)).has_groups():
        return "groups", (Pair(*row, None) for row in faq.groups(faq.answer))
    columns = content_columns(table)
    roles = {*columns.values()}
    if len(columns) == 1:
        return "texts", (Pair(text, "", None) for text in _texts(table) if text)
    if len(columns) == 2:
        repeats = any(repeats_like_groups(table.top(position)) for position in columns)
        is_named = roles & {"class", "label", "answer", "number"}
        are_groups, has_labels = roles != {"first", "second"} and (is_named or repeats), False
    else:
        are_groups = roles & {"class", "answer"} and not roles & {"label", "score", "second"}
        has_labels = not {"first", "second"} <= roles or bool(roles & {"label", "score", "number"})
    if are_groups:
        return "groups", (Pair(*row, None) for row in _classes(table))
    if not has_labels:
        return "matching pairs", _pairs(table, "ignored")
    label = choose_columns(table, 2, "number").label
    assert label is not None
    grades = _grades(table.top(label))
    if grades in (sorted(grades), sorted(grades, reverse=True)):  # the top shows only one end
        grades = _grades(table.whole_column(label))
    if are_grades(grades):
        return "graded pairs", _pairs(table, "graded")
    return "labelled pairs", _pairs(table, "binary")


def are_grades(labels: list[float]) -> bool:
    """Whether numbers other than 0 and 1 are the rule. A stray one is a bad label.

    Labels of -1 and 1 are grades too, however few.
    """
    others = [label for label in labels if label not in (0, 1)]
    common = len(others) >= len(labels) / 10 and (len(others) >= 10 or len(set(others)) > 1)
    return common or len(labels) < 2 * len(others) or set(labels) == {-1, 1}


def repeats_like_groups(cells: list[str]) -> bool:
    return len(set(cells)) <= 0.7 * len(cells)


def _grades(cells: Iterable[str]) -> list[float]:
    return [grade for grade in map(parse_grade, cells) if grade is not None]


def _texts(table: Table) -> Iterator[str]:
    return table.read(*choose_columns(table, 1, "ignored"), lambda _, cells: cells[0])


def _pairs(table: Table, labels: Labels) -> Iterator[Pair]:
    texts, position = choose_columns(table, 2, "ignored" if labels == "ignored" else "number")
    parse, expected = (parse_label, "0 or 1") if labels == "binary" else (parse_grade, "a number")

    def pair(row: Row, cells: Sequence[str]) -> Pair:
        if position is None:
            return Pair(cells[0], cells[1], None)
        a, b, cell = cells
        if isinstance(shown := row.cells[position], Formatted):  # the sheet may show it rounded
            cell = str(shown.value)
        if (label := SPELLINGS.get(cell)) is None and (label := parse(cell)) is None:
            may_be_header = (
                not (table.header or is_value(cell)) and row.line == table.sample[0].line
            )
            hint = " (if this is a header, pass its names to --columns)" * may_be_header
            raise BadRow(f"label {quoted(cell)} is not {expected}{hint}")
        return Pair(a, b, label)

    return table.read(texts, position, pair)


def _classes(table: Table) -> Iterator[tuple[str, str]]:
    def labelled(_: Row, cells: Sequence[str]) -> tuple[str, str]:
        text, label = cells
        if not (text and label):
            raise BadRow(f"label {quoted(label)} has no text" if label else "the label is empty")
        return text, label

    return table.read(*choose_columns(table, 1, "class"), labelled)
