"""Whole rows: each text with every other value beside it, in the types that the file has."""

import logging
import re
from typing import Any

from sba_infer.data.columns import choose_columns, unnumbered_columns
from sba_infer.data.header import bare_name
from sba_infer.data.json_rows import JsonObject
from sba_infer.data.rows import NotText, Row, column
from sba_infer.data.table import Table
from sba_infer.errors import counted

log = logging.getLogger(__name__)

_QUESTION = re.compile("(faq[ _]?)?(questions?|query|q)|(标准|用户|常见)?(问题?|问句|提问)")


class Records:
    """A table's rows, all in memory."""

    def __init__(self, table: Table) -> None:
        self.table, chosen = table, text_and_named_columns(table)
        self.texts: list[str] = []
        self.rows: list[Row] = []
        for row, (text,) in table.read(chosen[:1], None, lambda *both: both):
            self.texts.append(text)
            self.rows.append(row)
        if isinstance(self.rows[0].cells, JsonObject):
            assert table.layout.header
            names = list(table.layout.header.cells)
            self.keys = list(dict.fromkeys(key for row in self.rows for key in row.cells.members))
            self.header: list[str] | None = self.keys
        else:
            # In a sheet, later rows may reach further than the first.
            names = table.names + [""] * (max(len(row.cells) for row in self.rows) - table.width)
            self.header = table.header and names
            self.keys = names = distinct_keys(names, chosen[0])
        self.chosen = [names[position] for position in chosen]
        if faulty := [row for row in self.rows if table.layout.typed and _has_error(row)]:
            log.warning(
                f"{table.name}: errors, or formulas with no saved value, are left empty in "
                f"{counted(len(faulty), 'row')}. The first is {table.where(faulty[0])}."
            )

    def fields(self, position: int) -> dict[str, Any]:
        return fields_of(self.rows[position], self.keys)


def fields_of(row: Row, keys: list[str]) -> dict[str, Any]:
    """A row's values by key. A JSON object has only its own."""
    if isinstance(row.cells, JsonObject):
        return row.cells.members
    cells = ["" if isinstance(cell, NotText) else cell for cell in row.cells]
    return dict(zip(keys, cells + [""] * (len(keys) - len(cells)), strict=False))


def distinct_keys(names: list[str], text: int) -> list[str]:
    keys: dict[str, None] = {}
    for position, name in enumerate(names):
        key = name or ("text" if position == text else str(position + 1))
        while key in keys:
            key += f"_{position + 1}"
        keys[key] = None
    return list(keys)


def text_and_named_columns(table: Table) -> list[int]:
    """The column of questions if its name shows it, else the usual one; or all in --columns."""
    columns = unnumbered_columns(table)
    if table.requested:
        return [position for position, _ in columns]
    best = [p for p in table.columns if _QUESTION.fullmatch(bare_name(table.names[p]))]
    if not best and {role for _, role in columns} == {None, "answer"}:
        best = [position for position, role in columns if role is None]
    if len(best) == 1 and column(table.sample, best[0]):
        return best
    return choose_columns(table, 1, "ignored").texts


def _has_error(row: Row) -> bool:
    return isinstance(row.cells, list) and NotText in map(type, row.cells)
