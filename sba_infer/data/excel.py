"""Excel workbooks (.xlsx), through openpyxl's read-only reader."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any
from xml.etree import ElementTree

from sba_infer.data.cells import (
    MAX_COLUMNS,
    MAX_EMPTY_ROWS,
    Layout,
    NotText,
    Row,
    check_limit,
    sampled,
)
from sba_infer.data.names import find_header, has_names, name_key
from sba_infer.data.number_formats import formatted
from sba_infer.data.source import Source
from sba_infer.errors import InputError, counted, quoted, require

log = logging.getLogger(__name__)

_MOST_FORMATS = 65_490  # as in Excel
# openpyxl lacks the built-in formats of dates and times such as 1月5日, and would give numbers.
_ASIAN_FORMATS = {str(n): "14" for n in (*range(27, 37), *range(50, 59))}
_ASIAN_FORMATS |= dict.fromkeys(("32", "33", "34", "35", "55", "56"), "21")
_STYLES = "xl/styles.xml"
# That reader gives the cells alone, so these find the rest in a sheet's XML.
_ROW = re.compile(rb'[<:]row [^<>]*?\br="(\d+)"')
_HIDDEN = re.compile(rb'[<:](row|col) (?=[^<>]*hidden="(?:1|true)")([^<>]*)')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_ESCAPE = re.compile("_x([0-9a-fA-F]{4})_")


class _Sheet:
    """The rows of a sheet that hold something, each as its cells by position."""

    def __init__(self, sheet: Any, xml: bytes, source: Source, names: Sequence[str]) -> None:
        self.title: str = sheet.title
        check_limit(source.name, xml.count(b"<col "), MAX_COLUMNS, "columns")
        self.hidden_rows, self.hidden_columns = set[int](), set[int]()
        for tag, attributes in _HIDDEN.findall(xml):
            found = {key: int(n) for key, n in re.findall(rb'\b(r|min|max)="(\d+)"', attributes)}
            if tag == b"row":
                self.hidden_rows.add(found[b"r"])
            elif (first := found[b"min"] - 1) not in self.hidden_columns:
                self.hidden_columns.update(range(first, min(found[b"max"], MAX_COLUMNS)))
        self.stored = _stored_rows(sheet, xml, source)
        self.width = max((max(cells) + 1 for cells in self.stored.values()), default=0)
        check_limit(source.name, self.width, MAX_COLUMNS, "columns")
        source.check_unpacked(8 * (size := self.width * len(self.stored)), cells=size)
        self.header, self.start = find_header(sampled(self.rows(range(self.width)))[0], names)
        cells = self.header.cells if self.header else []
        self.names = {p: name_key(name) for p, name in enumerate(cells) if name}
        # Sheets that look less like a table than another does are taken for notes.
        self.rank = has_names(cells, names), bool(self.header), self.width > 1

    def rows(self, columns: Sequence[int], title: str = "") -> Iterator[Row]:
        for above, line in pairwise([0, *self.stored]):
            cells = [self.stored[line].get(position, "") for position in columns]
            yield Row(line, cells, None, line - above - 1, title, line in self.hidden_rows)


def excel_layout(
    source: Source, names: Sequence[str], title: str | None, visible_only: bool
) -> Layout:
    """The sheet `title`, or else the visible sheets that hold a table, if they share its header."""
    # openpyxl warns of styles and other parts that are not read.
    with source.reporting_damage("Excel workbook"), warnings.catch_warnings(action="ignore"):
        found = [_Sheet(*each, source, names) for each in _wanted_sheets(source, title)]
    if not (found := [sheet for sheet in found if sheet.stored]):
        return Layout("", "row", None, iter(()))
    first = max(found, key=lambda sheet: sheet.rank)
    sheets = [sheet for sheet in found if sheet.rank == first.rank]
    read = f"sheet{'s' * (len(sheets) > 1)} {', '.join(quoted(sheet.title) for sheet in sheets)}"
    if sheets[1:] and not all(sheet.names and sheet.names == first.names for sheet in sheets):
        raise InputError(
            f"{source.name} has data on {read}, which do not share a header. Choose with --sheet."
        )
    if others := ", ".join(quoted(sheet.title) for sheet in found if sheet not in sheets):
        log.warning("%s: read %s, and not %s (--sheet chooses)", source.name, read, others)
    width = max(sheet.width for sheet in sheets)
    hidden = {p for sheet in sheets for p in sheet.hidden_columns if p < width}
    kept = [p for p in range(width) if not (visible_only and p in hidden)]
    hidden_rows = sum(len(sheet.hidden_rows & sheet.stored.keys()) for sheet in sheets)
    if visible_only and (hidden or hidden_rows):
        both = f"{counted(hidden_rows, 'hidden row')} and {counted(len(hidden), 'hidden column')}"
        log.warning(f"{source.name}: left out {both}. Unhide them to have them read.")
    rows = (
        row
        for sheet in sheets
        for row in islice(sheet.rows(kept, sheet.title * (len(sheets) > 1)), sheet.start, None)
        if not visible_only or (not row.hidden and row.cells.count("") < len(kept))
    )
    header = first.header and next(islice(first.rows(kept), first.start - 1, None))
    columns = [] if visible_only else sorted(hidden)
    return Layout(f"{read} of an Excel workbook", "row", header, rows, hidden_columns=columns)


def _wanted_sheets(source: Source, title: str | None) -> list[tuple[Any, bytes]]:
    """openpyxl's sheets, each with its XML."""
    archive = zipfile.ZipFile(copy := io.BytesIO(source.seekable().read()))
    if not (parts := [name for name in archive.namelist() if re.search("xl/.*(xml|rels)", name)]):
        raise InputError(
            f"{source.name} is a zip archive but not an .xlsx workbook. If it is a spreadsheet "
            "such as .ods, save it as .xlsx; if not, unpack it."
        )
    source.check_unpacked(sum(part.file_size for part in archive.infolist()))
    source.check_unpacked(cells=sum(archive.read(part).count(b"<") for part in parts))
    if _STYLES in parts:  # openpyxl refuses many valid fonts and fills, so it is not shown them
        styles = ElementTree.fromstring(archive.read(_STYLES))
        styles[:] = [part for part in styles if part.tag.endswith(("numFmts", "cellXfs"))]
        check_limit(source.name, max(map(len, styles), default=0), _MOST_FORMATS, "cell formats")
        for style in styles.iterfind("{*}cellXfs/*[@numFmtId]"):
            style.set("numFmtId", _ASIAN_FORMATS.get(id := style.attrib["numFmtId"], id))
        with zipfile.ZipFile(copy, "a") as patched:
            patched.writestr(_STYLES, ElementTree.tostring(styles))
    excel = require("openpyxl.reader.excel", "tables")
    reader = excel.ExcelReader(copy, read_only=True, data_only=True, keep_links=False)
    reader.read()
    wanted = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
    if title is not None:
        wanted = [s for s in reader.wb.worksheets if name_key(s.title) == name_key(title)]
    if not reader.wb.worksheets:
        raise InputError(f"{source.name} has no sheet, or is in Strict Open XML. Save it as .xlsx.")
    if title is not None and not wanted:
        titles = ", ".join(map(quoted, reader.wb.sheetnames))
        raise InputError(f"{source.name} has no sheet {quoted(title)}. It has {titles}.")
    paths = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    return [(sheet, reader.archive.read(paths[sheet.title])) for sheet in wanted]


