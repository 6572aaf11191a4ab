"""Rows of cells, which every format is read into, and the limits on them."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from sba_infer.errors import InputError

MAX_COLUMNS = 16_384  # as in Excel
MAX_DEPTH = 64  # of JSON and YAML
MAX_KEYS = 1_000  # as a table, objects take a cell for each key that any of them has
MAX_EMPTY_ROWS = 100_000
SAMPLE_ROWS, SAMPLE_CHARS = 200, 100_000


class NotText(str):
    """Describes a cell that may be passed over but not used, such as a spreadsheet's error."""


class Formatted(str):
    """A sheet's number or date as the sheet shows it. It keeps what is stored, to write again."""

    value: Any
    number_format: str


class JsonFloat(float):
    """A number that keeps its spelling, since the text 1.50 is not the text 1.5."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


class JsonObject:
    """An object as a row's cells. It takes no memory for the keys that only other rows have."""

    _MISSING = NotText()

    def __init__(self, members: dict[str, Any], keys: list[str]) -> None:
        self.members, self._keys = members, keys

    def __getitem__(self, position: int) -> Any:
        return self.members.get(self._keys[position], self._MISSING)


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    cells: Any  # a sequence, exactly as the file has it
    problem: str | None = None  # why the cells cannot be trusted
    gap: int = 0  # how many empty rows stand just above it, which are no `Row` themselves
    sheet: str = ""  # if several are read
    hidden: bool = False  # in its sheet


class Layout(NamedTuple):
    """How a file holds its rows."""

    description: str
    unit: str  # what `Row.line` counts: "line" or "row"
    header: Row | None  # on line 0 when the names are not a row of the file
    rows: Iterator[Row]  # those below the header
    typed: bool = True  # whether a cell can be anything but a str
    hidden_columns: Sequence[int] = ()
    batches: Sequence[Any] = ()  # of a Parquet file, with its exact types


def as_text(value: object) -> str:
    """A cell as a CSV file would have it, without the spaces around it."""
    if isinstance(value, str):
        return value if isinstance(value, NotText) else value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas' missing value
        return ""
    if isinstance(value, JsonFloat):
        return value.spelling
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"  # as a spreadsheet shows
    if hasattr(value, "__iter__"):
        return NotText("bytes" if isinstance(value, bytes) else "a list or a record")
    return str(value)


def sampled(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows, as text; and all the rows. Rows of empty values count for little."""
    taken, sample, filled, size = [], list[Row](), 0, 0
    for row in rows:
        cells = [*map(as_text, islice(row.cells, MAX_COLUMNS + 1))]
        taken.append(row)
        sample.append(row._replace(cells=cells))
        filled += any(cells) or bool(row.problem)
        size += sum(map(len, cells)) + len(cells) + 1
        if filled == SAMPLE_ROWS or (size > SAMPLE_CHARS and len(sample) > 2):
            break
    return sample, chain(taken, rows)


def column(rows: Sequence[Row], position: int) -> list[str]:
    """The cells of a column that are not empty."""
    return [cell for row in rows for cell in row.cells[position : position + 1] if cell]


def share(cells: Sequence[Any], test: Callable[[Any], object]) -> float:
    return sum(map(bool, map(test, cells))) / len(cells) if cells else 0.0


def check_limit(where: str, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{where} has more than the limit of {limit:,} {things}.")
