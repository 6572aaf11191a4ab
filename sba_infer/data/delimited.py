"""CSV, TSV and their kin, and plain lines."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from statistics import mode
from typing import Any

from sba_infer.data.cells import (
    MAX_COLUMNS,
    MAX_EMPTY_ROWS,
    MAX_ROW_CHARS,
    Layout,
    Row,
    below,
    check_limit,
    sampled,
)
from sba_infer.data.decoding import UNDECODABLE, TextFile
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
_SAMPLE_CHARS, _MOST_MISSING_CELLS = 100_000, 16


class _Dialect:
    """A separator, and what it makes of the text at the start of a file."""

    def __init__(self, text: str, separator: str, names: Sequence[str] = ()) -> None:
        self.separator, self.options = separator, dict[str, Any](delimiter=separator)
        top = _top(text)
        if separator not in ("\t", _ONE_COLUMN):
            self.options["skipinitialspace"] = f'{separator} "' in top.replace('""', "")
        elif _has_bare_quotes(text):
            self.options["quoting"] = csv.QUOTE_NONE
        self._is_unspaced = f"{separator} " not in top
        reader = csv.reader(io.StringIO(top), **self.options)
        rows = (Row(reader.line_num + 1, next(reader, [])[: MAX_COLUMNS + 1]) for _ in range(1000))
        sample, _ = sampled(rows)
        self.header = header = find_header(sample, names)
        body = [row.cells for row in below(header, iter(sample)) if not is_comment(row)]
        self.usual_width = mode([len(cells) for cells in body if cells[1:]] or [1])
        self.width = len(header.cells) if header else self.usual_width
        fitting = [cells for cells in body if len(cells) == self.width > 1]
        # These are the shares of rows that have that many cells, and that also have a number.
        self.regular = len(fitting) / max(len(body), 1)
        self.numbered = sum(any(map(is_value, cells)) for cells in fitting) / max(len(body), 1)

    def evidence(self) -> tuple[int, bool, float, bool]:
        """A header counts most, then a column of labels, then regular rows."""
        names = known_names(self.header.cells) + (self.width > 1) if self.header else 0
        return names, self.numbered >= 0.5, self.regular, self._is_unspaced


def delimited(file: TextFile, names: Sequence[str], format: str | None, prose: bool) -> Layout:
    """`prose` says that one text a line would do, so a separator has to prove that it is one."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    text, is_csv = file.start, format == "csv" or file.suffix == ".csv"
    separators = {"tsv": "\t", "csv": ",;|，", "lines": ""}.get(format or "", _SEPARATORS)
    if hint := format != "lines" and _EXCEL_HINT.match(text):
        text, separators, prose = text[hint.end() :], hint[1], False
    found = [_Dialect(text, each, names) for each in separators if each in _top(text)]
    for dialect in [d for d in found if d.header] or found:
        check_limit(file.name, dialect.width, MAX_COLUMNS, "columns")
    found = [d for d in found if d.header or _is_table(d, text, prose and not format, is_csv)]
    if (best := max(found, key=_Dialect.evidence, default=None)) and best.width > 1:
        form = f"separated by {_SEPARATORS.get(best.separator) or quoted(best.separator)}"
    else:
        best, form = _Dialect(text, _ONE_COLUMN, names), "one column"
        # A CSV writer quotes every line with a comma, and has a reason to quote.
        is_quoted = (is_csv or _HAD_TO_BE_QUOTED.search(text)) and '"' in text
        is_quoted = is_quoted and "," not in _QUOTED_CELL.sub("", text)
        if format == "lines" or not (format or best.header or is_quoted):
            best.header, best.options["quoting"], form = None, csv.QUOTE_NONE, "plain lines"
    rows = below(best.header or Row(bool(hint), []), _rows(file, best, form != "plain lines"))
    return Layout(f"{form}, {file.encoding}", "line", best.header, rows, typed=False)


def _has_bare_quotes(text: str) -> bool:
    """Whether most quotes are part of a text, and the writer did not quote those that open one."""
    rest, quoted_cells = _QUOTED_CELL.subn("", text)
    quotes_openers = '"""' in text and not re.search(r'(?<![^\t\n])"', rest)
    return rest.count('"') > quoted_cells and not quotes_openers


def _top(text: str) -> str:
    return text[: text.find("\n", _SAMPLE_CHARS) + 1 or None]


def _is_table(dialect: _Dialect, text: str, prose: bool, is_csv: bool) -> bool:
    """Whether a separator that gives no header is a separator at all."""
    if (separator := dialect.separator) == "，":
        return not prose and dialect.numbered >= 0.5
    if not prose or separator == "\t":
        return dialect.regular > (0.5 if prose else 0)
    # With the commas of prose gone, a table still has regular rows.
    strict = _Dialect(_PROSE_COMMA.sub(" ", _top(text)), separator)
    return strict.numbered > 0.6 or (strict.regular > 0.7 and (is_csv or f'{separator}"' in text))


def _rows(file: TextFile, dialect: _Dialect, escaped: bool) -> Iterator[Row]:
    """`escaped` says that a formula may have an apostrophe in front, as in the files we write."""
    reader, width = csv.reader(file.whole_lines(), strict=True, **dialect.options), dialect.width
    make = tuple.__new__  # it builds a named tuple in a third of the time
    end, empty_lines = 0, list[int]()
    while True:
        try:
            for cells in reader:
                line, end, text = end + 1, reader.line_num, "".join(cells)
                if not text or text.isspace():
                    empty_lines.append(line)  # at the end of the file, they are no rows
                    continue
                if empty_lines:
                    check_limit(file.name, len(empty_lines), MAX_EMPTY_ROWS, "empty rows in a run")
                    yield from (Row(n, []) for n in empty_lines)
                    empty_lines = []
                if escaped and "'" in text:
                    cells = [*map(unescape, cells)]
                if len(cells) == width and UNDECODABLE not in text:
                    yield make(Row, (line, cells, None, "", False))
                else:
                    yield _fitted(Row(line, cells, file.damage(text)), dialect)
            return
        except csv.Error:  # every line that the open quote took with it counts as a bad row
            lines, end = range(end + 1, reader.line_num + 1), reader.line_num
            yield from (Row(n, [], "a quote is not closed where its cell ends") for n in lines)


def _fitted(row: Row, dialect: _Dialect) -> Row:
    """Empty cells at a row's end may be missing or spare. Any other misfit is a bad row."""
    count, width, header = len(row.cells), dialect.width, dialect.header
    if header and count > 1 and name_key(" ".join(header.cells[:9])) == "q a indexes":  # FastGPT
        cells = [*row.cells[:2], "\n".join(row.cells[2:])]
        return row._replace(cells=cells + [""] * (width - 3))
    if count < width:
        fits = header and width - count <= _MOST_MISSING_CELLS and not any(header.cells[count:])
    else:  # a lone row with an extra comma has probably had a text cut
        is_usual = dialect.separator == "\t" or count in (width, dialect.usual_width)
        fits = is_usual and not any(row.cells[width:])
    if fits:
        return row._replace(cells=row.cells[:width] + [""] * (width - count))
    text = quoted(dialect.separator.join(row.cells[:60]))
    return row._replace(problem=row.problem or f"{text} has {counted(count, 'cell')}, not {width}")
