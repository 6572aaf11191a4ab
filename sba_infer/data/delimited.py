"""CSV, TSV and their kin, and plain lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, tee
from typing import Any

from sba_infer.data.cells import (
    MAX_COLUMNS,
    MAX_ROW_CHARS,
    SAMPLE_CHARS,
    Layout,
    Row,
    check_limit,
    make,
    sampled,
    trimmed,
)
from sba_infer.data.decoding import UNDECODABLE, Line, TextFile
from sba_infer.data.labels import is_value, parse_number
from sba_infer.data.names import find_header, known_names
from sba_infer.data.writing import unescape
from sba_infer.errors import InputError, counted, quoted

# In the order that settles a tie: the rarer a character is in prose, the more it means.
_SEPARATORS = {"\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas", "，": "Chinese commas"}
_ONE_COLUMN = "\udcfe"  # a separator that no decoded text holds
_PROSE_COMMA = re.compile(r"[,;|] |(?<=\d),(?=\d{3}\b)")
_EXCEL_HINT = re.compile(r'"?sep=([^" ])"?', re.IGNORECASE)
_MAX_ROW_LINES = 1_000


def plain_lines(file: TextFile, lines: Iterable[Line]) -> Layout:
    def rows() -> Iterator[Row]:
        last = 0
        for number, text in lines:
            if cell := trimmed(text):
                yield make(Row, (number, [cell], number - last - 1, file.damage(text), "", False))
                last = number

    return Layout(f"plain lines, {file.encoding}", "line", None, rows())


def delimited(file: TextFile, names: Sequence[str], format: str | None, prose: bool) -> Layout:
    """`prose`: one text a line would do, so a separator has to prove that it is one."""
    rest = dropwhile(lambda line: not line[1].strip(), file.lines())
    top, size = list[Line](), 0
    for line in islice(rest, _MAX_ROW_LINES):
        top.append(line)
        size += len(line[1])
        if size > SAMPLE_CHARS and len(top) > 2:
            break
    if top and (hint := _EXCEL_HINT.fullmatch(top[0][1])):
        return _Dialect(file, top[1:], hint[1], names).layout(rest, gap=0)
    gap = top[0][0] - 1 if top else 0
    if format == "tsv":
        return _Dialect(file, top, "\t", names).layout(rest, gap)
    if dialect := _choose(file, top, names, format, prose and not format):
        return dialect.layout(rest, gap)
    if top and not prose:
        check_limit(file.name, max(map(top[0][1].count, "\t,;|")), MAX_COLUMNS, "columns")
    return plain_lines(file, chain(top, rest))


class _Dialect:
    """A separator, and what it makes of the top of a file."""

    def __init__(
        self, file: TextFile, top: list[Line], separator: str, names: Sequence[str] = ()
    ) -> None:
        self.file, self.top, self.separator = file, top, separator
        self.width = 0  # not known while the sample is cut
        sample, _ = sampled(row._replace(problem=None) for row in self._rows(iter(top)))
        self.header = header = find_header(sample, names)
        self.sample = [row for row in sample if header is None or row.line > header.line]
        widths = Counter(len(row.cells) for row in self.sample if 1 < len(row.cells) <= MAX_COLUMNS)
        self.usual_width = max(widths, key=widths.__getitem__, default=1)
        self.width = len(header.cells) if header else self.usual_width
        if self.width == 1:
            self.separator = _ONE_COLUMN
        # The share of rows that are cut into that many cells, and fill more than one.
        filled = [sum(map(bool, row.cells)) for row in self.sample if len(row.cells) == self.width]
        self.regularity = sum(count > 1 for count in filled) / max(len(self.sample), 1)

    def best_column(self, test: Callable[[str], object], skip: int = 0) -> float:
        """The largest share of rows whose cell in one column passes the test."""
        rows = self.sample[skip:]
        fitting = (row.cells for row in rows if len(row.cells) == self.width > 1)
        passed = (sum(map(bool, map(test, cells))) for cells in zip(*fitting, strict=True))
        return max(passed, default=0) / max(len(rows), 1)

    def evidence(self) -> tuple[int, bool, float]:
        """A header counts most, then a column of labels, then regular rows."""
        names = known_names(self.header) + (self.width > 1) if self.header else 0
        return names, self.best_column(is_value) >= 0.5, self.regularity

    def bare_and_quoted_cells(self) -> tuple[list[str], list[str]]:
        """The cells that stand in the file as they are, and those that lost quotes."""
        rows = list(self._rows(iter(self.top)))
        if len(self.top) == _MAX_ROW_LINES:
            del rows[-20:]  # a cell of several lines may be cut there
        texts, bare, in_quotes = dict(self.top), list[str](), list[str]()
        for row in rows:
            if '"' in (text := texts[row.line]):
                written = {trimmed(unescape(piece)) for piece in text.split(self.separator)}
                in_quotes += [cell for cell in row.cells if cell not in written]
                bare += [cell for cell in row.cells if cell in written]
            else:
                bare += row.cells
        return bare, in_quotes

    def layout(self, rest: Iterator[Line], gap: int) -> Layout:
        """The whole file. `gap` counts the empty rows above its top."""
        name = _SEPARATORS.get(self.separator) or quoted(self.separator)
        form = f"separated by {name}" if self.width > 1 else "one column"
        quoting = self.separator != "\t" or not _has_quotes_as_text(self)
        form += "" if quoting else ", quotes kept as text"
        rows = self._rows(chain(self.top, rest), quoting, gap, self.width)
        return Layout(f"{form}, {self.file.encoding}", "line", self.header, rows)

    def _rows(
        self, lines: Iterator[Line], quoting: bool = True, gap: int = 0, width: int = 0
    ) -> Iterator[Row]:
        """Follows CSV's quoting. A line that breaks it stands alone, and takes no other with it."""
        file, separator = self.file, self.separator
        # The csv module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
        fed: list[str] = []  # making a reader costs as much as a row does, so this one is kept
        reader = csv.reader(
            iter(fed.pop, None), delimiter=separator, skipinitialspace=True, strict=True
        )
        while line := next(lines, None):
            number, text = line
            cells = problem = None
            if quoting and '"' in text:
                fed.append(text)
                try:
                    cells = next(reader)
                except IndexError:  # it asks for another line
                    lines, ahead = tee(lines)
                    cells = self._of_several_lines(text, ahead, reader.dialect)
                    del ahead  # or it would keep every later line in memory
                except csv.Error:
                    pass
                if separator == "\t" and len(cells or ()) != self.width == text.count("\t") + 1:
                    cells = None  # the row fits only with its quotes as text
                if cells:
                    text = separator.join(cells)
                    for _ in range(text.count("\n")):  # the row's other lines
                        next(lines)
                # Few programs quote tab-separated files, so there a lone quote can be the text's.
                elif separator != "\t" and any(map(_is_unclosed, text.split(separator))):
                    problem = "a quote is not closed where its cell ends"
            cells = cells or text.split(separator, MAX_COLUMNS)
            if file.is_legacy or UNDECODABLE in text:
                problem = problem or file.damage(text)
            if "\ufeff" in text or ("'" in text and separator + "'" in separator + text):
                cells = [trimmed(unescape(cell)) for cell in cells]
            cells = [*map(str.strip, cells)]
            if any(cells):
                row = make(Row, (number, cells, gap, problem, "", False))
                yield row if len(cells) == width or not width else self._fitted(row)
                gap = 0
            else:
                gap += 1

    def _of_several_lines(self, text: str, ahead: Iterator[Line], rules: Any) -> list[str] | None:
        """The cells of a row that goes on in the lines ahead. None if its quotes are stray."""
        following = map("\n{0[1]}".format, islice(ahead, _MAX_ROW_LINES - 1))
        try:
            cells = next(csv.reader(chain([text], following), rules))
        except csv.Error:
            return None
        return None if self._hides_rows(cells) else cells

    def _hides_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines is really whole rows between two stray quotes."""
        first, *between, last = self.separator.join(cells).split("\n")
        rows = [text.split(self.separator) for text in (first, *filter(str.strip, between), last)]
        width = self.width or len(rows[0])
        if width == 1 or any(len(row) != width for row in rows):
            return False
        columns = zip(*rows, strict=True)
        return self.separator == "\t" or any(all(map(is_value, column)) for column in columns)

    def _fitted(self, row: Row) -> Row:
        """Empty cells at a row's end may be missing or spare. Any other misfit is a bad row."""
        if (count := len(row.cells)) < self.width:
            fits = self.header is not None and not any(self.header.cells[count:])
        else:  # a lone row with an extra comma has probably had a text cut
            is_usual = self.separator == "\t" or count == self.usual_width
            fits = is_usual and not any(row.cells[self.width :])
        if fits:
            return row._replace(cells=(row.cells + [""] * self.width)[: self.width])
        found = "too many cells" if count > MAX_COLUMNS else counted(count, "cell")
        problem = f"{quoted(self.separator.join(row.cells))} has {found}, not {self.width}"
        return row._replace(problem=row.problem or problem)


