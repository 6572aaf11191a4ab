"""A file of any format as a header and numbered rows, with one rule for bad rows."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from sba_infer.data.cells import MAX_EMPTY_ROWS, Layout, NotText, Row, as_text, check_limit, sampled
from sba_infer.data.decoding import TextFile
from sba_infer.data.delimited import delimited
from sba_infer.data.excel import excel_layout
from sba_infer.data.names import implied_names, roles_of
from sba_infer.data.parquet import parquet_layout
from sba_infer.data.source import Source, open_source
from sba_infer.data.structured import structured_format, structured_layout
from sba_infer.errors import InputError, counted, printable, quoted
from sba_infer.storage import StrPath
from sba_infer.texts import MAX_TEXT_BYTES

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMATS = ("csv", "tsv", "lines", "jsonl", "json", "yaml", "markdown")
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
    """An open file's columns, a sample of its first rows as text, and all its rows, once."""

    def __init__(self, source: Source, options: ReadOptions, prose: bool, **needs: bool) -> None:
        """With `prose`, plain lines will do. The other `needs` are those of `_layout`."""
        self.name, self.source, self._options = source.name, source, options
        asked = [] if options.columns is None else re.split("[,，]", options.columns)
        self.requested = [part.strip() for part in asked]
        if not all(self.requested):
            raise InputError("--columns has an empty name. Write it like q1,q2,label or 2,3,1.")
        self.layout = layout = self._layout(prose and not asked, **needs)
        self.header = list(map(as_text, layout.header.cells)) if layout.header else None
        top, self._rows = sampled(layout.rows)
        if not top:
            cause = "has a header but no rows" if self.header else "is empty"
            raise NoRowsError(f"{self.name} {cause}.")
        self.sample = [row for row in top if not row.problem]
        if not self.sample:
            raise InputError(f"{self.name}, {self.where(top[0])}: {top[0].problem}. Fix the row.")
        self.names = self.header or implied_names(self.sample)
        self.roles = roles_of(self.names)
        # The positions of the columns that have a name or something in them.
        self.columns = [p for p, name in enumerate(self.names) if name or self.top(p)]
        if not self.columns:
            raise InputError(f"{self.name} has only empty values in its first rows.")

    def _layout(self, prose: bool, whole_rows: bool = False, visible_only: bool = False) -> Layout:
        """`whole_rows` are to be written again. `visible_only` leaves out what a sheet hides."""
        source, format, sheet = self.source, self._options.format, self._options.sheet
        if format not in (None, *FORMATS):
            raise InputError(f"--format is one of {', '.join(FORMATS)}, not {format!r}.")
        names = [name for name in self.requested if not name.isdecimal()]
        if source.kind == "xlsx":
            return excel_layout(source, names, sheet, visible_only)
        if sheet is not None:
            log.warning("%s is not a workbook, so --sheet does not apply to it", self.name)
        if source.kind == "parquet":
            return parquet_layout(source, whole_rows)
        file = TextFile(source, self._options.encoding)
        if (format := format or structured_format(file)) in FORMATS[3:]:
            return structured_layout(file, names, format)
        return delimited(file, names, format, prose)

    def top(self, position: int) -> list[str]:
        """A column's first cells that are not empty."""
        return [row.cells[position] for row in self.sample if row.cells[position]]

    def whole_column(self, position: int) -> list[str]:
        """All its cells that can be trusted. The rest of the file is then held in memory."""
        self._rows = iter(rows := list(self._rows))
        return [as_text(row.cells[position]) for row in rows if not row.problem]

    def column_name(self, position: int) -> str:
        return quoted(self.names[position]) if self.names[position] else str(position + 1)

    def where(self, row: Row) -> str:
        return f"sheet {quoted(row.sheet)}, " * bool(row.sheet) + f"{self.layout.unit} {row.line}"

    def read(
        self,
        texts: list[int],
        label: int | None,
        build: Callable[[Row, Sequence[str]], T],
        lenient: bool = False,
    ) -> Iterator[T]:
        """Builds a result from each row and its cells in those columns, as text.

        A bad row, or `BadRow` from `build`, stops the run or is counted. In a single column an
        empty row is an empty text; in a wider table it is spacing. If `lenient`, what is no text
        is empty, and nothing is said of empty cells.
        """
        self._announce(texts, label)
        positions = texts if label is None else [*texts, label]
        is_wide, typed, header = len(self.columns) > 1, self.layout.typed, self.header
        good = spacing = empty = bad = 0
        first_bad, surely_small = "", MAX_TEXT_BYTES // 4
        for row in self._rows if is_wide else self._with_empty_rows():
            _, given, problem, gap, _, _ = row
            spacing += gap
            try:
                if problem or (is_wide and given == header):
                    raise BadRow(problem or "the header is repeated here")
                cells = []
                for p in positions:
                    cell = as_text(given[p]) if typed else given[p].strip()
                    if typed and type(cell) is NotText:
                        cell = "" if lenient else self._refuse(cell, p)
                    if len(cell) > surely_small:
                        check_length(cell)
                    elif not (cell or lenient):
                        if is_wide and as_text(given[0]).lower() in _TOTALS:
                            raise BadRow("this is a row of totals")
                        empty += p != label
                    cells.append(cell)
                result = build(row, cells)
            except BadRow as fault:
                if not self._options.skip_bad_rows:
                    advice = "Fix the row, or pass --skip-bad-rows."
                    raise InputError(f"{self.name}, {self.where(row)}: {fault}. {advice}") from None
                bad, first_bad = bad + 1, first_bad or f"{self.where(row)}: {fault}"
                continue
            good += 1
            yield result
        if not good:
            raise InputError(f"{self.name} has only bad rows. The first is {first_bad}.")
        if spacing and is_wide:
            log.warning(f"{self.name}: skipped {counted(spacing, 'empty row')}")
        if bad:
            log.warning(f"{self.name}: skipped {counted(bad, 'bad row')} ({first_bad})")
        if empty:
            log.warning(f"{self.name}: kept {counted(empty, 'empty text')}")

    def _with_empty_rows(self) -> Iterator[Row]:
        blank = [""] * len(self.names)
        for row in self._rows:
            if row.gap:
                where = f"{self.name}, {self.where(row)}: the gap above it"
                check_limit(where, row.gap, MAX_EMPTY_ROWS, "empty rows")
                lines = range(row.line - row.gap, row.line)
                yield from (Row(line, blank, sheet=row.sheet) for line in lines)
            yield row

    def _announce(self, texts: list[int], label: int | None) -> None:
        form, unit, header, *_ = self.layout
        if header and header.line:
            form += f", header in {unit} {header.line}"
        elif not header:
            start = self.sample[0].line
            form += ", no header" + f", rows from {unit} {start}" * (start > 1)
        use = "texts in columns " if texts[1:] else "text in column "
        use += " and ".join(map(self.column_name, texts))
        use += "" if label is None else f", label in {self.column_name(label)}"
        log.info("%s: %s; %s", self.name, form, use)

    def _refuse(self, cell: NotText, position: int) -> NoReturn:
        fault = f"holds {printable(cell)}, not a text or a number" if cell else "is missing"
        raise BadRow(f"column {self.column_name(position)} {fault}")


def check_length(text: str) -> None:
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise BadRow("a text is over the limit of 1 MB")


@contextmanager
def open_table(path: StrPath, options: ReadOptions, **needs: bool) -> Iterator[Table]:
    """The `needs` are those of `Table`."""
    with open_source(path, None if options.format else "CSV, JSON Lines or xlsx") as source:
        yield Table(source, options, **needs)
