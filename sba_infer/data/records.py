"""Whole rows: a text with every other value beside it, in the types that the file has."""

import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sba_infer.data.columns import Columns, choose_columns, unnumbered_columns
from sba_infer.data.header import name_key
from sba_infer.data.json_document import document_items
from sba_infer.data.json_scanner import parse_line
from sba_infer.data.messages import quoted
from sba_infer.data.parquet import with_short_floats
from sba_infer.data.readers import read_columns
from sba_infer.data.rows import column, trimmed
from sba_infer.data.source import DataPath, Source, TextFile, open_source, reporting_damage
from sba_infer.data.table import ReadOptions, Table, table_of
from sba_infer.errors import require

ABSENT = object()  # the value of a key that a JSON object does not have

_QUESTION = re.compile("(faq[ _]?)?(questions?|query|q)|(标准|用户|常见)?(问题?|问句|提问)")


@dataclass(frozen=True)
class Records:
    name: str  # the file's, as messages show it
    header: list[str] | None
    chosen: list[int]  # the column of the texts, then any others that --columns names
    texts: list[str]
    cells: list[list[Any]]  # all of one width
    lines: list[int]  # where each row starts in the file
    unit: str  # what those count: "line" or "row"
    typed: bool = False  # whether the format tells numbers from texts
    arrow: Any = None  # a Parquet file as it is, with its exact types

    @cached_property
    def rows(self) -> list[list[Any]]:
        """Made on demand from Parquet, whose stored vectors would be many times larger here."""
        if self.arrow is None:
            return self.cells
        with reporting_damage(self.name, "Parquet file"):
            rows = list(zip(*map(_python_values, self.arrow.columns), strict=True))
        return [list(rows[line - 1]) for line in self.lines]

    @property
    def keys(self) -> list[str]:
        """A distinct name for each column."""
        keys: dict[str, None] = {}
        for position, name in enumerate(self.header or [""] * len(self.cells[0])):
            key = name or ("text" if position == self.chosen[0] else str(position + 1))
            while key in keys:
                key += f"_{position + 1}"
            keys[key] = None
        return list(keys)


def read_records(path: DataPath, options: ReadOptions) -> Records:
    with open_source(path) as source:
        table = table_of(source, options, may_be_prose=True)
        chosen, layout = _choose(table), table._layout
        read = read_columns(
            table, Columns(chosen[:1], None), lambda row, texts: (texts[0], *row[:2])
        )
        texts, lines, cells = map(list[Any], zip(*read, strict=True))
        records = Records(table.name, table.header, chosen, texts, cells, lines, layout.unit)
        # A table's cells are all str, so a format with types is read once more.
        if source.kind == "xlsx":
            return _typed_by_excel(records, source, layout.description)
        if source.kind == "parquet":
            with reporting_damage(source.name, "Parquet file"):
                arrow = require("pyarrow.parquet", "tables").ParquetFile(source.stream).read()
            return replace(records, arrow=arrow, typed=True)
        if layout.description.startswith("JSON"):
            return _typed_by_json(records, TextFile(source, options.encoding))
        return records


def _choose(table: Table) -> list[int]:
    """The column of questions, if its name shows it, and else the usual one."""
    columns = unnumbered_columns(table)
    if table.requested:
        return [position for position, _ in columns]
    if header := table.header:
        beside_answers = {role for _, role in columns} == {None, "answer"}
        claims = (
            [p for p in table.columns if _QUESTION.fullmatch(name_key(header[p]))],
            [p for p, role in columns if role is None and beside_answers],
        )
        best = next(filter(None, claims), [])
        if len(best) == 1 and column(table.sample, best[0]):
            return best
    return choose_columns(table, 1, "ignored").texts


def _python_values(values: Any) -> list[Any]:
    values = with_short_floats(values)
    try:
        return list(values.to_pylist())
    except ValueError:  # Python's times have no nanoseconds, nor every zone
        return list(values.cast("string").to_pylist())


def _typed_by_excel(records: Records, source: Source, description: str) -> Records:
    with warnings.catch_warnings(action="ignore"):
        book = require("openpyxl", "tables").load_workbook(
            source.stream, read_only=True, data_only=True, keep_links=False
        )
    sheet = next(sheet for sheet in book.worksheets if quoted(sheet.title) in description)
    sheet.reset_dimensions()
    width = max(map(len, records.cells))  # later rows may reach further than the first
    rows = {
        line: row + [""] * (width - len(row))
        for line, row in zip(records.lines, records.cells, strict=True)
    }
    for number, values in enumerate(sheet.iter_rows(max_col=width, values_only=True), 1):
        for position, value in enumerate(values if number in rows else ()):
            if value is not None and not isinstance(value, str):
                rows[number][position] = value
    header = records.header and records.header + [""] * (width - len(records.header))
    return replace(records, header=header, cells=list(rows.values()), typed=True)


def _typed_by_json(records: Records, file: TextFile) -> Records:
    if records.unit == "line":
        wanted = set(records.lines)
        values = [_line(trimmed(text)) for number, text in file.lines() if number in wanted]
    else:
        document = _document(file)
        values = [document[line - 1] for line in records.lines]
    if not any(isinstance(value, dict) for value in values):
        rows = [value if isinstance(value, list) else [value] for value in values]
        width = len(records.cells[0])
        return replace(records, cells=[(row + [None] * width)[:width] for row in rows], typed=True)
    assert records.header
    found = list(dict.fromkeys(key for value in values for key in value))  # later rows' too
    as_written = {trimmed(key): key for key in reversed(found)}
    chosen = [as_written.get(records.header[p], records.header[p]) for p in records.chosen]
    keys = list(dict.fromkeys(found + chosen))
    rows = [[value.get(key, ABSENT) for key in keys] for value in values]
    return replace(records, header=keys, chosen=[*map(keys.index, chosen)], cells=rows, typed=True)


def _line(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # a number too long for Python
        return parse_line(0, text).value


def _document(file: TextFile) -> list[Any]:
    """Its rows. Their numbers are texts, unless the rows are plainly one of its arrays."""
    rows = [item.value for item in document_items(file)()]
    text = "".join(file.chunks())
    with suppress(RecursionError, ValueError):
        typed = json.loads(text)
        as_read = json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        if as_read == rows:
            return list(typed)
        for key in as_read if isinstance(as_read, dict) else ():
            if as_read[key] == rows:
                return list(typed[key])
    return rows
