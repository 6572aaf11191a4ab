"""JSON and JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from statistics import mode

from sba_infer.data import limits
from sba_infer.data.header import find_header
from sba_infer.data.json_document import document_items
from sba_infer.data.json_scanner import TOO_DEEP, Item, parse_line
from sba_infer.data.messages import counted
from sba_infer.data.rows import Layout, NotText, Row, as_cell, sample, trimmed
from sba_infer.data.source import TextFile
from sba_infer.errors import InputError

# A bracket alone is not enough: "[urgent] refund" and "{name} has paid" are plain lines.
_START = re.compile(
    r"""\s*(\{\s*("|\}\s*\Z|'[^'\n]*'\s*:)"""
    r"""|\[\s*(["{]|\[\s*["\d[]|\]\s*\Z|(null|true|false|-?[\d.]+\s*)\s*,\s*["\d]))"""
)
_COMMENTS = re.compile(r"(\s*(//|#|```)[^\n]*\n)+")
_TOP_CHARS = 1 << 16


def json_layout(file: TextFile, names: Sequence[str]) -> Layout | None:
    """None if the file is not JSON."""
    start = _start(file)
    comments = _COMMENTS.match(start)
    if comments and _START.match(start, comments.end()):
        raise InputError(f"{file.name} has a comment or a code fence above its JSON. Remove it.")
    lines = [trimmed(line) for line in start.split("\n") if trimmed(line)]
    if len(start) >= _TOP_CHARS and len(lines) > 2:
        lines.pop()  # it may be cut
    if _START.match(start):
        one_a_line = _is_json_lines(lines)
    elif lines and all(line[0] == '"' and parse_line(0, line).problem is None for line in lines):
        one_a_line = True
    else:
        return None
    items = partial(_line_items, file) if one_a_line else document_items(file)
    unit = "line" if one_a_line else "row"

    found: dict[str, None] = {}
    for value in islice((item.value for item in items() if item.value is not None), 200):
        found |= dict.fromkeys(value if isinstance(value, dict) else ())
        limits.check_width(file.name, len(found))
    keys = list(found)

    def rows() -> Iterator[Row]:
        return (_row(item, keys, f"{file.name}, {unit}") for item in items())

    top_rows = sample(rows())
    header = Row(0, list(map(trimmed, keys))) if keys else find_header(top_rows, names)
    widths = [len(row.cells) for row in top_rows if row.problem is None]
    width = len(header.cells) if header else mode(widths or [0])
    description = f"{'JSON Lines' if one_a_line else 'JSON'}, {file.encoding.upper()}"
    return Layout(description, unit, header, lambda: (_fitted(row, width) for row in rows()), False)


def _start(file: TextFile) -> str:
    """The top of the file, with its first line whole unless that is too long to be a row."""
    start = ""
    for chunk in file.chunks():
        start = (start + chunk).lstrip()
        if len(start) >= _TOP_CHARS and ("\n" in start[:-1] or len(start) > limits.MAX_ROW_CHARS):
            break
    return start


def _is_json_lines(lines: list[str]) -> bool:
    """Whether rows stand alone on the lines. The first may be the broken one."""
    if len(lines) < 2:
        return False
    first, second = lines[:2]
    if parse_line(0, first).problem is None or first[0] + first[-1] + second[0] == "{,{":
        return True
    return first[0] == second[0] == "{"


def _line_items(file: TextFile) -> Iterator[Item]:
    for number, text in file.lines():
        if damage := file.damage(text):
            yield Item(number, None, damage)
        elif text := trimmed(text):
            yield parse_line(number, text)


def _row(item: Item, keys: list[str], where: str) -> Row:
    line, value, problem = item
    if problem is None and _is_too_deep(value):
        problem = TOO_DEEP
    elif problem is None and bool(keys) != isinstance(value, dict):
        problem = f"this is {'not ' if keys else ''}a JSON object, unlike the first rows"
    if problem:
        return Row(line, [], problem)
    if isinstance(value, dict):
        if value.keys().isdisjoint(keys):
            return Row(line, [], "this object has none of the keys of the first rows")
        value = [value.get(key, NotText()) for key in keys]
    cells = list(map(as_cell, value if isinstance(value, list) else [value]))
    limits.check_row_size(f"{where} {line}", sum(map(len, cells)))
    return Row(line, cells)


def _fitted(row: Row, width: int) -> Row:
    if len(row.cells) == width or row.problem or row.blank:
        return row
    return row._replace(problem=f"it has {counted(len(row.cells), 'value')}, not {width}")


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_DEPTH + 1):
        nested = [inner for inner in level if isinstance(inner, dict | list)]
        if not nested:
            return False
        level = [*chain.from_iterable(v.values() if isinstance(v, dict) else v for v in nested)]
    return True
