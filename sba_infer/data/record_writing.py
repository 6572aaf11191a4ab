"""Writing whole rows again, in the format that a file's suffix names."""

import base64
import datetime
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

from sba_infer.data.limits import MAX_SHEET_ROWS
from sba_infer.data.messages import printable
from sba_infer.data.records import ABSENT, Records
from sba_infer.data.writing import write_table
from sba_infer.errors import InputError, require

Writer = Callable[[BinaryIO, Records, Sequence[int]], None]  # the last: which rows

_EXCEL_CHARS, _EXCEL_DIGITS = 32_767, 15
# What XML cannot hold, and what would be read as Excel's escape for it.
_EXCEL_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def writer_for(path: Path) -> Writer:
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: rows are written as {', '.join(_WRITERS)}. Use one of these.")
    if module := {".xlsx": "openpyxl", ".parquet": "pyarrow"}.get(suffix):
        require(module, "tables")
    return _WRITERS[suffix]


def as_json_value(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(as_json_value, value))
    if isinstance(value, dict):
        return {key: as_json_value(inner) for key, inner in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return None if value is None or value is ABSENT else str(value)


def _as_text(value: Any) -> str:
    value = as_json_value(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _with_header(records: Records, kept: Sequence[int]) -> list[list[Any]]:
    return [*filter(None, [records.header]), *(records.rows[position] for position in kept)]


def _delimited(
    layout: Literal["csv", "tsv"], file: BinaryIO, records: Records, kept: Sequence[int]
) -> None:
    rows = (list(map(_as_text, row)) for row in _with_header(records, kept))
    write_table(file, layout, next(rows), rows)  # a first row is written like a header


def _lines(file: BinaryIO, records: Records, kept: Sequence[int]) -> None:
    """A text a line, where that loses nothing, and else TSV."""
    lines = [_as_text(row[0]) for row in _with_header(records, kept)]
    if len(records.keys) > 1 or any("\n" in line or "\r" in line for line in lines):
        _delimited("tsv", file, records, kept)
    else:
        file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)


def _json_lines(file: BinaryIO, records: Records, kept: Sequence[int]) -> None:
    keys = records.keys
    for position in kept:
        pairs = zip(keys, records.rows[position], strict=True)
        row = {key: as_json_value(value) for key, value in pairs if value is not ABSENT}
        write_table(file, "jsonl", list(row), [list(row.values())])


def _json(file: BinaryIO, records: Records, kept: Sequence[int]) -> None:
    _json_lines(lines := io.BytesIO(), records, kept)
    file.write(b"[\n" + lines.getvalue()[:-1].replace(b"\n", b",\n") + b"\n]\n")


def _parquet(file: BinaryIO, records: Records, kept: Sequence[int]) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")

    def typed(values: Sequence[Any]) -> Any:
        values = [None if value is ABSENT else value for value in values]
        try:
            return arrow.array(values)
        except (arrow.ArrowException, OverflowError, TypeError, ValueError):  # of several types
            texts = (None if value is None else _as_text(value) for value in values)
            return arrow.array([t and t.encode(errors="backslashreplace").decode() for t in texts])

    try:
        if records.arrow is None:
            columns = zip(*(records.rows[position] for position in kept), strict=True)
            table = arrow.table(list(map(typed, columns)), names=records.keys)
        else:
            table = records.arrow.take([records.lines[position] - 1 for position in kept])
        parquet.write_table(table, file)
    except (arrow.ArrowException, UnicodeError) as error:
        raise InputError(
            f"The rows of {records.name} cannot be written as Parquet "
            f"({printable(str(error)[:200])}). Write .jsonl instead."
        ) from error


def _excel(file: BinaryIO, records: Records, kept: Sequence[int]) -> None:
    rows = [list(map(_excel_value, row)) for row in _with_header(records, kept)]
    texts = (value for row in rows for value in row if isinstance(value, str))
    if len(rows) > MAX_SHEET_ROWS or max(map(len, texts), default=0) > _EXCEL_CHARS:
        raise InputError(
            f"{records.name} does not fit a sheet, which holds {MAX_SHEET_ROWS:,} rows, and "
            f"{_EXCEL_CHARS:,} characters in a cell. Write .csv instead."
        )
    book = require("openpyxl", "tables").Workbook(write_only=True)
    sheet, new_cell = book.create_sheet(), require("openpyxl.cell", "tables").WriteOnlyCell
    for row in rows:
        cells = [new_cell(sheet, value) for value in row]
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl takes a text that starts with = for a formula
        sheet.append(cells)
    book.save(file)


def _excel_value(value: Any) -> Any:
    if isinstance(value, int | float | Decimal) and abs(value) < 10**_EXCEL_DIGITS:
        return value
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if is_time and getattr(value, "tzinfo", None) is None:
        return value
    return _EXCEL_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", _as_text(value)) or None


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_delimited, "csv"),
    ".tsv": partial(_delimited, "tsv"),
    ".txt": _lines,
    ".jsonl": _json_lines,
    ".json": _json,
    ".xlsx": _excel,
    ".parquet": _parquet,
}
