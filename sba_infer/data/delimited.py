"""CSV, TSV and their kin, and plain lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import mode
from typing import Any

from sba_infer.data.cells import MAX_COLUMNS, SAMPLE_CHARS, Layout, Row, check_limit, sampled, share
from sba_infer.data.decoding import MAX_ROW_CHARS, UNDECODABLE, TextFile
from sba_infer.data.labels import is_value
from sba_infer.data.names import find_header, is_comment, known_names, name_key
from sba_infer.data.writing import unescape
from sba_infer.errors import counted, quoted

# They stand in the order that settles a tie: the rarer one is in prose, the more it means.
_SEPARATORS = {"\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas", "，": "Chinese commas"}
_ONE_COLUMN = "\udcfe"  # a separator that no decoded text holds
_PROSE_COMMA = re.compile(r'(?<!["?？])[,;|] |(?<=\d),(?=\d{3}\b)')
_EXCEL_HINT = re.compile(r'"?sep=([^" \n])"?(?=\n)', re.IGNORECASE)
_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")(?:(?:[^"\t]++|"")*+|(?:[^"\n]++|"")*+)"(?![^\t\n])')
_HAD_TO_BE_QUOTED = re.compile(r'^"[^"\n,]*(,|"")', re.MULTILINE)
_MOST_MISSING_CELLS = 16


def delimited(file: TextFile, names: Sequence[str], format: str | None, prose: bool) -> Layout:
    """`prose` says that one text a line would do, so a separator has to prove that it is one."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    text, is_csv = file.start, format == "csv" or file.suffix == ".csv"
    separators = {"tsv": "\t", "csv": ",;|，", "lines": ""}.get(format or "", _SEPARATORS)
    if hint := format != "lines" and _EXCEL_HINT.match(text):
        text, separators, prose = text[hint.end() :], hint[1], False
    found = [_Dialect(file, text, each, names) for each in separators if each in _top(text)]
    for dialect in [d for d in found if d.header] or found:
        check_limit(file.name, dialect.width, MAX_COLUMNS, "columns")
    found = [d for d in found if d.header or d.is_table(text, prose and not format, is_csv)]
    if (best := max(found, key=_Dialect.evidence, default=None)) and best.width > 1:
        form = f"separated by {_SEPARATORS.get(best.separator) or quoted(best.separator)}"
    else:
        best, form = _Dialect(file, text, _ONE_COLUMN, names), "one column"
        # A CSV writer quotes every line with a comma, and has a reason to quote.
        is_quoted = (is_csv or _HAD_TO_BE_QUOTED.search(text)) and '"' in text
        is_quoted = is_quoted and "," not in _QUOTED_CELL.sub("", text)
        if format == "lines" or not (format or best.header or is_quoted):
            best.header, best.start, form = None, 0, "plain lines"
            best.options["quoting"] = csv.QUOTE_NONE
    rows = islice(best.rows(file.lines, form != "plain lines"), bool(hint) + best.start, None)
    return Layout(f"{form}, {file.encoding}", "line", best.header, rows, typed=False)


class _Dialect:
    """A separator, and what it makes of the text at the start of a file."""

    def __init__(self, file: TextFile, text: str, separator: str, names: Sequence[str]) -> None:
        self._file, self.separator, top = file, separator, _top(text)
        self.options = dict[str, Any](delimiter=separator, strict=True)
        if separator not in ("\t", _ONE_COLUMN):
            self.options["skipinitialspace"] = f'{separator} "' in top.replace('""', "")
        elif _has_bare_quotes(text):
            self.options["quoting"] = csv.QUOTE_NONE
        self._is_unspaced = f"{separator} " not in top
        self.width = 0  # until it is known, rows are left as they are
        sample, _ = sampled(self.rows(io.StringIO(top)))
        self.header, self.start = find_header(sample, names)
        body = [row.cells for row in sample[self.start :] if not is_comment(row)]
        self._usual_width = mode([len(cells) for cells in body if cells[1:]] or [1])
        self.width = width = len(self.header.cells) if self.header else self._usual_width
        # These are the shares of rows that have that many cells, and that also have a number.
        self.regular = share(body, lambda cells: len(cells) == width > 1)
        self.numbered = share(body, lambda c: len(c) == width > 1 and any(map(is_value, c)))

    def evidence(self) -> tuple[int, bool, float, bool]:
        """A header counts most, then a column of labels, then regular rows."""
        names = known_names(self.header.cells) + (self.width > 1) if self.header else 0
        return names, self.numbered >= 0.5, self.regular, self._is_unspaced

    def is_table(self, text: str, prose: bool, is_csv: bool) -> bool:
        """Whether a separator that gives no header is a separator at all."""
        if self.separator == "，":
            return not prose and self.numbered >= 0.5
        if not prose or self.separator == "\t":
            return self.regular > (0.5 if prose else 0)
        # With the commas of prose gone, a table still has regular rows.
        strict = _Dialect(self._file, _PROSE_COMMA.sub(" ", _top(text)), self.separator, ())
        is_csv = is_csv or f'{self.separator}"' in text
        return strict.numbered > 0.6 or (strict.regular > 0.7 and is_csv)

    def rows(self, lines: Iterable[str], escaped: bool = False) -> Iterator[Row]:
        """`escaped` says that a formula may have an apostrophe in front, as in what we write."""
        reader, width, end, gap = csv.reader(lines, **self.options), self.width, 0, 0
        make = tuple.__new__  # it builds a named tuple in a third of the time
        while True:
            try:
                for cells in reader:
                    line, end, text = end + 1, reader.line_num, "".join(cells)
                    if not text or text.isspace():
                        gap += 1
                        continue
                    if escaped and "'" in text:
                        cells = [*map(unescape, cells)]
                    problem = self._file.damage if UNDECODABLE in text else None
                    row = make(Row, (line, cells, problem, gap, "", False))
                    yield row if len(cells) == width or not width else self._fitted(row)
                    gap = 0
                return
            except csv.Error:  # every line that the open quote took with it counts as a bad row
                taken, end = range(end + 1, reader.line_num + 1), reader.line_num
                yield from (Row(n, [], "a quote is not closed where its cell ends") for n in taken)

    def _fitted(self, row: Row) -> Row:
        """Empty cells at a row's end may be missing or spare. Any other misfit is a bad row."""
        cells, width, names = row.cells, self.width, self.header.cells if self.header else []
        if cells[1:] and name_key(" ".join(names[:9])) == "q a indexes":  # FastGPT's phrasings
            cells = [*cells[:2], "\n".join(cells[2:])]
        if (count := len(cells)) <= width:
            fits = names and width - count <= _MOST_MISSING_CELLS and not any(names[count:])
        else:  # a lone row with an extra comma has probably had a text cut
            fits = (self.separator == "\t" or count == self._usual_width) and not any(cells[width:])
        if fits:
            return row._replace(cells=cells[:width] + [""] * (width - count))
        problem = (
            f"{quoted(self.separator.join(cells[:60]))} has {counted(count, 'cell')}, not {width}"
        )
        return row._replace(problem=row.problem or problem)


def _has_bare_quotes(text: str) -> bool:
    """Whether most quotes are part of a text, and the writer did not quote those that open one."""
    rest, quoted_cells = _QUOTED_CELL.subn("", text)
    quotes_openers = '"""' in text and not re.search(r'(?<![^\t\n])"', rest)
    return rest.count('"') > quoted_cells and not quotes_openers


def _top(text: str) -> str:
    return text[: text.find("\n", SAMPLE_CHARS) + 1 or None]
