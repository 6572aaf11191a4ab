"""Writing rows for spreadsheets and for programs."""

import base64
import csv
import datetime
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from sba_infer.errors import InputError, printable, require
from sba_infer.storage import descriptor_of

if TYPE_CHECKING:
    from sba_infer.data.records import Records

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".parquet")

# Apostrophes that a text already starts with are looked through. Otherwise a text that looks
# escaped would lose one when it is read back.
_FORMULA = re.compile(r"'*+(?![+-](\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?\Z)([\t\r]|\s*[=+@＝＋－＠-])")
# JSON allows these unescaped, but terminals act on them and some programs end a line at them.
_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")
# What XML cannot hold, and what would be read as Excel's escape for it.
_EXCEL_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
_EXCEL_ROWS, _EXCEL_CHARS, _EXCEL_DIGITS = 1 << 20, 32_767, 15
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def escape(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return cell if cell[:1].isalnum() or not _FORMULA.match(cell) else "'" + cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def as_json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(as_json_value, value))
    if isinstance(value, dict):
        return {key: as_json_value(inner) for key, inner in value.items()}
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return base64.b64encode(value).decode()
    unwrap = getattr(value, "tolist", None) or getattr(value, "as_py", None)  # NumPy's, Arrow's
    return as_json_value(unwrap()) if unwrap else str(value)


def as_json_text(value: Any) -> str:
    text = _to_json(as_json_value(value))
    return text if text.isprintable() else _CONTROLS.sub(lambda c: f"\\u{ord(c[0]):04x}", text)


def json_line(record: dict[str, Any]) -> bytes:
    return as_json_text(record).encode(errors="backslashreplace") + b"\n"  # for lone surrogates


def write_json(file: BinaryIO, suffix: str, values: Iterable[str]) -> None:
    """Writes JSON texts a line each, and as one array if the suffix is .json."""
    lines = (value.encode(errors="backslashreplace") for value in values)
    if suffix == ".jsonl":
        file.writelines(line + b"\n" for line in lines)
    else:
        file.write(b"[\n" + next(lines, b""))
        file.writelines(chain((b",\n" + line for line in lines), [b"\n]\n"]))


def write_table(
    stream: BinaryIO, format: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """As jsonl, csv or tsv, in UTF-8. The last two are safe to open in Excel."""
    if format == "jsonl":
        stream.writelines(json_line(dict(zip(header, row, strict=True))) for row in rows)
        return
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    try:
        text.write("\ufeff")  # without it, Excel takes the file to be in the system's encoding
        csv.writer(text, delimiter={"csv": ",", "tsv": "\t"}[format]).writerows(
            ["" if value is None else escape(str(value)) for value in row]
            for row in chain([header], rows)
        )
    finally:
        text.detach()  # or it would close the stream


def suffix_of(out: Path, offered: Sequence[str] = SUFFIXES) -> str:
    """The suffix that says how to write an output. A stream, such as /dev/stdout, gets CSV."""
    suffix = out.suffix.lower() if descriptor_of(out) is None else ".csv"
    if suffix not in offered:
        raise InputError(f"{out}: rows are written as {', '.join(offered)}. Use one of these.")
    if module := {".xlsx": "openpyxl", ".parquet": "pyarrow"}.get(suffix):
        require(module, "tables")
    return suffix


def write_records(file: BinaryIO, suffix: str, records: "Records", kept: Sequence[int]) -> None:
    """Some of a file's rows again, whole, in the format that `suffix` names."""
    if suffix in (".json", ".jsonl"):
        lines = map(json_line, map(records.fields, kept))
        if suffix == ".json":
            file.write(b"[\n" + b",\n".join(line[:-1] for line in lines) + b"\n]\n")
        file.writelines(lines)
        return
    rows: list[list[Any]] = [
        list(map(records.fields(position).get, records.keys)) for position in kept
    ]
    if suffix == ".parquet":
        _write_parquet(file, records, kept, rows)
        return
    rows[:0] = [records.header] if records.header else []
    if suffix == ".xlsx":
        write_excel(file, records.table.name, rows)
        return
    texts = [list(map(as_written, row)) for row in rows]
    if suffix == ".txt" and all(len(row) == 1 and not re.search("[\n\r]", row[0]) for row in texts):
        file.writelines(f"{text}\n".encode(errors="backslashreplace") for (text,) in texts)
    elif texts:  # a first row is written like a header
        write_table(file, "csv" if suffix == ".csv" else "tsv", texts[0], texts[1:])


def as_written(value: Any) -> str:
    if (value := as_json_value(value)) is None:
        return ""
    return value if isinstance(value, str) else _to_json(value)


def _write_parquet(
    file: BinaryIO, records: "Records", kept: Sequence[int], rows: list[list[Any]]
) -> None:
    arrow = require("pyarrow", "tables")

    def typed(values: Sequence[Any]) -> Any:
        with suppress(arrow.ArrowException, OverflowError, TypeError, ValueError):  # several types
            return arrow.array(values)
        texts = (None if value is None else as_written(value) for value in values)
        return arrow.array([t and t.encode(errors="backslashreplace").decode() for t in texts])

    try:
        if batches := records.table.layout.batches:
            lines = arrow.array([records.rows[position].line - 1 for position in kept], "int64")
            table = arrow.Table.from_batches(batches).take(lines)
        else:
            columns = [typed([row[p] for row in rows]) for p in range(len(records.keys))]
            table = arrow.table(columns, names=records.keys)
        require("pyarrow.parquet", "tables").write_table(table, file)
    except (arrow.ArrowException, UnicodeError) as error:
        raise InputError(
            f"The rows of {records.table.name} cannot be written as Parquet "
            f"({printable(str(error)[:200])}). Write .jsonl instead."
        ) from error


def write_excel(file: BinaryIO, name: str, given: Iterable[Sequence[Any]]) -> None:
    rows = [list(map(_excel_value, row)) for row in given]
    texts = (value for row in rows for value in row if isinstance(value, str))
    if len(rows) > _EXCEL_ROWS or max(map(len, texts), default=0) > _EXCEL_CHARS:
        raise InputError(
            f"{name} does not fit a sheet, which holds {_EXCEL_ROWS:,} rows, and "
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
    return _EXCEL_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", as_written(value)) or None
