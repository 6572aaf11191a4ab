"""Excel workbooks (.xlsx)."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sba_infer.errors import InputError, SbaError, require
from sba_infer.tables import limits
from sba_infer.tables.header import find_header
from sba_infer.tables.messages import log, printable, quoted
from sba_infer.tables.rows import Layout, NotText, Row, as_cell, sample
from sba_infer.tables.source import Source

_EXCEL_ROWS = 1 << 20


def excel_layout(source: Source, names: Sequence[str]) -> Layout:
    with _reporting_damage(source.name):
        _check_archive(source)
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts not read
            book = require("openpyxl", "tables").load_workbook(
                source.stream, read_only=True, data_only=True, keep_links=False
            )
    samples = {
        sheet.title: rows
        for sheet in book.worksheets
        if sheet.sheet_state == "visible" and (rows := sample(_rows(sheet, source.name)))
    }
    if not samples:
        raise InputError(f"{source.name} is empty.")
    title = _choose_sheet(source.name, samples, names)
    header = find_header(samples[title], names)
    width = max(len(row.cells) for row in samples[title])

    def padded(row: Row) -> Row:
        return row._replace(cells=row.cells + [""] * (width - len(row.cells)))

    return Layout(
        f"sheet {quoted(title)} of an Excel workbook",
        "row",
        padded(header) if header else None,
        lambda: map(padded, _rows(book[title], source.name)),
    )


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except SbaError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip, XML and number parsers raise
        raise InputError(
            f"{name} is a damaged Excel workbook ({printable(str(error)[:200])}). Save it again."
        ) from error


def _check_archive(source: Source) -> None:
    with zipfile.ZipFile(source.stream) as archive:
        members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(
            f"{source.name} is a zip archive but not an Excel workbook. "
            "Unpack it, or save its rows as CSV or xlsx."
        )
    # zipfile never unpacks more than a member declares.
    limits.check_unpacked_size(source.name, source.size, sum(m.file_size for m in members))


def _choose_sheet(name: str, samples: dict[str, list[Row]], names: Sequence[str]) -> str:
    """The one sheet that looks more like a table than the others, which are taken for notes."""
    ranks = {
        title: (find_header(rows, names) is not None, any(len(row.cells) > 1 for row in rows))
        for title, rows in samples.items()
    }
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has data on several sheets: {', '.join(map(quoted, best))}. "
            "Hide the others, or save the one to read as a file of its own."
        )
    if others := [quoted(title) for title in samples if title not in best]:
        log.warning("%s: read sheet %s, and not %s", name, quoted(best[0]), ", ".join(others))
    return str(best[0])


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    unescape = require("openpyxl.utils.escape", "tables").unescape

    def text(cell: Any) -> str:
        if cell.data_type == "e":
            return NotText(cell.value)
        return as_cell(unescape(cell.value) if isinstance(cell.value, str) else cell.value)

    with _reporting_damage(name):
        sheet.reset_dimensions()  # some programs declare too small a range, which would hide rows
        for number, stored in enumerate(sheet.iter_rows(), 1):
            if number > _EXCEL_ROWS:
                raise ValueError("more rows than a sheet can have")
            cells = list(map(text, stored))
            while cells and not cells[-1]:
                cells.pop()
            limits.check_row_size(f"{name}, row {number}", sum(map(len, cells)))
            yield Row(number, cells)
