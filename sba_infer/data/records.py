"""Whole rows, with every value that stands beside a text, and how they are written again."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, BinaryIO

from sba_infer.data.cells import (
    MAX_KEYS,
    Formatted,
    JsonFloat,
    JsonObject,
    NotText,
    Row,
    as_text,
    check_limit,
)
from sba_infer.data.names import bare_name, roles_of
from sba_infer.data.table import Table
from sba_infer.data.writing import (
    as_json_text,
    as_written,
    has_many_digits,
    write_excel,
    write_json,
    write_table,
)
from sba_infer.errors import InputError, counted, printable, require

log = logging.getLogger(__name__)

# Written as an int would be, and short enough for a JavaScript client to read exactly.
_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")


class Records:
    """A table's rows, all in memory, with the texts that were read from each."""

    def __init__(self, table: Table, text: int, rows: Iterable[tuple[Row, Sequence[str]]]) -> None:
        self.table, self.rows, self.texts = table, list[Row](), list[Sequence[str]]()
        for row, texts in rows:
            self.rows.append(row)
            self.texts.append(texts)
        self.keys = self.names = column_keys(table, text)  # `names` goes by position
        self.header = table.header
        if isinstance(self.rows[0].cells, JsonObject):  # later objects may have further keys
            keys = {key: None for row in self.rows for key in fields_of(row, self.names)}
            self.header = self.keys = list(keys)
            check_limit(table.name, len(keys), MAX_KEYS, "distinct keys")
        self._text_key = self.names[text]
        warn_of_errors(table, self.rows)

    def fields(self, position: int) -> dict[str, Any]:
        return fields_of(self.rows[position], self.keys)

    def ids(self) -> tuple[str, list[Any]] | None:
        """The column that is named as an id, and its values."""
        roles = zip(self.keys, roles_of(self.keys), strict=True)
        names = {key: bare_name(key) for key, role in roles if role == "id"}
        # A user's id is not the row's, and pandas' row numbers yield to any other.
        if not (keys := [k for k in names if k != self._text_key and names[k][:4] != "user"]):
            return None
        key = min(keys, key=lambda k: (names[k] != "id", names[k].startswith(("unnamed", "_"))))
        ids: list[Any] = [self.fields(position).get(key) for position in range(len(self.rows))]
        is_text = not self.table.layout.typed or Formatted in map(type, ids)
        ids = [str(as_text(id)) for id in ids] if is_text else ids
        are_ints = is_text and all(map(_INTEGER.fullmatch, ids))
        return key, [*map(int, ids)] if are_ints else ids


def column_keys(table: Table, text: int) -> list[str]:
    """A distinct name for each column. JSON's are as written."""
    header = table.layout.header
    names = list(header.cells) if header and not header.line else table.names
    keys: dict[str, None] = {}
    for position, name in enumerate(names):
        key = name or ("text" if position == text else str(position + 1))
        while key in keys:
            key += f"_{position + 1}"
        keys[key] = None
    return list(keys)


def fields_of(row: Row, keys: list[str], exact: bool = False) -> dict[str, Any]:
    """A row's values by key, trimmed unless `exact`. A JSON object has only its own."""
    if isinstance(row.cells, JsonObject):
        return row.cells.members
    cells = (c.strip() if type(c) is str and not exact else c for c in row.cells)
    return {key: "" if type(c) is NotText else c for key, c in zip(keys, cells, strict=True)}


def warn_of_errors(table: Table, rows: Iterable[Row]) -> None:
    sheet_rows = rows if table.source.kind == "xlsx" else ()
    if faulty := [row for row in sheet_rows if NotText in map(type, row.cells)]:
        log.warning(
            f"{table.name}: errors, or formulas with no saved value, are left empty in "
            f"{counted(len(faulty), 'row')}. The first is {table.where(faulty[0])}."
        )


def write_records(file: BinaryIO, suffix: str, records: Records, kept: Sequence[int]) -> None:
    """Writes some of a file's rows again, unchanged, in the format that `suffix` names."""
    table, chosen = records.table, [records.rows[position] for position in kept]
    fields = (fields_of(row, records.keys, exact=True) for row in chosen)
    hidden = [n for n, row in enumerate(chosen, bool(records.header)) if row.hidden]
    if suffix != ".xlsx" and (hidden or table.layout.hidden_columns):
        raise InputError(
            f"{table.name} hides rows or columns, which only an .xlsx output keeps hidden. "
            "Write .xlsx, or unhide or delete them first."
        )
    if suffix in (".json", ".jsonl"):
        return write_json(file, suffix, map(_exact_json, fields))
    rows: list[list[Any]] = [list(map(values.get, records.keys)) for values in fields]
    if suffix == ".parquet":
        return _write_parquet(file, records, chosen, rows)
    rows[:0] = [records.header] if records.header else []
    if suffix == ".xlsx":
        return write_excel(file, table.name, rows, hidden, table.layout.hidden_columns)
    texts = [list(map(as_written, row)) for row in rows]
    if suffix == ".txt" and all(len(row) == 1 and not re.search("[\n\r]", row[0]) for row in texts):
        file.writelines(f"{text}\n".encode(errors="backslashreplace") for (text,) in texts)
    elif texts:  # a first row is written like a header
        write_table(file, "csv" if suffix == ".csv" else "tsv", texts[0], texts[1:])


def _exact_json(value: Any) -> str:
    """The json module would spell each number anew, and round the long ones."""
    if isinstance(value := getattr(value, "original", value), dict):  # a chat as it was read
        return (
            "{" + ", ".join(f"{as_json_text(k)}: {_exact_json(v)}" for k, v in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_exact_json, value)) + "]"
    return value.spelling if isinstance(value, JsonFloat) else as_json_text(value)


def _write_parquet(
    file: BinaryIO, records: Records, kept: list[Row], rows: list[list[Any]]
) -> None:
    arrow = require("pyarrow", "tables")

    def typed(values: Sequence[Any]) -> Any:
        values = [
            v.value if isinstance(v, Formatted) and hasattr(v.value, "year") else v for v in values
        ]
        if not any(isinstance(value, JsonFloat) and has_many_digits(value) for value in values):
            with suppress(arrow.ArrowException, OverflowError, TypeError, ValueError):
                return arrow.array(values)  # unless their types are mixed
        texts = (None if value is None else as_written(value) for value in values)
        return arrow.array([t and t.encode(errors="backslashreplace").decode() for t in texts])

    try:
        if batches := records.table.layout.batches:  # `take` lacks some types, and `slice` none
            whole = arrow.Table.from_batches(batches)
            runs = [[*run] for _, run in groupby(enumerate(kept), lambda at: at[1].line - at[0])]
            slices = [whole.slice(run[0][1].line - 1, len(run)) for run in runs]
            table = arrow.concat_tables([whole.slice(0, 0), *slices])
        else:
            columns = [typed([row[p] for row in rows]) for p in range(len(records.keys))]
            table = arrow.table(columns, names=records.keys)
        require("pyarrow.parquet", "tables").write_table(table, file)
    except (arrow.ArrowException, UnicodeError) as error:
        raise InputError(
            f"The rows of {records.table.name} cannot be written as Parquet "
            f"({printable(str(error)[:200])}). Write .jsonl instead."
        ) from error
