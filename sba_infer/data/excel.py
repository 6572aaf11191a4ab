"""Excel workbooks (.xlsx), through openpyxl."""

import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from sba_infer.data.cells import MAX_COLUMNS, Layout, NotText, Row, check_limit, sampled, trimmed
from sba_infer.data.names import find_header, has_names, name_key
from sba_infer.data.source import Source
from sba_infer.errors import InputError, quoted, require

log = logging.getLogger(__name__)


class _Sheet:
    def __init__(self, sheet: Any, source: Source, names: Sequence[str]) -> None:
        self.title: str = sheet.title
        self.rows = _rows(sheet, source.name)
        sample, _ = sampled(iter(self.rows))
        self.width = max((len(row.cells) for row in sample), default=0)
        self.header = find_header(sample, names)
        if self.header is None and self.width == 1:  # the one column's name may be below a title
            self.header = find_header(sample[1:], names)
        self.names = list(map(name_key, self.header.cells if self.header else ()))
        # How much it looks like a table. Sheets that look less so are taken for notes.
        self.rank = (
            bool(self.header and has_names(self.header, names)),
            bool(self.names),
            self.width > 1,
        )


def excel_layout(source: Source, names: Sequence[str], title: str | None) -> Layout:
    """The sheet `title`, or else the visible sheets that hold a table, if they share its header."""
    file, size = source.seekable()
    # openpyxl warns of styles and other parts that are not read.
    with source.reporting_damage("Excel workbook"), warnings.catch_warnings(action="ignore"):
        parts = zipfile.ZipFile(file).infolist()
        if not any(part.filename.startswith("xl/") and ".xml" in part.filename for part in parts):
            raise InputError(
                f"{source.name} is a zip archive but not an .xlsx workbook. Unpack it."
            )
        source.check_unpacked_size(size, sum(part.file_size for part in parts))
        book = require("openpyxl", "tables").load_workbook(file, read_only=True, keep_links=False)
        if not book.worksheets:
            raise InputError(
                f"{source.name} has no worksheet, or is in Strict Open XML. "
                "Save it as an ordinary Excel workbook."
            )
        wanted = [s for s in book.worksheets if s.sheet_state == "visible"]
        if title is not None:
            wanted = [s for s in book.worksheets if name_key(s.title) == name_key(title)]
        if title is not None and not wanted:
            titles = ", ".join(map(quoted, book.sheetnames))
            raise InputError(f"{source.name} has no sheet {quoted(title)}. It has {titles}.")
        sheets = [found for sheet in wanted if (found := _Sheet(sheet, source, names)).rows]
    if not sheets:
        return Layout("", "row", None, iter(()))
    first = max(sheets, key=lambda sheet: sheet.rank)
    best = [sheet for sheet in sheets if sheet.rank == first.rank]
    titles = ", ".join(quoted(sheet.title) for sheet in best)
    if len(best) > 1 and not all(s.names and sorted(s.names) == sorted(first.names) for s in best):
        raise InputError(
            f"{source.name} has data on several sheets: {titles}, which do not share a header. "
            "Choose one with --sheet."
        )
    read = f"sheet{'s' * (len(best) > 1)} {titles}"
    if others := ", ".join(quoted(sheet.title) for sheet in sheets if sheet not in best):
        log.warning("%s: read %s, and not %s (--sheet chooses)", source.name, read, others)
    width = max(sheet.width for sheet in best)

    def rows() -> Iterator[Row]:
        for sheet in best:
            top = sheet.header.line if sheet.header and sheet is not first else 0
            moved = sorted(zip(_by_name(first), _by_name(sheet), strict=True))
            for row in (row for row in sheet.rows if row.line > top):
                cells = row.cells + [""] * (width - len(row.cells))
                if sheet.names != first.names:
                    cells[: len(first.names)] = [cells[position] for _, position in moved]
                yield row._replace(cells=cells, sheet=sheet.title * (len(best) > 1))

    header = first.header and Row(first.header.line, (first.header.cells + [""] * width)[:width])
    return Layout(f"{read} of an Excel workbook", "row", header, rows(), typed=True)


def _by_name(sheet: _Sheet) -> list[int]:
    """Its columns' positions. Those with one name, or none, keep their order."""
    return sorted(range(len(sheet.names)), key=sheet.names.__getitem__)


def _rows(sheet: Any, name: str) -> list[Row]:
    """Its rows that hold something. A cell that is merged downwards belongs to each of its rows."""
    # Unlike iter_rows, the parser behind it gives only the stored cells, and the merged ranges.
    reader, book = require("openpyxl.worksheet._reader", "tables"), sheet.parent
    unescape = require("openpyxl.utils.escape", "tables").unescape
    dates = book.epoch, book._date_formats, book._timedelta_formats
    parser = reader.WorkSheetParser(None, sheet._shared_strings, True, *dates)

    def value(element: Any) -> tuple[int, object]:
        cell = reader.WorkSheetParser.parse_cell(parser, element)
        check_limit(name, cell["column"], MAX_COLUMNS, "columns")
        found = cell["value"]
        if (
            found is None
            and element.get("t") != "str"
            and element.find(reader.FORMULA_TAG) is not None
        ):
            found = NotText("a formula with no saved value")
        elif isinstance(found, str):
            is_error = cell["data_type"] == "e"
            found = NotText(f"the error {found}") if is_error else trimmed(unescape(found))
        return cell["column"] - 1, "" if found is None else found

    parser.parse_cell = value
    rows: dict[int, list[object]] = {}
    merged: Sequence[Any] = ()
    # Its own loop also parses filters and drop-down lists, and fails on some that WPS writes.
    for _, element in reader.iterparse(sheet._get_source()):
        if element.tag == reader.MERGE_TAG:
            merged = reader.MergeCells.from_tree(element).mergeCell
        elif element.tag == reader.ROW_TAG:
            number, stored = parser.parse_row(element)
            element.clear()
            if cells := {position: found for position, found in stored if found != ""}:
                if number in rows:
                    raise ValueError(f"it has row {number} twice")
                rows[number] = [cells.get(position, "") for position in range(max(cells) + 1)]
    for area in merged:
        above = rows.get(area.min_row, [])[area.min_col - 1 : area.min_col]
        for number in range(area.min_row + 1, min(area.max_row, 1 << 20) + 1) if above else ():
            if row := rows.get(number):
                row += [""] * (area.min_col - len(row))
                row[area.min_col - 1] = above[0]
    numbers = sorted(rows)
    check_limit(name, max(numbers, default=0), 1 << 20, "rows on a sheet")
    return [Row(n, rows[n], n - last - 1) for last, n in zip([0, *numbers], numbers, strict=False)]
