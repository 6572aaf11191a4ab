"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from statistics import mode
from typing import Any

from sba_infer.data.cells import (
    MAX_COLUMNS,
    MAX_ROW_CHARS,
    SAMPLE_ROWS,
    JsonFloat,
    Layout,
    NotText,
    Row,
    as_text,
    check_limit,
    sampled,
    share,
    trimmed,
)
from sba_infer.data.decoding import TextFile
from sba_infer.data.names import TEXT_ROLES, find_header, name_key, role_of
from sba_infer.errors import InputError, counted, quoted

MAX_DEPTH = 64

_decode = json.JSONDecoder(parse_float=JsonFloat).raw_decode
# A bracket alone is not enough: "[urgent] refund" and "{name} has paid" are plain lines.
_START = re.compile(
    r"""(?P<comment>(\s*(//|#|```)[^\n]*\n)*)\s*(\{\s*("|\}\s*\Z|'[^'\n]*'\s*:)"""
    r"""|\[\s*(["{]|\[\s*["\d[]|\]\s*\Z|(null|true|false|-?[\d.]+\s*)\s*,\s*["\d]))"""
)
_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep, which is the limit"
_NESTED = {dict, list}
_WRAPPER_NOTES = {"message", "title", "comment"}
_WRAPPED = {"data", "rows", "items", "records", "results", "list", "examples", "pairs"}


class JsonObject:
    """An object as a row. It takes no memory for the keys that only other rows have."""

    def __init__(self, members: dict[str, Any], keys: list[str]) -> None:
        self.members, self._keys = members, keys

    def __getitem__(self, position: int) -> Any:
        return self.members.get(self._keys[position], NotText())


def json_layout(
    file: TextFile, names: Sequence[str], format: str | None, prose: bool
) -> Layout | None:
    """None if the file is not JSON."""
    if not (format := format or _format_of(file, prose)):
        return None
    if format == "jsonl":
        form, unit, rows = "JSON Lines", "line", _line_rows(file)
    else:  # a document is often on one line, so its rows are numbered as such
        form, unit, rows = "JSON", "row", map(Row, count(1), _document_values(file))
    first = list(islice(rows, SAMPLE_ROWS))
    keys = [*{key: None for row in first if isinstance(row.cells, dict) for key in row.cells}]
    check_limit(file.name, len(keys), MAX_COLUMNS, "columns")
    lists = [len(row.cells) if isinstance(row.cells, list) else 1 for row in first if row.cells]
    width = len(keys) or mode(lists or [1])
    sample, rows = sampled(_fitted(chain(first, rows), keys, width))
    header = Row(0, keys) if keys else find_header(sample, names)
    return Layout(f"{form}, {file.encoding}", unit, header, rows, typed=True)


def _format_of(file: TextFile, prose: bool) -> str | None:
    """By the first lines: "jsonl" if each holds a row, "json" for one document, or None."""
    lines = [line for line in map(trimmed, file.start.split("\n")) if line]
    if len(lines) > 20:
        lines = lines[:-1][:SAMPLE_ROWS]  # the last may be cut
    if not (start := _START.match(file.start)):
        are_strings = all(line[0] == '"' and not _parsed(0, line).problem for line in lines)
        return "jsonl" if lines and are_strings else None
    comments = start["comment"].strip().splitlines()
    if file.suffix not in (".json", ".jsonl") and share(lines[len(comments) :], _is_prose) >= 0.5:
        return None
    if comments:
        raise InputError(f"{file.name} has a comment or a code fence above its JSON. Remove it.")
    _, value, _, problem, *_ = _parsed(0, lines[0])
    if len(lines) > 1:  # the first line may be the broken one
        return "jsonl" if not problem or lines[0][0] == lines[1][0] == "{" else "json"
    # A single line is one row, or a whole table.
    if isinstance(value, dict) and not problem:
        is_row = any(isinstance(each, str) for each in value.values()) and not _WRAPPED & {*value}
        return "jsonl" if (is_row or _has_a_text(value)) and file.suffix == ".jsonl" else "json"
    is_flat = not problem and value and not _is_table(value)
    return "jsonl" if is_flat and (file.suffix == ".jsonl" or not prose) else "json"


