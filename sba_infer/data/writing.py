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
from typing import Any, BinaryIO

from sba_infer.data.cells import Formatted, JsonFloat
from sba_infer.errors import InputError, require
from sba_infer.storage import descriptor_of

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".parquet")

# After a sign, a number or a phone number is no formula. Apostrophes that a text already starts
# with are looked through, or a text that looks escaped would lose one when it is read back.
_FORMULA = re.compile(r"'*+(?![+-]([\d .,%()]*+|[\d.]++[eE][+-]?\d+)\Z)([\t\r]|\s*[=+@＝＋－＠-])")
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


def as_written(value: Any) -> str:
    """A value as the text of a cell."""
    if isinstance(value, JsonFloat) and not math.isnan(value):
        return value.spelling
    if (value := as_json_value(value)) is None:
        return ""
    return value if isinstance(value, str) else _to_json(value)


def write_json(file: BinaryIO, suffix: str, values: Iterable[str]) -> None:
    """Writes JSON texts a line each, and as one array if the suffix is .json."""
    lines = (value.encode(errors="backslashreplace") for value in values)  # lone surrogates
    if suffix == ".jsonl":
        file.writelines(line + b"\n" for line in lines)
    else:
        file.write(b"[\n" + next(lines, b""))
        file.writelines(chain((b",\n" + line for line in lines), [b"\n]\n"]))


def write_table(
    stream: BinaryIO, format: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Writes "csv" or "tsv", in UTF-8 and safe to open in Excel."""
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


def has_many_digits(value: Any) -> bool:
    """Whether a spreadsheet or a double would round this number."""
    if not isinstance(value, int | float | Decimal) or value != value:
        return False
    is_decimal = isinstance(value, JsonFloat | Decimal)
    digits = re.sub(r"[eE].*|\D", "", as_written(value)).strip("0") if is_decimal else ""
    return len(digits) > _EXCEL_DIGITS or abs(value) >= 10**_EXCEL_DIGITS


def write_excel(
    file: BinaryIO,
    name: str,
    given: Iterable[Sequence[Any]],
    hidden_rows: Iterable[int] = (),
    hidden_columns: Iterable[int] = (),
) -> None:
    """Writes one sheet, in which no text is a formula. What is hidden is counted from 0."""
    rows = [list(map(_excel_value, row)) for row in given]
    texts = (value for row in rows for value in row if isinstance(value, str))
    if len(rows) > _EXCEL_ROWS or max(map(len, texts), default=0) > _EXCEL_CHARS:
        raise InputError(
            f"{name} does not fit a sheet, which holds {_EXCEL_ROWS:,} rows, and "
            f"{_EXCEL_CHARS:,} characters in a cell. Write .csv instead."
        )
    openpyxl = require("openpyxl", "tables")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for position in hidden_rows:
        sheet.row_dimensions[position + 1].hidden = True
    for position in hidden_columns:
        sheet.column_dimensions[openpyxl.utils.get_column_letter(position + 1)].hidden = True

    def cell_of(value: Any) -> Any:
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        if isinstance(value, Formatted):
            cell.value, cell.number_format = value.value, value.number_format
        elif isinstance(value, str):
            cell.data_type = "s"  # openpyxl takes a text that starts with = for a formula
        return cell

    try:
        for row in rows:
            sheet.append(list(map(cell_of, row)))
        book.save(whole := io.BytesIO())  # or a failure would leave its archive open on the file
    except OSError:  # in its temporary file, whose writers would fail again as they are collected
        with suppress(Exception):
            sheet.close()
        raise
    file.write(whole.getbuffer())


def _excel_value(value: Any) -> Any:
    """What a sheet cannot hold exactly becomes text."""
    if isinstance(value, int | float | Decimal) and value == value and not has_many_digits(value):
        return value
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    fits = (
        is_time and getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) > 1899
    )
    if fits or isinstance(value, Formatted):
        return value
    return _EXCEL_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", as_written(value)) or None
