"""Rows of cells: what every format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

_SAMPLE_ROWS = 200
_SAMPLE_CHARS = 1_000_000


class NotText(str):
    """A cell that may be passed over but not used: a missing key, a list, a spreadsheet error."""

    __slots__ = ()


class Row(NamedTuple):
    line: int  # where the row starts, from 1
    cells: list[str]
    problem: str | None = None  # why the cells cannot be trusted

    @property
    def blank(self) -> bool:
        return not any(self.cells) and self.problem is None


class Layout(NamedTuple):
    """How a file holds its rows."""

    description: str
    unit: str  # what `Row.line` counts: "line" or "row"
    header: Row | None  # on line 0 when the names are not a row of the file
    rows: Callable[[], Iterator[Row]]  # from the top on each call, with titles and header
    has_margins: bool = True  # whether empty rows at the end may be no rows at all


def trimmed(cell: str) -> str:
    # Files that were joined or saved twice have byte-order marks at the start of any cell.
    return cell.lstrip("\ufeff").strip()


def as_cell(value: object) -> str:
    """A value from a typed format, as a CSV file would have it."""
    if isinstance(value, NotText):
        return value
    if isinstance(value, str):
        return trimmed(value)
    if value is None or value != value:  # pandas stores a missing value as NaN
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"  # as a spreadsheet shows
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")  # Excel stores a date as its midnight
    if isinstance(value, Iterable):
        return NotText("bytes" if isinstance(value, bytes) else "a list or a record")
    return str(value)


def sample(rows: Iterable[Row]) -> list[Row]:
    """The first rows that hold something. Every guess about a file is made from these."""
    taken: list[Row] = []
    size = 0
    for row in rows:
        if not row.blank:
            taken.append(row)
            size += sum(map(len, row.cells)) + len(row.cells)
            if len(taken) == _SAMPLE_ROWS or (size > _SAMPLE_CHARS and len(taken) > 2):
                break
    return taken


def column(rows: Iterable[Row], index: int) -> list[str]:
    """The cells of a column that are not empty."""
    return [row.cells[index] for row in rows if index < len(row.cells) and row.cells[index]]


def share(cells: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(cell)) for cell in cells) / len(cells) if cells else 0.0
