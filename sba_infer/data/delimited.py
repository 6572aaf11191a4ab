"""CSV, TSV and their kin, and plain lines."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile
from typing import NamedTuple

from sba_infer.data.decoding import UNDECODABLE, Line, TextFile
from sba_infer.data.header import find_header, known_names
from sba_infer.data.labels import is_value, parse_number
from sba_infer.data.rows import (
    MAX_COLUMNS,
    MAX_ROW_CHARS,
    SAMPLE_CHARS,
    Layout,
    Row,
    check_limit,
    column,
    make,
    sampled,
    share,
    trimmed,
)
from sba_infer.data.writing import unescape
from sba_infer.errors import InputError, counted, quoted

# In the order that settles a tie: the rarer a character is in prose, the more it means.
_SEPARATORS = {"\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas", "，": "Chinese commas"}
_PROSE_COMMA = re.compile(r"[,;|] |(?<=\d),(?=\d{3}\b)")
_EXCEL_HINT = re.compile(r'"?sep=([^" ])"?', re.IGNORECASE)
_MAX_ROW_LINES = 1_000

# A row's line, text and cells (None if a quote is not closed), and whether its quotes are bare:
# not as a CSV writer leaves them.
_Record = tuple[int, str, list[str] | None, bool]


class _Dialect(NamedTuple):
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
        return max(share(cells, test) * len(cells) for cells in columns) / max(len(self.rows), 1)

    def evidence(self) -> tuple[int, bool, float]:
        names = known_names(self.header) + (self.width > 1) if self.header else 0
        return names, self.best_column(is_value) >= 0.5, self.regularity


def plain_lines(file: TextFile, lines: Iterable[Line], gap: int = 0) -> Layout:
    def rows(gap: int) -> Iterator[Row]:
        for number, text in lines:
            if cell := trimmed(text):
                yield make(Row, (number, [cell], gap, file.damage(text), ""))
            gap = 0 if cell else gap + 1

    return Layout(f"plain lines, {file.encoding}", "line", None, rows(gap))


def delimited(file: TextFile, names: Sequence[str], format: str | None, prose: bool) -> Layout:
    """`prose`: one text a line would do, so a separator has to prove that it is one."""
    rest, top, size = dropwhile(lambda line: not line[1].strip(), file.lines()), list[Line](), 0
    for line in rest:
        top.append(line)
        if len(top) == _MAX_ROW_LINES or ((size := size + len(line[1])) > SAMPLE_CHARS and top[2:]):
            break
    gap = top[0][0] - 1 if top else 0
    dialect: _Dialect | None
    if hint := top and _EXCEL_HINT.fullmatch(top[0][1]):
        dialect, gap = _dialect(hint[1], top := top[1:], names), 0
    elif format == "tsv":
        dialect = _dialect("\t", top, names)
    else:
        dialect = _choose(file, top, names, format, prose)
    if dialect is None:
        if top and not prose:
            check_limit(file.name, max(map(top[0][1].count, "\t,;|")), MAX_COLUMNS, "columns")
        return plain_lines(file, chain(top, rest), gap)

    separator = dialect.separator if dialect.width > 1 else None
    bare = separator == "\t" and _has_bare_quotes(top, dialect.width)
    records = _records(chain(top, rest), separator, dialect.width, quoting=not bare)
    form = f"separated by {_SEPARATORS.get(separator) or quoted(separator)}" if separator else ""
    description = f"{form or 'one column'}, {'quotes kept as text, ' * bare}{file.encoding}"
    return Layout(description, "line", dialect.header, _rows(records, dialect, file, gap))


def _records(
    lines: Iterable[Line], separator: str | None, width: int = 0, quoting: bool = True
) -> Iterator[_Record]:
    """Follows CSV's quoting. A line that breaks it stands alone, and takes no other with it."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    unread, put_back, taken = iter(lines), deque[Line](), list[Line]()

    def next_line() -> str:
        line = put_back.popleft() if put_back else next(unread, None)
        if line:
            taken.append(line)
        if line is None or len(taken) > _MAX_ROW_LINES:
            raise csv.Error
        return line[1] + "\n"

    options = {"delimiter": separator or ",", "skipinitialspace": True, "strict": True}
    reader = csv.reader(iter(next_line, ""), **options)  # type: ignore[arg-type]
    while line := put_back.popleft() if put_back else next(unread, None):
        number, text = line
        plain = text.split(separator, MAX_COLUMNS) if separator else [text]
        if not (quoting and '"' in text):
            yield number, text, plain, False
            continue
        put_back.appendleft(line)
        taken.clear()
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        if cells and len(taken) == 1 and separator not in ("\t", None):
            yield number, text, cells, False
            continue
        texts = [text for _, text in taken]
        if cells and not (texts[1:] and _are_rows(texts, separator, width or len(plain))):
            only_plain_fits = len(plain) == width != len(cells) and separator in ("\t", None)
            if not only_plain_fits:
                # A CSV writer would have quoted any cell that holds a quote.
                bare = any('"' in cell and cell in plain for cell in cells) and not texts[1:]
                yield number, "\n".join(texts), cells, bare
                continue
        put_back.extendleft(reversed(taken[1:]))
        unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in plain)
        # Few programs quote tab-separated files, so there even a lone quote can be the text's.
        yield number, text, plain if separator == "\t" or not unclosed else None, True


