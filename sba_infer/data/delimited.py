"""CSV, TSV and their kin, and plain lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import NamedTuple

from sba_infer.data.formulas import unescape
from sba_infer.data.header import find_header, known_names
from sba_infer.data.limits import MAX_COLUMNS, check_width
from sba_infer.data.messages import counted, quoted
from sba_infer.data.quoting import Line, Record, split_plainly, split_quoted
from sba_infer.data.rows import Layout, Row, column, sample, share, trimmed
from sba_infer.data.source import TextFile
from sba_infer.data.values import is_value, parse_number
from sba_infer.errors import InputError

# In the order that settles a tie: the rarer a character is in prose, the more it means.
_SEPARATORS = {"\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas", "，": "Chinese commas"}
_PROSE_COMMA = re.compile(r", |(?<=\d),(?=\d{3}\b)")
_EXCEL_HINT = re.compile(r'"?sep=([^" ])"?', re.IGNORECASE)
_TOP_LINES = 1_000
_TOP_CHARS = 1_000_000


class _Reading(NamedTuple):
    """The top of a file, as one separator cuts it."""

    separator: str
    header: Row | None
    rows: list[Row]  # below the header
    usual_width: int

    @property
    def width(self) -> int:
        return len(self.header.cells) if self.header else self.usual_width

    @property
    def regularity(self) -> float:
        """The share of rows that are cut into the usual number of cells."""
        fitting = [row for row in self.rows if len(row.cells) == self.width]
        return sum(sum(map(bool, row.cells)) > 1 for row in fitting) / max(len(self.rows), 1)

    def best_column(self, test: Callable[[str], object]) -> float:
        """The largest share of rows whose cell in one column passes the test."""
        rows = [row for row in self.rows if len(row.cells) == self.width > 1]
        columns = (column(rows, index) for index in range(self.width))
        passed = max((share(cells, test) * len(cells) for cells in columns), default=0)
        return passed / max(len(self.rows), 1)

    def evidence(self) -> tuple[int, bool, float]:
        names = known_names(self.header) + (self.width > 1) if self.header else 0
        return names, self.best_column(is_value) >= 0.5, self.regularity


def delimited_layout(file: TextFile, names: Sequence[str], may_be_prose: bool) -> Layout:
    """`may_be_prose`: one text a line would do, so a separator has to prove that it is one."""
    top = _top_lines(file)
    hint = _EXCEL_HINT.fullmatch(top[0][1]) if top else None
    skipped = top.pop(0)[0] if hint else 0
    reading = _read_with(hint[1], top, names) if hint else None
    reading = reading or _choose_reading(file.name, top, names, may_be_prose)
    if reading is None and _is_quoted_column(top):
        reading = _Reading(",", None, [], 1)
    if reading is None:
        if top and not may_be_prose:
            check_width(file.name, 1 + max(map(top[0][1].count, "\t,;|")))
        return Layout(f"plain lines, {file.encoding.upper()}", "line", None, lambda: _lines(file))

    separator = reading.separator if reading.width > 1 else None
    bare = separator == "\t" and _has_bare_quotes(top, reading.width)

    def rows() -> Iterator[Row]:
        lines = islice(file.lines(), skipped, None)
        if bare:
            records = split_plainly(lines, separator)
        else:
            records = split_quoted(lines, separator, reading.width)
        return (_fitted(record, reading, file) for record in records)

    form = "one column"
    if separator:
        form = f"separated by {_SEPARATORS.get(separator) or quoted(separator)}"
    description = f"{form}, {'quotes kept as text, ' if bare else ''}{file.encoding.upper()}"
    return Layout(description, "line", reading.header, rows)


def _lines(file: TextFile) -> Iterator[Row]:
    return (Row(number, [trimmed(text)], file.damage(text)) for number, text in file.lines())


def _top_lines(file: TextFile) -> list[Line]:
    top: list[Line] = []
    size = 0
    for line in dropwhile(lambda line: not line[1].strip(), file.lines()):
        top.append(line)
        size += len(line[1])
        if len(top) == _TOP_LINES or (size > _TOP_CHARS and len(top) > 2):
            break
    return top


def _cells(cells: list[str], text: str) -> list[str]:
    return list(map(trimmed, map(unescape, cells) if "'" in text else cells))


def _read_with(separator: str, top: Iterable[Line], names: Sequence[str]) -> _Reading:
    rows = sample(
        Row(line, _cells(cells or text.split(separator), text))
        for line, text, cells, _ in split_quoted(top, separator, None)
    )
    header = find_header(rows, names)
    rows = [row for row in rows if header is None or row.line > header.line]
    widths = Counter(len(row.cells) for row in rows if 1 < len(row.cells) <= MAX_COLUMNS)
    return _Reading(separator, header, rows, max(widths, key=widths.__getitem__, default=1))


def _choose_reading(
    name: str, top: list[Line], names: Sequence[str], may_be_prose: bool
) -> _Reading | None:
    """The separator that gives a header, else a column of labels, else the most regular rows."""
    readings = [_read_with(separator, top, names) for separator in _SEPARATORS]
    readings = [r for r in readings if r.header or _is_table(r, top, may_be_prose)]
    if not readings:
        return None
    if names and (named := [r for r in readings if r.header and r.width >= len(names)]):
        readings = named
    best = max(readings, key=_Reading.evidence)
    if best.separator != "\t" and best.evidence() == (0, False, 1):
        rivals = [r for r in readings if r.width == best.width and r.regularity == 1]
        if len(rivals) > 1:
            raise InputError(
                f"{name} could be separated by {_SEPARATORS[rivals[0].separator]} or by "
                f"{_SEPARATORS[rivals[1].separator]}. Add a header line, such as "
                f"text1{rivals[0].separator}text2, with the one that you mean."
            )
    return best


def _is_table(reading: _Reading, top: list[Line], may_be_prose: bool) -> bool:
    """Whether a separator that gives no header is a separator at all."""
    separator = reading.separator
    if reading.width == 1:
        return False
    if separator == "，":
        return not may_be_prose and reading.best_column(is_value) >= 0.5
    if not may_be_prose:
        return True
    if separator == "\t":
        return reading.regularity > 0.5
    if all(f'"{separator}"' in text for _, text in top if text):
        return True
    strict = _read_with(separator, [(n, _PROSE_COMMA.sub(" ", text)) for n, text in top], ())
    strict = strict._replace(rows=strict.rows[1:] if len(strict.rows) > 2 else strict.rows)
    numbered = strict.best_column(lambda cell: parse_number(cell) is not None) > 0.9
    return numbered and (len(strict.rows) > 1 or strict.width > 2)


def _is_quoted_column(top: list[Line]) -> bool:
    """Whether lines are quoted just as a CSV writer would quote one column, and had to be."""
    records = list(split_quoted(top, None, 1))
    if len(top) == _TOP_LINES:
        records = records[:-20]  # the last cell may be cut
    wrapped = [record for record in records if '"' in record.text or "," in record.text]
    if not all(record.cells and record.cells != [record.text] for record in wrapped):
        return False
    return any("\n" not in r.text and re.search('[,"]', r.text[1:-1]) for r in wrapped)


def _has_bare_quotes(top: list[Line], width: int) -> bool:
    """Whether the file was written without quoting, so that even a quoted cell keeps its quotes."""
    records = [record for record in split_quoted(top, "\t", width) if '"' in record.text]
    bare = sum(record.bare_quotes for record in records)
    needed_quoting = any(
        not record.bare_quotes and any(re.search('["\t\n]', cell) for cell in record.cells or ())
        for record in records
    )
    return 2 * bare > len(records) or (bare > 0 and not needed_quoting)


def _fitted(record: Record, reading: _Reading, file: TextFile) -> Row:
    """The record as a row of the table's width, or with its problem."""
    line, text, cells, _ = record
    if cells is None:
        return Row(line, [text], "a quote is not closed where its cell ends")
    cells = _cells(cells, text)
    width = reading.width
    if len(cells) != width and any(cells):
        if len(cells) < width:
            harmless = reading.header is not None and not any(reading.header.cells[len(cells) :])
        else:
            # One row with a comma too many has probably had a text cut in two.
            usual = reading.separator == "\t" or len(cells) == reading.usual_width
            harmless = usual and not any(cells[width:])
        if not harmless:
            count = "too many cells" if len(cells) > MAX_COLUMNS else counted(len(cells), "cell")
            problem = f"{quoted(text)} has {count}, not {width}"
            return Row(line, cells, file.damage(text) or problem)
        cells = (cells + [""] * width)[:width]
    return Row(line, cells, file.damage(text))
