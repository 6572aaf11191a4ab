"""Pairs, texts and classes from a table. The file is opened when the first one is asked for."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeVar

from sba_infer.data.columns import Columns, choose_columns, every_text_column
from sba_infer.data.header import LONGEST_NAME, is_like_a_name, name_key
from sba_infer.data.messages import counted, log, printable, quoted
from sba_infer.data.rows import NotText, Row, column, share
from sba_infer.data.source import DataPath
from sba_infer.data.table import BadRow, ReadOptions, Table, open_table
from sba_infer.data.values import is_value, parse_grade, parse_label
from sba_infer.errors import InputError
from sba_infer.texts import check_text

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

    return read_columns(table, columns, pair)


def read_texts(path: DataPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """One text a row. An empty line or cell is an empty text, so that rows keep their places."""
    with open_table(path, options, may_be_prose=True) as table:
        yield from texts_in(table)


def texts_in(table: Table) -> Iterator[str]:
    return read_columns(table, choose_columns(table, 1, "ignored"), lambda _, texts: texts[0])


def read_every_text(path: DataPath, options: ReadOptions = _DEFAULTS) -> Iterator[str]:
    """Every text that is not empty, row by row, from every text column."""
    with open_table(path, options, may_be_prose=True) as table:
        positions = every_text_column(table)
        table.announce(_use(table, Columns(positions, None)))
        for cells in table.read(lambda row: [_within_limit(row.cells[p]) for p in positions]):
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

    spellings: dict[str, str] = {}
    for text, label in read_columns(table, columns, labelled):
        first = spellings.setdefault(name_key(label), label)
        if first and first != label:
            log.warning(
                "%s: labels %s and %s are kept as two classes",
                table.name,
                *map(quoted, (first, label)),
            )
            spellings[name_key(label)] = ""
        yield text, label


def read_columns(
    table: Table, columns: Columns, build: Callable[[Row, list[str]], T]
) -> Iterator[T]:
    table.announce(_use(table, columns))
    doubt = _doubt_about_first_row(table, columns)
    empty = 0

    def convert(row: Row) -> T:
        nonlocal empty
        texts = [_within_limit(_cell(table, row, position)) for position in columns.texts]
        if not all(texts) and next(filter(None, row.cells), "").casefold() in _TOTALS:
            raise BadRow("this is a row of totals")
        result = build(row, texts)
        if doubt and row.line == table.sample[0].line:
            raise BadRow(f"this row {doubt} ({_HEADER_HINT}; if not, pass the columns' numbers)")
        empty += not all(texts)
        return result

    yield from table.read(convert)
    if empty:
        log.warning("%s: kept %s with an empty text", table.name, counted(empty, "row"))


def _cell(table: Table, row: Row, position: int) -> str:
    cell = row.cells[position]
    if isinstance(cell, NotText):
        fault = f"holds {printable(cell)}, not a text or a number" if cell else "is missing"
        raise BadRow(f"column {table.column_name(position)} {fault}")
    return cell


def _within_limit(text: str) -> str:
    try:
        return check_text(text)
    except InputError:
        raise BadRow("a text is over the limit of 1 MB") from None


def _doubt_about_first_row(table: Table, columns: Columns) -> str | None:
    """Why the first row may be a header whose names mean nothing to us."""
    first, *rest = table.sample
    if table.header or table.requested or any(map(is_value, first.cells)):
        return None
    others = [i for i in table.columns if i not in columns.texts and first.cells[i]]
    if any(share(column(rest, i), is_value) > 0.9 for i in others):
        return "has a word where the others have numbers or labels"
    cells = [first.cells[index] for index in table.columns]
    if len(cells) > 1 and all(map(is_like_a_name, cells)):
        return "looks like the names of columns"
    if columns.label is not None and len(rest) > 5 and max(map(len, cells)) <= LONGEST_NAME:
        sizes = Counter(column(rest, columns.label))
        if first.cells[columns.label] not in sizes and 1 not in sizes.values():
            return "has the only label that no other row has"
    return None


def _use(table: Table, columns: Columns) -> str:
    use = "texts in columns " if len(columns.texts) > 1 else "text in column "
    use += " and ".join(map(table.column_name, columns.texts))
    return use if columns.label is None else f"{use}, label in {table.column_name(columns.label)}"
