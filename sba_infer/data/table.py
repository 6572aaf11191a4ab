"""A file of any format as a header and numbered rows, with one rule for bad rows."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

from sba_infer.data.delimited import delimited_layout
from sba_infer.data.excel import excel_layout
from sba_infer.data.header import last_title_line
from sba_infer.data.json_rows import json_layout
from sba_infer.data.limits import check_width
from sba_infer.data.messages import counted, log, quoted
from sba_infer.data.parquet import parquet_layout
from sba_infer.data.rows import Layout, Row, column, sample
from sba_infer.data.source import DataPath, Source, TextFile, open_source
from sba_infer.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    """The commands' --columns, --encoding and --skip-bad-rows."""

    columns: str | None = None  # comma-separated names or numbers from 1: texts, then the label
    encoding: str | None = None
    skip_bad_rows: bool = False


class BadRow(Exception):
    """What is wrong with one row. The table adds where it is, and what to do."""


class Table:
    def __init__(self, name: str, layout: Layout, options: ReadOptions) -> None:
        self.name = name
        self.header = layout.header.cells if layout.header else None
        self.requested = _requested_columns(options)
        self._layout = layout
        self._header_line = layout.header.line if layout.header else 0
        self._skip_bad_rows = options.skip_bad_rows

        top = sample(self._below_header())
        if not self.header and (titles_end := last_title_line(top)):
            self._header_line = titles_end
            top = [row for row in top if row.line > titles_end]
        if not top:
            raise InputError(f"{name} {'has a header but no rows' if self.header else 'is empty'}.")
        self.sample = [row for row in top if row.problem is None]
        if not self.sample:
            raise self._error(top[0].line, f"{top[0].problem}. Fix the row.")
        self.width = len(self.header or self.sample[0].cells)
        check_width(name, self.width)
        # The columns that have a name or something in them.
        self.columns = [
            index
            for index in range(self.width)
            if (self.header and self.header[index]) or column(self.sample, index)
        ]

    def column_name(self, index: int) -> str:
        return quoted(self.header[index]) if self.header and self.header[index] else str(index + 1)

    def cells(self, index: int) -> Iterator[str]:
        """A whole column, from the rows that can be trusted. It takes a pass over the file."""
        return (r.cells[index] for r in self._below_header() if not (r.problem or r.blank))

    def announce(self, use: str) -> None:
        """Say in one line how the file is read; `use` tells what its columns are taken for."""
        parts = [self._layout.description]
        above = takewhile(lambda row: row.line <= self._header_line, self._layout.rows())
        titles = sum(not row.blank for row in above) - bool(self.header) if self._header_line else 0
        below = f" below {counted(titles, 'title row')}" if titles else ""
        if not self.header:
            parts.append(f"no header{below}")
        elif self._header_line:
            parts.append(f"header in {self._layout.unit} {self._header_line}{below}")
        log.info("%s: %s; %s", self.name, ", ".join(parts), use)

    def read(self, convert: Callable[[Row], T]) -> Iterator[T]:
        """Convert each row. A bad one, or `BadRow` from `convert`, stops the run or is counted."""
        good = bad = 0
        first_bad = ""
        for row in self._rows():
            try:
                self._check(row)
                result = convert(row)
            except BadRow as problem:
                if not self._skip_bad_rows:
                    advice = "Fix the row, or pass --skip-bad-rows."
                    raise self._error(row.line, f"{problem}. {advice}") from None
                first_bad = first_bad or f"{self._layout.unit} {row.line}: {problem}"
                bad += 1
            else:
                good += 1
                yield result
        if not good:
            raise InputError(f"{self.name} has only bad rows. The first is {first_bad}.")
        if bad:
            log.warning("%s: skipped %s (%s)", self.name, counted(bad, "bad row"), first_bad)

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.name}, {self._layout.unit} {line}: {message}")

    def _check(self, row: Row) -> None:
        if row.problem:
            raise BadRow(row.problem)
        if row.cells == self.header and len(self.columns) > 1:
            raise BadRow("the header is repeated here")

    def _below_header(self) -> Iterator[Row]:
        return (row for row in self._layout.rows() if row.line > self._header_line)

    def _rows(self) -> Iterator[Row]:
        """In a single column an empty row is an empty cell; in a wider table it is spacing.

        Empty lines at the end are no rows, so each run is held back until a row follows it.
        """
        run_start = run = passed = 0
        for row in self._below_header():
            if row.blank and not self._layout.has_margins:
                if len(self.columns) > 1:
                    passed += 1
                else:
                    yield Row(row.line, [""] * self.width)
                continue
            if row.blank:
                run_start, run = run_start if run else row.line, run + 1
                continue
            if len(self.columns) > 1:
                passed += run
            else:
                yield from (Row(run_start + n, [""] * self.width) for n in range(run))
            run = 0
            yield row
        if passed:
            log.warning("%s: skipped %s", self.name, counted(passed, "empty row"))


def _requested_columns(options: ReadOptions) -> list[str]:
    if options.columns is None:
        return []
    columns = [part.strip() for part in re.split("[,，]", options.columns)]
    if not all(columns):
        raise InputError(
            f"--columns {quoted(options.columns)} has an empty name. "
            "Write it like text1,text2,label or 2,3,1."
        )
    return columns


@contextmanager
def open_table(path: DataPath, options: ReadOptions, *, may_be_prose: bool) -> Iterator[Table]:
    """`may_be_prose`: the caller can use plain lines, in which commas are text."""
    with open_source(path) as source:
        yield table_of(source, options, may_be_prose=may_be_prose)


def table_of(source: Source, options: ReadOptions, *, may_be_prose: bool) -> Table:
    requested = _requested_columns(options)
    names = [name for name in requested if not name.isdecimal()]
    if source.kind == "xlsx":
        layout = excel_layout(source, names)
    elif source.kind == "parquet":
        layout = parquet_layout(source)
    else:
        file = TextFile(source, options.encoding)
        layout = json_layout(file, names) or delimited_layout(
            file, names, may_be_prose and not requested
        )
    return Table(source.name, layout, options)