def _are_rows(texts: list[str], separator: str | None, width: int) -> bool:
    """Whether a cell of several lines is really whole rows between two stray quotes."""
    rows = [text.split(separator) for text in texts if text.strip()]
    if separator is None or any(len(row) != width for row in rows):
        return False
    return separator == "\t" or any(all(map(is_value, cells)) for cells in zip(*rows, strict=True))


def _rows(
    records: Iterator[_Record], dialect: _Dialect | None, file: TextFile | None, gap: int = 0
) -> Iterator[Row]:
    """The records as rows of the dialect's width, or with their problem."""
    width = dialect and dialect.width
    for line, text, cells, _ in records:
        problem = file.damage(text) if file and (file.is_legacy or UNDECODABLE in text) else None
        if cells is None:
            cells, problem = [text], "a quote is not closed where its cell ends"
        if "\ufeff" in text or ("'" in text and "\0'" in "\0" + "\0".join(cells)):
            cells = [trimmed(unescape(cell)) for cell in cells]
        else:
            cells = [*map(str.strip, cells)]
        if not any(cells):
            gap += 1
            continue
        if len(cells) != width and dialect:
            if _lacks_only_empty_cells(cells, dialect):
                cells = (cells + [""] * dialect.width)[:width]
            else:
                count = (
                    "too many cells" if len(cells) > MAX_COLUMNS else counted(len(cells), "cell")
                )
                problem = problem or f"{quoted(text)} has {count}, not {width}"
        yield make(Row, (line, cells, gap, problem, ""))
        gap = 0


def _lacks_only_empty_cells(cells: list[str], dialect: _Dialect) -> bool:
    """Or has only those too many. A lone row with an extra comma has probably had a text cut."""
    if len(cells) < dialect.width:
        return dialect.header is not None and not any(dialect.header.cells[len(cells) :])
    usual = dialect.separator == "\t" or len(cells) == dialect.usual_width
    return usual and not any(cells[dialect.width :])


def _dialect(separator: str, top: Iterable[Line], names: Sequence[str]) -> _Dialect:
    records = (
        (n, t, cells or t.split(separator), b) for n, t, cells, b in _records(top, separator)
    )
    rows, _ = sampled(_rows(records, None, None))
    header = find_header(rows, names)
    rows = [row for row in rows if header is None or row.line > header.line]
    widths = Counter(len(row.cells) for row in rows if 1 < len(row.cells) <= MAX_COLUMNS)
    return _Dialect(separator, header, rows, max(widths, key=widths.__getitem__, default=1))