def _is_unclosed(cell: str) -> bool:
    return cell.lstrip().startswith('"') and cell.count('"') % 2 == 1


def _choose(
    file: TextFile, top: list[Line], names: Sequence[str], format: str | None, prose: bool
) -> _Dialect | None:
    """The dialect with the best evidence. None for plain lines."""
    is_csv = format == "csv" or file.suffix == ".csv"
    found = [_Dialect(file, top, each, names) for each in _SEPARATORS if not format or each != "\t"]
    found = [d for d in found if d.header or _is_table(d, prose, is_csv)]
    if not found:
        column = _Dialect(file, top, _ONE_COLUMN)
        return column if format or _is_quoted_column(column, is_csv) else None
    found = [d for d in found if names and d.header and d.width >= len(names)] or found
    best = max(found, key=_Dialect.evidence)
    tied = [d.separator for d in found if d.width == best.width and d.regularity == 1]
    if best.separator != "\t" and best.evidence() == (0, False, 1) and len(tied) > 1:
        raise InputError(
            f"{file.name} could be separated by {' or by '.join(_SEPARATORS[s] for s in tied)}. "
            f"Add a header line, such as text1{tied[0]}text2, with the one that you mean."
        )
    return best


def _is_table(dialect: _Dialect, prose: bool, is_csv: bool) -> bool:
    """Whether a separator that gives no header is a separator at all."""
    separator, top = dialect.separator, dialect.top
    if separator in (_ONE_COLUMN, "，"):
        return not prose and dialect.best_column(is_value) >= 0.5
    if not prose or all(f'"{separator}"' in text for _, text in top if text):
        return True
    if separator == "\t":
        return dialect.regularity > 0.5
    # With the commas of prose gone, a table is still regular, or still has a column of numbers.
    without_prose = [(number, _PROSE_COMMA.sub(" ", text)) for number, text in top]
    strict = _Dialect(dialect.file, without_prose, separator)
    is_quoted = any(f'{separator}"' in text or f'"{separator}' in text for _, text in top)
    had_to_be = is_quoted and any(re.search('[\n",;]', "".join(r.cells)) for r in dialect.sample)
    if len(strict.sample) > 1 and strict.regularity > (0.3 if had_to_be else 0.9 if is_csv else 1):
        return True
    if is_csv and dialect.width > 2:
        strict = dialect
    skip = 1 if len(strict.sample) > 2 else 0  # the first row may be a header of unknown names
    numbered = strict.best_column(lambda cell: parse_number(cell) is not None, skip) > 0.9
    return numbered and (len(strict.sample) > 1 or strict.width > 2)


def _is_quoted_column(column: _Dialect, is_csv: bool) -> bool:
    """Whether lines are quoted just as a CSV writer would quote one column, and had to be."""
    bare, in_quotes = column.bare_and_quoted_cells()
    if re.search('[,"]', "".join(bare)):
        return False
    # In prose too, a quotation may go on for several lines.
    if is_csv and any(_is_unclosed(text) for _, text in column.top):
        return True
    return any(re.search('[,"]', cell) for cell in in_quotes if "\n" not in cell)


def _has_quotes_as_text(tabs: _Dialect) -> bool:
    """Whether the file was written without quoting, so that even a quoted cell keeps its quotes."""
    bare, in_quotes = tabs.bare_and_quoted_cells()
    if any(cell.startswith('"') for cell in in_quotes):
        return False  # a text that starts with a quote was quoted, as in the rows that we print
    had_to_be = re.search('["\t\n]', "".join(in_quotes))
    return sum('"' in cell for cell in bare) > (len(in_quotes) if had_to_be else 0)
