"""Rows of cells, which every format is read into, and the limits on them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, Literal, NamedTuple

from sba_infer.errors import InputError

MAX_ROW_CHARS = 4_000_000
MAX_COLUMNS = 16_384  # as in Excel
SAMPLE_ROWS, SAMPLE_CHARS = 200, 1_000_000

make = tuple.__new__  # builds a named tuple in a third of the time, for loops that run for each row


# Whether a reader wants every column; "streamed" if it keeps no rows to write again.
WholeRows = bool | Literal["streamed"]


class NotText(str):
    """Describes a cell that may be passed over but not used, such as a spreadsheet's error."""


class JsonFloat(float):
    """Keeps its spelling, since the text 1.50 is not the text 1.5."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    cells: Any  # a sequence, in the types that the file has
    gap: int = 0  # the empty rows just above it
    problem: str | None = None  # why the cells cannot be trusted
    sheet: str = ""  # if several are read
    hidden: bool = False  # in its sheet


class Layout(NamedTuple):
    """How a file holds its rows."""

    description: str
    unit: str  # what `Row.line` counts: "line" or "row"
    header: Row | None  # on line 0 when the names are not a row of the file
    rows: Iterator[Row]  # with the titles and the header
    typed: bool = False  # whether a cell can be anything but a trimmed str
    batches: Sequence[Any] | None = None  # of a Parquet file, with its exact types


def trimmed(cell: str) -> str:
    # Files that were joined or saved twice have byte-order marks at the start of any cell.
    return cell.lstrip("\ufeff").strip()


def as_text(value: object) -> str:
    """A cell as a CSV file would have it."""
    if isinstance(value, str):
        return value if isinstance(value, NotText) else trimmed(value)
    if isinstance(value, JsonFloat):
        return value.spelling
    if value is None or (isinstance(value, float) and not math.isfinite(value)):  # pandas' missing
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"  # as a spreadsheet shows
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")  # Excel stores a date as its midnight
    if isinstance(value, Iterable):
        return NotText("bytes" if isinstance(value, bytes) else "a list or a record")
    return str(value)


def sampled(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows as text, from which every guess about a file is made; and all the rows."""
    taken, sample, size = [], list[Row](), 0
    for row in rows:
        taken.append(row)
        if any(cells := list(map(as_text, row.cells))) or row.problem:
            sample.append(row._replace(cells=cells))
            size += sum(map(len, cells)) + len(cells)
        if len(sample) == SAMPLE_ROWS or (size > SAMPLE_CHARS and len(sample) > 2):
            break
    return sample, chain(taken, rows)


def column(rows: Iterable[Row], index: int) -> list[str]:
    """The cells of a column that are not empty."""
    return [row.cells[index] for row in rows if index < len(row.cells) and row.cells[index]]


def share(cells: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(cell)) for cell in cells) / len(cells) if cells else 0.0


def check_limit(where: str, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{where} has more than the limit of {limit:,} {things}.")
