"""A file of any format as a header and numbered rows, with one rule for bad rows."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

from sba_infer.data.cells import (
    MAX_COLUMNS,
    Layout,
    NotText,
    Row,
    WholeRows,
    as_text,
    check_limit,
    column,
    sampled,
)
from sba_infer.data.decoding import TextFile
from sba_infer.data.delimited import delimited, plain_lines
from sba_infer.data.excel import excel_layout
from sba_infer.data.json_rows import json_layout
from sba_infer.data.names import count_titles, doubt_about_first_row, roles_of
from sba_infer.data.parquet import parquet_layout
from sba_infer.data.source import Source, open_source
from sba_infer.errors import InputError, counted, printable, quoted
from sba_infer.storage import StrPath
from sba_infer.texts import MAX_TEXT_BYTES

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMATS = ("csv", "tsv", "lines", "jsonl", "json")
HEADER_HINT = "if this is a header, pass its names to --columns"
_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计", "汇总"}


@dataclass(frozen=True)
class ReadOptions:
    """The commands' options of the same names."""

    columns: str | None = None  # comma-separated names or numbers from 1: texts, then the label
    encoding: str | None = None
    skip_bad_rows: bool = False
    format: str | None = None
    sheet: str | None = None


class BadRow(Exception):
    """What is wrong with one row. The table adds where it is, and what to do."""


class NoRowsError(InputError):
    """A file is empty, or has only a header."""


