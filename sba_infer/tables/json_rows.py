"""JSON and JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode
from typing import Any, NamedTuple

from sba_infer.errors import InputError
from sba_infer.tables import limits
from sba_infer.tables.header import find_header
from sba_infer.tables.messages import counted
from sba_infer.tables.rows import Layout, NotText, Row, as_cell, sample, trimmed
from sba_infer.tables.source import TextFile

# Numbers stay as they were written: the text 1.50 is not the text 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
# A bracket alone is not enough: "[urgent] refund" and "{name} has paid" are plain lines.
_START = re.compile(
    r"""\s*(\{\s*("|\}\s*\Z|'[^'\n]*'\s*:)"""
    r"""|\[\s*(["{]|\[\s*["\d[]|\]\s*\Z|(null|true|false|-?[\d.]+\s*)\s*,\s*["\d]))"""
)
_COMMENTS = re.compile(r"(\s*(//|#|```)[^\n]*\n)+")
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"the JSON is nested more than {limits.MAX_JSON_DEPTH} deep, which is the limit"


class _Item(NamedTuple):
    line: int
    value: object
    problem: str | None = None


def json_layout(file: TextFile, names: Sequence[str]) -> Layout | None:
    """None if the file is not JSON."""
    start = next((chunk for chunk in file.chunks() if chunk.strip()), "")
    comments = _COMMENTS.match(start)
    if comments and _START.match(start, comments.end()):
        raise InputError(f"{file.name} has a comment or a code fence above its JSON. Remove it.")
    lines = [trimmed(line) for line in start.split("\n") if trimmed(line)]
    items: Callable[[TextFile], Iterator[_Item]]
    if _START.match(start):
        one_a_line = _is_json_lines(lines)
        items = _line_items if one_a_line else _document_items
    elif lines and all(line[0] == '"' and _parse_line(0, line).problem is None for line in lines):
        one_a_line, items = True, _line_items
    else:
        return None

    top = islice((item.value for item in items(file) if item.value is not None), 200)
    keys = list(dict.fromkeys(key for value in top if isinstance(value, dict) for key in value))

    limits.check_width(file.name, len(keys))
    unit = "line" if one_a_line else "row"  # a whole document is often on one line

    def rows() -> Iterator[Row]:
        return (_row(item, keys, f"{file.name}, {unit}") for item in items(file))

    top_rows = sample(rows())
    header = Row(0, list(map(trimmed, keys))) if keys else find_header(top_rows, names)
    widths = [len(row.cells) for row in top_rows if row.problem is None]
    width = len(header.cells) if header else mode(widths or [0])
    description = f"{'JSON Lines' if one_a_line else 'JSON'}, {file.encoding.upper()}"
    return Layout(description, unit, header, lambda: (_fitted(row, width) for row in rows()))


def _is_json_lines(lines: list[str]) -> bool:
    """Whether rows stand alone on the lines. The first may be the broken one."""
    if len(lines) < 2:
        return False
    first, second = lines[:2]
    if _parse_line(0, first).problem is None or first[0] + first[-1] + second[0] == "{,{":
        return True
    return first[0] == second[0] == "{"


def _parse_line(number: int, text: str) -> _Item:
    try:
        return _Item(number, _DECODER.decode(text))
    except json.JSONDecodeError as error:
        return _Item(number, None, _invalid(error))
    except RecursionError:
        return _Item(number, None, _TOO_DEEP)


def _invalid(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"


def _line_items(file: TextFile) -> Iterator[_Item]:
    for number, text in file.lines():
        if damage := file.damage(text):
            yield _Item(number, None, damage)
        elif text := trimmed(text):
            yield _parse_line(number, text)


class _Scanner:
    """Reads a document one value at a time, so that a long array is never in memory whole."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._chunks = file.chunks()
        self._text = ""
        self._position = 0
        self._line = 1

    def peek(self) -> str:
        """The next character after any white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space
            self._advance(space.end())
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def item(self, limit: int) -> _Item:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                # A number near the end of what has been read may go on in the next chunk.
                if end + 2 < len(self._text) or not self._read_more():
                    break
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and len(self._text) - self._position > limit:
                    raise self.error(f"a value is over the limit of {limit:,} characters") from None
                if not (cut and self._read_more()):
                    self._advance(error.pos)
                    raise self.error(_invalid(error)) from None
        item = _Item(self._line, value, self._file.damage(self._text[self._position : end]))
        self._advance(end)
        return item

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._file.name}, line {self._line}: {problem}. Fix the file.")

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Double the unread text, so that a long value is parsed only a few times."""
        parts = [self._text[self._position :]]
        added = 0
        while added <= len(parts[0]) and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            added += len(chunk)
        if added:
            self._text, self._position = "".join(parts), 0
        return added > 0


def _document_items(file: TextFile) -> Iterator[_Item]:
    return (item._replace(line=number) for number, item in enumerate(_document(file), 1))


def _document(file: TextFile) -> Iterator[_Item]:
    scanner = _Scanner(file)
    if not scanner.take("["):
        first = scanner.item(limits.MAX_JSON_OBJECT_CHARS)
        if scanner.peek() or first.problem or not isinstance(first.value, dict):
            yield first
        else:
            yield from (first._replace(value=row) for row in _unwrapped(first.value, file.name))
        while scanner.peek():  # indented objects, one after another, as jq prints them
            yield scanner.item(limits.MAX_ROW_CHARS)
        return
    while not scanner.take("]"):
        yield scanner.item(limits.MAX_ROW_CHARS)
        if not scanner.take(",") and scanner.peek() != "]":
            raise scanner.error('this is not valid JSON (Expecting "," or "]")')
    if scanner.peek():
        raise scanner.error("there is more after the end of the JSON array")


def _unwrapped(members: dict[str, Any], name: str) -> Sequence[object]:
    """The rows in a document that is one object: a list of them, columns, or itself."""
    lists = {key: value for key, value in members.items() if isinstance(value, list)}
    tables = [rows for rows in lists.values() if rows and isinstance(rows[0], dict | list)]
    values: Sequence[object] = [members]
    if len(tables) > 1:
        raise InputError(f"{name} holds several lists of rows. Save the one to read on its own.")
    if tables:
        values = tables[0]
        if isinstance(tables[0][0], list) and "columns" in lists:
            values = [lists["columns"], *values]
    elif lists and len(lists) == len(members):
        if len(set(map(len, lists.values()))) > 1:
            raise InputError(f"{name} holds columns of different lengths. Fix the file.")
        values = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    elif all(isinstance(value, dict) for value in members.values()):
        # pandas keys either the rows or each column's cells by row number.
        numbers = dict.fromkeys(chain.from_iterable(members.values()))
        if all(number.isdecimal() for number in numbers):
            values = [{key: cells.get(n) for key, cells in members.items()} for n in numbers]
        else:
            values = list(members.values())
    return values


def _row(item: _Item, keys: list[str], where: str) -> Row:
    line, value, problem = item
    if problem is None and _is_too_deep(value):
        problem = _TOO_DEEP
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
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        nested = [inner for inner in level if isinstance(inner, dict | list)]
        if not nested:
            return False
        level = [*chain.from_iterable(v.values() if isinstance(v, dict) else v for v in nested)]
    return True