def _stored_rows(sheet: Any, xml: bytes, source: Source) -> dict[int, dict[int, Any]]:
    """A cell that is merged downwards belongs to each of its rows."""
    # Reading ends with the last value. Below are formatted rows, and rules that openpyxl fails on.
    if (end := max(map(xml.rfind, (b"v>", b"is>", b"f>")))) < 0:
        return {}
    numbers = [*map(int, _ROW.findall(xml, 0, end))]
    if numbers != sorted({*numbers}):
        raise ValueError("it has a row twice, or out of order")
    if numbers and numbers[-1] - len(numbers) > MAX_EMPTY_ROWS:
        raise InputError(
            f"{source.name}, sheet {quoted(sheet.title)}: row {numbers[-1]:,} lies below more than "
            f"the limit of {MAX_EMPTY_ROWS:,} empty rows. Delete it, or move it up."
        )
    unsaved = {coordinate.decode() for coordinate in _UNSAVED.findall(xml)}
    rows, count = dict[int, dict[int, Any]](), 0
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, row in enumerate(islice(sheet.iter_rows(), max(numbers, default=None)), 1):
        source.check_unpacked(rows=number, cells=(count := count + len(row)))
        cells = {p: _value(cell) for p, cell in enumerate(row) if cell.value is not None}
        for p, cell in enumerate(row) if unsaved else ():
            if getattr(cell, "coordinate", None) in unsaved:
                cells[p] = NotText("a formula with no saved value")
        if any(not isinstance(value, str) or value.strip() for value in cells.values()):
            rows[number] = cells
    column_number = require("openpyxl.utils", "tables").column_index_from_string
    last = max(rows, default=0)
    for letters, top, bottom in _MERGED.findall(xml):
        position = column_number(letters.decode()) - 1
        below = range(int(top), min(int(bottom), last) + 1)
        source.check_unpacked(cells=(count := count + len(below)))
        if position in rows.get(below.start, ()):
            for number in filter(rows.__contains__, below):
                rows[number][position] = rows[below.start][position]
    # A text is stored once, however many cells hold it.
    source.check_unpacked(sum(len(v) for r in rows.values() for v in r.values() if type(v) is str))
    return rows


def _value(cell: Any) -> Any:
    if not isinstance(value := cell.value, str):
        return formatted(value, cell.number_format)
    if cell.data_type == "e":
        return NotText(f"the error {value}")
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
