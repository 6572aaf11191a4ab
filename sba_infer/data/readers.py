"""Pairs, texts and classes from a table. The file is opened when the first one is asked for."""

import logging
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sba_infer.data.cells import Row, make
from sba_infer.data.columns import choose_columns, every_text_column
from sba_infer.data.labels import SPELLINGS, is_value, parse_grade, parse_label
from sba_infer.data.names import name_key
from sba_infer.data.table import HEADER_HINT, BadRow, ReadOptions, Table, open_table
from sba_infer.errors import quoted
from sba_infer.storage import StrPath

log = logging.getLogger(__name__)

Labels = Literal["binary", "graded", "ignored"]

_DEFAULTS = ReadOptions()


class Pair(NamedTuple):
    a: str
    b: str
    label: float | None


def read_pairs(
    path: StrPath, options: ReadOptions = _DEFAULTS, *, labels: Labels
) -> Iterator[Pair]:
    """Labels are 0.0 or 1.0 if binary, any finite number if graded, and None if ignored."""
    with open_table(path, options, prose=False) as table:
        yield from pairs_in(table, labels)


def pairs_in(table: Table, labels: Labels) -> Iterator[Pair]:
    parse, expected = (parse_label, "0 or 1") if labels == "binary" else (parse_grade, "a number")

    def pair(row: Row, cells: Sequence[str]) -> Pair:
        if labels == "ignored":
            return make(Pair, (cells[0], cells[1], None))
        a, b, cell = cells
        if (label := SPELLINGS.get(cell)) is None and (label := parse(cell)) is None:
            may_be_header = table.header is None and row.line == table.sample[0].line
            hint = f" ({HEADER_HINT})" if may_be_header and not is_value(cell) else ""
            raise BadRow(f"label {quoted(cell)} is not {expected}{hint}")
        return make(Pair, (a, b, label))

    return table.read(*choose_columns(table, 2, labels), pair)


def read_texts(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """One text a row. An empty line or cell is an empty text, so that rows keep their places."""
    with open_table(path, options, prose=True) as table:
        yield from texts_in(table)


def texts_in(table: Table) -> Iterator[str]:
    return table.read(*choose_columns(table, 1, "ignored"), lambda _, cells: cells[0])


def read_every_text(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """Every text that is not empty, row by row, from every text column."""
    with open_table(path, options, prose=True) as table:
        for cells in table.read(every_text_column(table), None, lambda _, c: c, lenient=True):
            yield from filter(None, cells)


def read_classes(path: StrPath, options: ReadOptions = _DEFAULTS) -> Iterator[tuple[str, str]]:
    """Each row's text and its label as written."""
    with open_table(path, options, prose=False) as table:
        yield from classes_in(table)


def classes_in(table: Table) -> Iterator[tuple[str, str]]:
    spellings: dict[str, str] = {}

    def labelled(_: Row, cells: Sequence[str]) -> tuple[str, str]:
        text, label = cells
        if not (text and label):
            raise BadRow(f"label {quoted(label)} has no text" if label else "the label is empty")
        if (first := spellings.setdefault(name_key(label), label)) not in ("", label):
            both = f"{quoted(first)} and {quoted(label)}"
            log.warning("%s: labels %s are kept as two classes", table.name, both)
            spellings[name_key(label)] = ""
        return text, label

    return table.read(*choose_columns(table, 1, "class"), labelled)
