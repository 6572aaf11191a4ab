"""Cutting lines into cells, where a quote may be CSV's or the text's own."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sba_infer.data import limits
from sba_infer.data.values import is_value

Line = tuple[int, str]


class Record(NamedTuple):
    line: int
    text: str
    cells: list[str] | None  # None if a quote is not closed
    bare_quotes: bool = False  # its quotes are not as a CSV writer leaves them


def split_plainly(lines: Iterable[Line], separator: str | None) -> Iterator[Record]:
    for number, text in lines:
        yield Record(number, text, _split(text, separator))


def split_quoted(
    lines: Iterable[Line], separator: str | None, width: int | None
) -> Iterator[Record]:
    """Follow CSV's quoting. A line that breaks it stands alone, and takes no other with it.

    `separator` is None for a single column; `width` is the number of cells, once known.
    """
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_CHARS))
    unread = iter(lines)
    put_back: deque[Line] = deque()

    def next_line() -> Line | None:
        return put_back.popleft() if put_back else next(unread, None)

    def continuing(taken: list[Line]) -> Iterator[str]:
        size = 0
        while (size := size + len(taken[-1][1])) <= limits.MAX_ROW_CHARS:
            yield taken[-1][1] + "\n"
            if len(taken) == limits.MAX_ROW_LINES or (line := next_line()) is None:
                return
            taken.append(line)

    while (first := next_line()) is not None:
        number, text = first
        plain = _split(text, separator)
        if '"' not in text:
            yield Record(number, text, plain)
            continue
        taken = [first]
        reader = csv.reader(
            continuing(taken), delimiter=separator or ",", skipinitialspace=True, strict=True
        )
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        texts = [text for _, text in taken]
        if cells is not None and not _swallows_rows(texts, separator, width or len(plain)):
            only_plain_fits = len(plain) == width != len(cells)
            if not (only_plain_fits and separator in ("\t", None)):
                # A CSV writer would have quoted any cell that holds a quote.
                bare = len(cells) == len(plain) and len(texts) == 1
                bare = bare and any('"' in c and c == p for c, p in zip(cells, plain, strict=True))
                yield Record(number, "\n".join(texts), cells, bare_quotes=bare)
                continue
        put_back.extendleft(reversed(taken[1:]))
        unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in plain)
        # Few programs quote tab-separated files, so there even a lone quote can be the text's.
        may_be_bare = separator == "\t" or not unclosed
        yield Record(number, text, plain if may_be_bare else None, bare_quotes=True)


def _split(text: str, separator: str | None) -> list[str]:
    return [text] if separator is None else text.split(separator, limits.MAX_COLUMNS)


def _swallows_rows(texts: list[str], separator: str | None, width: int) -> bool:
    """Whether a cell of several lines is really whole rows between two stray quotes."""
    if len(texts) == 1 or separator is None:
        return False
    rows = [text.split(separator) for text in texts if text.strip()]
    if any(len(row) != width for row in rows):
        return False
    return separator == "\t" or any(all(map(is_value, cells)) for cells in zip(*rows, strict=True))
