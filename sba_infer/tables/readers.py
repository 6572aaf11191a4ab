"""Pairs, texts and classes from a table. The file is opened when the first one is asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from sba_infer.tables.columns import Columns, choose_columns, every_text_column
from sba_infer.tables.messages import counted, log, quoted
from sba_infer.tables.rows import NotText, Row, column, share
from sba_infer.tables.source import DataPath
from sba_infer.tables.table import BadRow, ReadOptions, Table, open_table
from sba_infer.tables.values import is_value, parse_grade, parse_label

T = TypeVar("T")

_DEFAULTS = ReadOptions()
_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计", "汇总"}
_HEADER_HINT = "if this is a header, pass its names to --columns"


class Pair(NamedTuple):
    a: str
    b: str
    label: float | None


def read_pairs(
    path: DataPath,
    options: ReadOptions = _DEFAULTS,
    *,
    labels: Literal["binary", "graded", "ignored"],
) -> Iterator[Pair]:
    """Labels are 0.0 or 1.0 if binary, any finite number if graded, and None if ignored."""
    with open_table(path, options, may_be_prose=False) as table:
        yield from pairs_in(table, labels)


def pairs_in(table: Table, labels: Literal["binary", "graded", "ignored"]) -> Iterator[Pair]:
    parse, expected = (parse_label, "0 or 1") if labels == "binary" else (parse_grade, "a number")
    columns = choose_columns(table, 2, labels)

    def pair(row: Row, texts: list[str]) -> Pair:
        if columns.label is None:
            return Pair(texts[0], texts[1], None)
        cell = _cell(table, row, columns.label)
        label = parse(cell)
        if label is None:
            may_be_header = table.header is None and row.line == table.sample[0].line
            hint = f" ({_HEADER_HINT})" if may_be_header and not is_value(cell) else ""
            raise BadRow(f"label {quoted(cell)} is not {expected}{hint}")
        return Pair(texts[0], texts[1], label)

    return _read(table, columns, pair)


def read_texts(path: DataPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """One text a row. An empty line or cell is an empty text, so that rows keep their places."""
    with open_table(path, options, may_be_prose=True) as table:
        yield from texts_in(table)


def texts_in(table: Table) -> Iterator[str]:
    return _read(table, choose_columns(table, 1, "ignored"), lambda _, texts: texts[0])


def read_every_text(path: DataPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """Every text that is not empty, row by row, from every text column."""
    with open_table(path, options, may_be_prose=True) as table:
        positions = every_text_column(table)
        table.announce(_use(table, Columns(positions, None)))
        for cells in table.read(lambda row: [row.cells[position] for position in positions]):
            yield from (cell for cell in cells if cell and not isinstance(cell, NotText))


def read_classes(path: DataPath, options: ReadOptions = _DEFAULTS) -> Iterator[tuple[str, str]]:
    """Each row's text and its label as written."""
    with open_table(path, options, may_be_prose=False) as table:
        yield from classes_in(table)


def classes_in(table: Table) -> Iterator[tuple[str, str]]:
    columns = choose_columns(table, 1, "class")

    def labelled(row: Row, texts: list[str]) -> tuple[str, str]:
        assert columns.label is not None
        if not (label := _cell(table, row, columns.label)):
            raise BadRow("the label is empty")
        if not texts[0]:
            raise BadRow(f"label {quoted(label)} has no text")
        return texts[0], label

    return _read(table, columns, labelled)


def _read(table: Table, columns: Columns, build: Callable[[Row, list[str]], T]) -> Iterator[T]:
    table.announce(_use(table, columns))
    doubtful_line = _doubtful_first_line(table, columns.texts)
    empty = 0

    def convert(row: Row) -> T:
        nonlocal empty
        texts = [_cell(table, row, position) for position in columns.texts]
        if not all(texts) and next(filter(None, row.cells), "").casefold() in _TOTALS:
            raise BadRow("this is a row of totals")
        result = build(row, texts)
        if row.line == doubtful_line:
            raise BadRow(
                f"this row has a word where the others have numbers or labels ({_HEADER_HINT}; "
                "if not, pass the columns' numbers)"
            )
        empty += not all(texts)
        return result

    yield from table.read(convert)
    if empty:
        log.warning("%s: kept %s with an empty text", table.name, counted(empty, "row"))


def _cell(table: Table, row: Row, position: int) -> str:
    cell = row.cells[position]
    if isinstance(cell, NotText):
        fault = f"holds {quoted(cell)}, which is not a text or a number" if cell else "is missing"
        raise BadRow(f"column {table.column_name(position)} {fault}")
    return cell


def _doubtful_first_line(table: Table, texts: Sequence[int]) -> int | None:
    """The first line, if it may be a header whose names mean nothing to us."""
    first, *rest = table.sample
    if table.header or table.requested or any(map(is_value, first.cells)):
        return None
    others = [index for index in table.columns if index not in texts and first.cells[index]]
    return first.line if any(share(column(rest, i), is_value) > 0.9 for i in others) else None


def _use(table: Table, columns: Columns) -> str:
    use = "texts in columns " if len(columns.texts) > 1 else "text in column "
    use += " and ".join(map(table.column_name, columns.texts))
    return use if columns.label is None else f"{use}, label in {table.column_name(columns.label)}"