def _is_prose(line: str) -> bool:
    """Whether words follow a line's JSON value, or it starts with none."""
    with suppress(ValueError, RecursionError):
        return line[_decode(line)[1] :].lstrip()[:1] not in ",:[]{}"
    return line[0] not in '[]{}"'


def _parsed(number: int, text: str) -> Row:
    """A row with one JSON value in place of its cells."""
    try:
        value, end = _decode(text)
    except (ValueError, RecursionError) as error:
        return Row(number, None, problem=_invalid(error))
    return Row(number, value, problem="this is not valid JSON (Extra data)" if text[end:] else None)


def _invalid(error: Exception) -> str:
    cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
    return _TOO_DEEP if isinstance(error, RecursionError) else f"this is not valid JSON ({cause})"


def _line_rows(file: TextFile) -> Iterator[Row]:
    for number, text in file.lines():
        if damage := file.damage(text):
            yield Row(number, None, problem=damage)
        elif text := trimmed(text):
            yield _parsed(number, text)


def _fitted(rows: Iterator[Row], keys: list[str], width: int) -> Iterator[Row]:
    """From rows of one JSON value to rows of cells."""
    gap = 0
    for line, value, _, problem, *_ in rows:
        is_object = isinstance(value, dict)
        cells = value.values() if is_object else value if isinstance(value, list) else [value]
        if not problem and width > 1 and not any(map(as_text, cells)):
            gap += 1
            continue
        if _is_deeper(value, MAX_DEPTH):
            problem = _TOO_DEEP
        elif not problem and is_object != bool(keys):
            problem = f"this is {'a' if is_object else 'not a'} JSON object, unlike the first rows"
        elif not problem and not is_object and len(cells) != width:
            problem = f"it has {counted(len(cells), 'value')}, not {width}"
        if is_object:
            cells = JsonObject(value, keys)
        yield Row(line, [] if problem else cells, gap, problem)
        gap = 0


