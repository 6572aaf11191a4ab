"""Whole rows: each text with every other value beside it, in the types that the file has."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from sba_infer.data.cells import NotText, Row
from sba_infer.data.json_rows import JsonObject
from sba_infer.data.names import bare_name, role_of
from sba_infer.data.table import Table
from sba_infer.errors import counted

log = logging.getLogger(__name__)

# Written as an int would be, and short enough for a JavaScript client to read exactly.
_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")
_OWN_ID = re.compile("(faq|ticket|case|doc|item|record)[ _]?id|问题编号|问题id|工单(编?号|id)")


class Records:
    """A table's rows, all in memory, with the texts that were read from each."""

    def __init__(self, table: Table, text: int, rows: Iterable[tuple[Row, Sequence[str]]]) -> None:
        self.table = table
        self.rows: Sequence[Row]
        self.texts: Sequence[Sequence[str]]
        self.rows, self.texts = zip(*rows, strict=True)
        if isinstance(self.rows[0].cells, JsonObject):
            self.names = column_keys(table, text)  # by position
            self.keys = list(dict.fromkeys(key for row in self.rows for key in row.cells.members))
            self.header: list[str] | None = self.keys
        else:
            # In a sheet, later rows may reach further than the first.
            width = max(len(row.cells) for row in self.rows)
            self.keys = self.names = column_keys(table, text, width)
            self.header = table.header and table.header + [""] * (width - table.width)
        self._text_key = self.names[text]
        warn_of_errors(table, self.rows)

    def fields(self, position: int) -> dict[str, Any]:
        return fields_of(self.rows[position], self.keys)

    def ids(self) -> tuple[str, list[Any]] | None:
        """The column that is named as an id, and its values."""
        names = {key: bare_name(key) for key in self.keys if key != self._text_key}
        keys = [k for k, name in names.items() if role_of(name) == "id" or _OWN_ID.fullmatch(name)]
        # A user's id is not the row's, and pandas' row numbers yield to any other.
        if not (keys := [key for key in keys if not names[key].startswith("user")]):
            return None
        key = min(keys, key=lambda k: (names[k] != "id", names[k].startswith(("unnamed", "_"))))
        ids = [self.fields(position).get(key) for position in range(len(self.rows))]
        are_ints = not self.table.layout.typed and all(_INTEGER.fullmatch(id or "") for id in ids)
        return key, [int(id) if are_ints and id else id for id in ids]


def column_keys(table: Table, text: int, width: int = 0) -> list[str]:
    """A distinct name for each column. JSON's are as written."""
    header = table.layout.header
    names = list(header.cells) if header and not header.line else table.names
    keys: dict[str, None] = {}
    for position, name in enumerate(names + [""] * (width - len(names))):
        key = name or ("text" if position == text else str(position + 1))
        while key in keys:
            key += f"_{position + 1}"
        keys[key] = None
    return list(keys)


def fields_of(row: Row, keys: list[str]) -> dict[str, Any]:
    """A row's values by key. A JSON object has only its own."""
    if isinstance(row.cells, JsonObject):
        return row.cells.members
    cells = ["" if type(cell) is NotText else cell for cell in row.cells]
    return dict(zip(keys, cells + [""] * (len(keys) - len(cells)), strict=False))


def warn_of_errors(table: Table, rows: Iterable[Row]) -> None:
    sheet_rows = (row for row in rows if isinstance(row.cells, list)) if table.layout.typed else ()
    if faulty := [row for row in sheet_rows if NotText in map(type, row.cells)]:
        log.warning(
            f"{table.name}: errors, or formulas with no saved value, are left empty in "
            f"{counted(len(faulty), 'row')}. The first is {table.where(faulty[0])}."
        )
