"""A first pass over a workbook's XML: for the limits, and for what openpyxl does not tell.

When it streams a sheet, openpyxl gives neither the merged ranges, which follow the rows, nor the
formulas that have no saved value. It also builds each row and each other part whole in memory.
"""

import re
import zipfile
from typing import IO
from xml.parsers import expat

from sba_infer.data import limits
from sba_infer.data.source import Source
from sba_infer.errors import InputError, require

_NEVER_OPENED = re.compile("calcChain|pivotCache|externalLinks|customXml|comments")
_CHUNK_BYTES = 1 << 16


class Survey:
    """What one XML part holds. Rows and columns count from 1."""

    def __init__(self, name: str) -> None:
        self.width = 0  # up to the last column with a value, since styled cells may go far beyond
        self.merged: list[tuple[int, int, int]] = []  # first row, last row, first column
        self.uncalculated: set[tuple[int, int]] = set()
        self._name = name
        self._ranges = require("openpyxl.utils.cell", "tables")
        self._row = self._column = self._cells = self._depth = self._other_elements = 0
        self._in_row = self._in_value = False
        self._has_formula = self._has_value = self._may_be_empty = False
        self._mark = 0  # where the row or the string that is being read starts
        self._parser = expat.ParserCreate(namespace_separator=" ")

    def read(self, part: IO[bytes]) -> None:
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = self._doctype
        size = 0
        while chunk := part.read(_CHUNK_BYTES):
            parser.Parse(chunk)
            size += len(chunk)
            if size - self._mark > limits.MAX_XML_ROW_BYTES:
                raise self._over(f"{limits.MAX_XML_ROW_BYTES // 10**6} MB of XML in one row")
        parser.Parse(b"", True)

    def _over(self, what: str) -> InputError:
        return InputError(f"{self._name} has more than the limit of {what}. Save it as CSV.")

    def _doctype(self, *_: object) -> None:
        raise ValueError("its XML has a document type, whose entities could expand without bound")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.MAX_DEPTH:
            raise self._over(f"{limits.MAX_DEPTH} levels of XML")
        tag = tag.rpartition(" ")[2]
        if tag == "c" and self._in_row:
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = (
                self._ranges.column_index_from_string(letters) if letters else self._column + 1
            )
            self._cells += 1
            if self._cells > limits.MAX_COLUMNS:
                limits.check_width(self._name, self._cells)
            self._has_formula = self._has_value = False
            self._may_be_empty = attributes.get("t") == "str"
        elif self._in_row:
            self._has_formula |= tag == "f"
            self._in_value = tag != "f"
        elif tag in ("row", "si"):
            self._in_row = True
            self._cells = self._column = 0
            if tag == "row":
                previous, self._row = self._row, int(float(attributes.get("r", self._row + 1)))
                if not previous < self._row <= limits.MAX_SHEET_ROWS:  # openpyxl would drop it
                    raise ValueError(f"row {self._row} follows row {previous}")
        else:
            self._other(tag, attributes)

    def _other(self, tag: str, attributes: dict[str, str]) -> None:
        self._mark = self._parser.CurrentByteIndex
        self._other_elements += 1
        if self._other_elements > limits.MAX_XML_ELEMENTS:
            raise self._over(f"{limits.MAX_XML_ELEMENTS:,} styles, links or merged ranges")
        if tag == "mergeCell":
            column, first, _, last = self._ranges.range_boundaries(attributes["ref"])
            if column and first and first < last:
                self.merged.append((first, last, column))

    def _text(self, text: str) -> None:
        self._has_value |= self._in_value and not text.isspace()

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._in_value = False
        tag = tag.rpartition(" ")[2]
        if tag == "c" and (self._has_value or self._has_formula):
            self.width = max(self.width, self._column)
            if not (self._has_value or self._may_be_empty):
                self.uncalculated.add((self._row, self._column))
        elif tag in ("row", "si"):
            self._in_row, self._mark = False, self._parser.CurrentByteIndex


def survey_workbook(source: Source) -> dict[str, Survey]:
    """By the name of each part."""
    with zipfile.ZipFile(source.stream) as archive:
        names = archive.namelist()
        if not any(name.startswith("xl/") for name in names) or "xl/workbook.bin" in names:
            raise InputError(
                f"{source.name} is a zip archive but not an .xlsx workbook. "
                "Unpack it, or save its rows as CSV or xlsx."
            )
        # zipfile never unpacks more than a member declares.
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked_size(source.name, source.size(), unpacked)
        surveys = {}
        for name in names:
            if name.endswith((".xml", ".rels")) and not _NEVER_OPENED.search(name):
                surveys[name] = Survey(source.name)
                with archive.open(name) as part:
                    surveys[name].read(part)
        return surveys