def _is_deeper(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if _NESTED.isdisjoint(map(type, inner)):
        return False
    return not depth or any(_is_deeper(each, depth - 1) for each in inner)


class _Scanner:
    """Hands a document to `json` a value at a time, so that a long array is never in memory.

    ijson would do that too, but it refuses the NaN that Python writes for a missing value.
    """

    def __init__(self, file: TextFile) -> None:
        self._file, self._text, self._position, self._line = file, "", 0, 1

    def take(self, character: str) -> bool:
        """Whether it comes next, after any white space. The end of the file is ""."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._read_more():
                break
        if found := self._text[self._position : self._position + 1] == character:
            self._position += len(character)
        return found

    def elements(self, end: str) -> Iterator[None]:
        """Stops before each element of what has been opened. The last may have a comma too."""
        more = True
        while not self.take(end):
            if not more:
                raise self.error(f'this is not valid JSON (Expecting "," or "{end}")')
            yield
            more = self.take(",")

    def value(self) -> Any:
        self.take("")
        while True:
            try:
                value, end = _decode(self._text, self._position)
                # A number near the end of what has been read may go on in the next chunk.
                if end + 2 < len(self._text) or not self._read_more():
                    break
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._position)
                may_be_cut = at > len(self._text) - 16 or self._text[at] == '"'
                if not (may_be_cut and self._read_more()):
                    self._position = at
                    raise self.error(_invalid(error)) from None
        if damage := self._file.damage(self._text[self._position : end]):
            raise self.error(damage)
        self._position = end
        return value

    def whole(self, depth: int = 0) -> Any:
        """A value that may be longer than a row. Its arrays' elements are rows."""
        if depth > MAX_DEPTH:
            raise self.error(_TOO_DEEP)
        if self.take("["):
            return [self.value() for _ in self.elements("]")]
        if not self.take("{"):
            return self.value()
        members = {}
        for _ in self.elements("}"):
            if not (isinstance(key := self.value(), str) and self.take(":")):
                raise self.error('this is not valid JSON (Expecting a name in quotes and ":")')
            members[key] = self.whole(depth + 1)
        return members

    def error(self, problem: str) -> InputError:
        line = self._line + self._text.count("\n", 0, self._position)
        hint = "Fix the file or, if it has a text a line, pass --format lines."
        return InputError(f"{self._file.name}, line {line}: {problem}. {hint}")

    def _read_more(self) -> bool:
        """Triples the unread text, so that a long value is parsed only a few times."""
        parts, added = [self._text[self._position :]], 0
        check_limit(f"{self._file.name}: a JSON value", len(parts[0]), MAX_ROW_CHARS, "characters")
        while added <= 2 * len(parts[0]) and (chunk := next(self._file.chunks, None)) is not None:
            parts.append(chunk)
            added += len(chunk)
        if added:
            self._line += self._text.count("\n", 0, self._position)
            self._text, self._position = "".join(parts), 0
        return added > 0


def _document_values(file: TextFile) -> Iterator[Any]:
    scanner = _Scanner(file)
    if scanner.take("["):
        yield from (scanner.value() for _ in scanner.elements("]"))
        if not scanner.take(""):
            raise scanner.error("there is more after the end of the JSON array")
        return
    first = scanner.whole()
    is_one_object = isinstance(first, dict) and scanner.take("")
    yield from _unwrapped(first, file.name) if is_one_object else [first]
    while not scanner.take(""):  # indented objects, one after another, as jq prints them
        yield scanner.value()


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _has_a_text(members: dict[str, Any]) -> bool:
    keys = {name_key(key) for key, value in members.items() if isinstance(value, str)}
    return any(role_of(key) in TEXT_ROLES for key in keys - _WRAPPER_NOTES)


def _unwrapped(members: dict[str, Any], name: str) -> Iterable[object]:
    """The rows of an object: itself, or its outermost array of rows, or its columns."""
    nested = {name_key(key) for key, value in members.items() if isinstance(value, dict | list)}
    wraps = any(key in _WRAPPED or role_of(key) == "text" for key in nested)
    if not wraps and _has_a_text(members):
        return [members]  # with a text of its own, its lists are tags or notes
    level = [members]
    while level:
        tables = [(o, key) for o in level for key, value in o.items() if _is_table(value)]
        if len(tables) > 1:
            keys = ", ".join(quoted(key) for _, key in tables[:6])
            raise InputError(f"{name} holds several lists of rows: {keys}. Save one on its own.")
        if tables:
            owner, key = tables[0]
            names = owner.get("columns") if key != "columns" else None
            has_names = isinstance(names, list) and isinstance(owner[key][0], list)
            return [names, *owner[key]] if has_names else owner[key]
        level = [value for o in level for value in o.values() if isinstance(value, dict)]
    return _without_array(members, name)


def _without_array(members: dict[str, Any], name: str) -> Iterable[object]:
    """Columns, or rows by their keys, in the shapes that pandas writes."""
    inner = [value for value in members.values() if isinstance(value, dict)]
    if len(inner) == len(members):  # {column: {row number: cell}}
        numbers = dict.fromkeys(chain.from_iterable(inner))
        if all(map(str.isdecimal, numbers)):
            check_limit(name, len(members), MAX_COLUMNS, "columns")
            return ({key: cells.get(n) for key, cells in members.items()} for n in numbers)
    if len(inner) == len(members) > 1 or all(map(str.isdecimal, members)):  # {key: row}
        return members.values()
    lists = {key: value for key, value in members.items() if isinstance(value, list)}
    if len(set(map(len, lists.values()))) > 1:
        raise InputError(f"{name} holds lists of different lengths, which cannot be columns.")
    if lists:  # {column: [cell]}
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    return _without_array(inner[0], name) if len(inner) == 1 else [members]