class Table:
    def __init__(
        self, source: Source, options: ReadOptions, prose: bool, whole_rows: WholeRows
    ) -> None:
        """`prose`: the caller can use plain lines. `whole_rows`: it wants every column."""
        self.name, self._options = source.name, options
        asked = [] if options.columns is None else re.split("[,，]", options.columns)
        self.requested = [part.strip() for part in asked]
        if not all(self.requested):
            raise InputError("--columns has an empty name. Write it like q1,q2,label or 2,3,1.")
        self.layout = layout = self._layout_of(source, prose and not asked, whole_rows)
        self.header = list(map(as_text, layout.header.cells)) if layout.header else None

        top, rows = sampled(layout.rows)
        self._titles = count_titles(top, layout.header) if options.format != "lines" else 0
        above = self._titles + bool(layout.header and layout.header.line)
        top, self._rows = sampled(islice(rows, above, None))
        if not top:
            raise NoRowsError(
                f"{self.name} {'has a header but no rows' if self.header else 'is empty'}."
            )
        self.sample = [row for row in top if row.problem is None]
        if not self.sample:
            raise InputError(f"{self.name}, {self.where(top[0])}: {top[0].problem}. Fix the row.")
        self.width = len(self.header or self.sample[0].cells)
        check_limit(self.name, self.width, MAX_COLUMNS, "columns")
        self._bad, self._first_bad = 0, ""
        self.names = self.header or [""] * self.width
        self.roles = roles_of(self.names)
        # The columns that have a name or something in them.
        self.columns = [p for p, name in enumerate(self.names) if name or column(self.sample, p)]

    def _layout_of(self, source: Source, prose: bool, whole_rows: WholeRows) -> Layout:
        format, sheet = self._options.format, self._options.sheet
        if format not in (None, *FORMATS):
            raise InputError(f"--format is one of {', '.join(FORMATS)}, not {format!r}.")
        if sheet is not None and source.kind != "xlsx":
            log.warning("%s is not a workbook, so --sheet does not apply to it", self.name)
        names = [name for name in self.requested if not name.isdecimal()]
        if source.kind == "xlsx":
            return excel_layout(source, names, sheet)
        if source.kind == "parquet":
            return parquet_layout(source, whole_rows)
        file = TextFile(source, self._options.encoding)
        if format == "lines":
            return plain_lines(file, file.lines())
        as_json = format not in ("csv", "tsv") and json_layout(file, names, format, prose)
        return as_json or delimited(file, names, format, prose)

    def column_name(self, position: int) -> str:
        return quoted(self.names[position]) if self.names[position] else str(position + 1)

    def top(self, position: int) -> list[str]:
        """A column's first cells that are not empty."""
        return column(self.sample, position)

    def where(self, row: Row) -> str:
        return f"sheet {quoted(row.sheet)}, " * bool(row.sheet) + f"{self.layout.unit} {row.line}"

    def whole_column(self, position: int) -> list[str]:
        """Its cells that can be trusted. The rest of the file is then held in memory."""
        self._rows = iter(rows := list(self._rows))
        return [as_text(row.cells[position]) for row in rows if not row.problem]

    def read(
        self,
        texts: list[int],
        label: int | None,
        build: Callable[[Row, Sequence[str]], T],
        lenient: bool = False,
    ) -> Iterator[T]:
        """Builds a result from each row and its cells in those columns, as text.

        A bad row, or `BadRow` from `build`, stops the run or is counted. In a single column an
        empty row is an empty cell; in a wider table it is spacing. If `lenient`, what is no text
        is empty, and nothing is said of empty cells.
        """
        self._announce(texts, label)
        positions = texts if label is None else [*texts, label]
        # The fastest way to take cells. Given one position, it would not give a sequence.
        pick = itemgetter(*positions if positions[1:] else [slice(texts[0], texts[0] + 1)])
        is_sure = lenient or self.header or self.requested
        doubt = None if is_sure else doubt_about_first_row(self.sample, self.columns, texts, label)
        is_wide, typed = len(self.columns) > 1, self.layout.typed
        good = spacing = empty = 0
        for row in self._rows:
            line, whole, gap, problem, _, _ = row
            if gap and is_wide:
                spacing += gap
            elif gap:
                empty += gap
                yield from (build(Row(n, [""] * self.width), [""]) for n in range(line - gap, line))
            try:
                if problem or (is_wide and whole == self.header):
                    raise BadRow(problem or "the header is repeated here")
                cells = [self._text(whole, p, lenient) for p in positions] if typed else pick(whole)
                is_odd = "" in cells or len("".join(cells)) > MAX_TEXT_BYTES // 4
                is_empty = is_odd and _is_empty(whole, cells[: len(texts)], lenient)
                result = build(row, cells)
                if doubt and line == self.sample[0].line:
                    remedy = f"{HEADER_HINT}; if not, pass the columns' numbers"
                    raise BadRow(f"this row {doubt} ({remedy})")
            except BadRow as fault:
                self._skip(f"{self.where(row)}: {fault}")
                continue
            good += 1
            empty += is_empty
            yield result
        if not good:
            raise InputError(f"{self.name} has only bad rows. The first is {self._first_bad}.")
        if spacing:
            log.warning(f"{self.name}: skipped {counted(spacing, 'empty row')}")
        if self._bad:
            log.warning(f"{self.name}: skipped {counted(self._bad, 'bad row')} ({self._first_bad})")
        if empty and not lenient:
            log.warning(f"{self.name}: kept {counted(empty, 'row')} with an empty text")

    def _skip(self, fault: str) -> None:
        if not self._options.skip_bad_rows:
            advice = "Fix the row, or pass --skip-bad-rows."
            raise InputError(f"{self.name}, {fault}. {advice}") from None
        self._bad, self._first_bad = self._bad + 1, self._first_bad or fault

    def _announce(self, texts: list[int], label: int | None) -> None:
        form, unit, header, *_ = self.layout
        if not header or header.line:
            form += f", header in {unit} {header.line}" if header else ", no header"
            form += f" below {counted(self._titles, 'title row')}" if self._titles else ""
        use = "texts in columns " if texts[1:] else "text in column "
        use += " and ".join(map(self.column_name, texts))
        use += "" if label is None else f", label in {self.column_name(label)}"
        log.info("%s: %s; %s", self.name, form, use)

    def _text(self, cells: Any, position: int, lenient: bool) -> str:
        if not isinstance(cell := as_text(cells[position]), NotText):
            return cell
        if lenient:
            return ""
        fault = f"holds {printable(cell)}, not a text or a number" if cell else "is missing"
        raise BadRow(f"column {self.column_name(position)} {fault}")


def _is_empty(row: Any, texts: Sequence[str], lenient: bool) -> bool:
    """Whether a text is empty. Raises for one that is too long, and for a row of totals."""
    if any(len(text.encode(errors="replace")) > MAX_TEXT_BYTES for text in texts):
        raise BadRow("a text is over the limit of 1 MB")
    if "" in texts and not lenient and next(filter(None, map(as_text, row)), "").lower() in _TOTALS:
        raise BadRow("this is a row of totals")
    return "" in texts


@contextmanager
def open_table(
    path: StrPath,
    options: ReadOptions,
    *,
    prose: bool,
    whole_rows: WholeRows = False,
    visible_only: bool = False,
) -> Iterator[Table]:
    with open_source(path, None if options.format else "CSV, JSON Lines or xlsx") as source:
        yield Table(source, options, prose, whole_rows)