def _choose(
    file: TextFile, top: list[Line], names: Sequence[str], format: str | None, prose: bool
) -> _Dialect | None:
    """The separator that gives a header, else a column of labels, else the most regular rows."""
    is_csv = format == "csv" or file.suffix == ".csv"
    found = [_dialect(each, top, names) for each in _SEPARATORS if not (format and each == "\t")]
    found = [d for d in found if d.header or _is_table(d, top, prose and not format, is_csv)]
    if not found:
        return _Dialect(",", None, [], 1) if format or _is_quoted_column(top, is_csv) else None
    found = [d for d in found if names and d.header and d.width >= len(names)] or found
    best = max(found, key=_Dialect.evidence)
    tied = [d.separator for d in found if d.width == best.width and d.regularity == 1]
    if best.separator != "\t" and best.evidence() == (0, False, 1) and len(tied) > 1:
        raise InputError(
            f"{file.name} could be separated by {' or by '.join(_SEPARATORS[s] for s in tied)}. "
            f"Add a header line, such as text1{tied[0]}text2, with the one that you mean."
        )
    return best


def _is_table(dialect: _Dialect, top: list[Line], prose: bool, is_csv: bool) -> bool:
    """Whether a separator that gives no header is a separator at all."""
    separator = dialect.separator
    if dialect.width == 1 or separator == "，":
        return not prose and dialect.best_column(is_value) >= 0.5
    if not prose or separator == "\t":
        return not prose or dialect.regularity > 0.5
    if all(f'"{separator}"' in text for _, text in top if text):
        return True
    # With the commas of prose gone, a table still has numbers, or cells that had to be quoted.
    strict = _dialect(separator, [(n, _PROSE_COMMA.sub(" ", text)) for n, text in top], ())
    is_quoted = any(f'{separator}"' in text or f'"{separator}' in text for _, text in top)
    had_to_be = is_quoted and any(re.search('[\n",;]', c) for r in dialect.rows for c in r.cells)
    if len(strict.rows) > 1 and strict.regularity > (0.3 if had_to_be else 0.9 if is_csv else 1):
        return True
    strict = dialect if is_csv and dialect.width > 2 else strict
    strict = strict._replace(rows=strict.rows[1:] if len(strict.rows) > 2 else strict.rows)
    numbered = strict.best_column(lambda cell: parse_number(cell) is not None) > 0.9
    return numbered and (len(strict.rows) > 1 or strict.width > 2)


def _is_quoted_column(top: list[Line], is_csv: bool) -> bool:
    """Whether lines are quoted just as a CSV writer would quote one column, and had to be."""
    records = list(_records(top, None, 1))[: -20 if len(top) == _MAX_ROW_LINES else None]
    wrapped = [(text, cells) for _, text, cells, _ in records if '"' in text or "," in text]
    if not all(cells and cells != [text] for text, cells in wrapped):
        return False
    return any(is_csv if "\n" in text else re.search('[,"]', text[1:-1]) for text, _ in wrapped)


def _has_bare_quotes(top: list[Line], width: int) -> bool:
    """Whether the file was written without quoting, so that even a quoted cell keeps its quotes."""
    records = [record for record in _records(top, "\t", width) if '"' in record[1]]
    if any(
        cells and '\t"""' in f"\t{text}" and '"""' not in "".join(cells)
        for _, text, cells, _ in records
    ):
        return False  # a text that starts with a quote was quoted, as in the rows that we print
    bare = sum(bare for *_, bare in records)
    quoted_cells = (cell for _, _, cells, bare in records if not bare for cell in cells or ())
    needed_quoting = any(re.search('["\t\n]', cell) for cell in quoted_cells)
    return 2 * bare > len(records) or (bare > 0 and not needed_quoting)
