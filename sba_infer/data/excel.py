"""Excel workbooks (.xlsx)."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from sba_infer.data import limits
from sba_infer.data.excel_survey import Survey, survey_workbook
from sba_infer.data.header import find_header, has_names
from sba_infer.data.messages import log, quoted
from sba_infer.data.rows import Layout, NotText, Row, as_cell, sample
from sba_infer.data.source import Source, reporting_damage
from sba_infer.errors import InputError, require

_FORM = "Excel workbook"
_UNCALCULATED = NotText("a formula with no saved value")


def excel_layout(source: Source, names: Sequence[str]) -> Layout:
    with reporting_damage(source.name, _FORM):
        surveys = survey_workbook(source)
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts not read
            book = require("openpyxl", "tables").load_workbook(
                source.stream, read_only=True, data_only=True, keep_links=False
            )
        sheets = {
            sheet.title: (sheet, surveys[sheet._worksheet_path])
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    samples = {
        title: rows for title in sheets if (rows := sample(_rows(*sheets[title], source.name)))
    }
    if not samples:
        raise InputError(f"{source.name} is empty.")
    title = _choose_sheet(source.name, samples, names)
    header = find_header(samples[title], names)
    width = max(len(row.cells) for row in samples[title])
    if header is None and width == 1:  # the one column's name may be below a title
        header = find_header(samples[title][1:], names)

    def padded(row: Row) -> Row:
        return row._replace(cells=row.cells + [""] * (width - len(row.cells)))

    return Layout(
        f"sheet {quoted(title)} of an {_FORM}",
        "row",
        padded(header) if header else None,
        lambda: map(padded, _rows(*sheets[title], source.name)),
    )


def _choose_sheet(name: str, samples: dict[str, list[Row]], names: Sequence[str]) -> str:
    """The one sheet that looks more like a table than the others, which are taken for notes."""

    def rank(rows: list[Row]) -> tuple[bool, ...]:
        header = find_header(rows, names)
        is_wide = any(len(row.cells) > 1 for row in rows)
        return header is not None and has_names(header, names), header is not None, is_wide

    ranks = {title: rank(rows) for title, rows in samples.items()}
    highest = max(ranks.values())
    best = [title for title in ranks if ranks[title] == highest]
    if len(best) > 1:
        raise InputError(
            f"{name} has data on several sheets: {', '.join(map(quoted, best))}. "
            "Hide the others, or save the one to read as a file of its own."
        )
    if others := [quoted(title) for title in samples if title not in best]:
        log.warning("%s: read sheet %s, and not %s", name, quoted(best[0]), ", ".join(others))
    return best[0]


def _rows(sheet: Any, survey: Survey, name: str) -> Iterator[Row]:
    """A cell that is merged downwards, as a FAQ's answer is, belongs to each of its rows."""
    if not survey.width:
        return
    unescape = require("openpyxl.utils.escape", "tables").unescape
    waiting = sorted(survey.merged, reverse=True)
    merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text

    def text(cell: Any) -> str:
        if cell.value is None:
            place = getattr(cell, "row", 0), getattr(cell, "column", 0)
            return _UNCALCULATED if place in survey.uncalculated else ""
        if cell.data_type == "e":
            return NotText(f"the error {cell.value}")
        return as_cell(unescape(cell.value) if isinstance(cell.value, str) else cell.value)

    with reporting_damage(name, _FORM):
        sheet.reset_dimensions()  # some programs declare too small a range, which would hide rows
        for number, stored in enumerate(sheet.iter_rows(max_col=survey.width), 1):
            cells = list(map(text, stored))
            if any(cells):
                for index, (last, above) in merged.items():
                    if number <= last:
                        cells[index] = above
            while waiting and waiting[-1][0] <= number:
                _, last, column = waiting.pop()
                if column <= len(cells):
                    merged[column - 1] = last, cells[column - 1]
            while cells and not cells[-1]:
                cells.pop()
            limits.check_row_size(f"{name}, row {number}", sum(map(len, cells)))
            yield Row(number, cells)
